"""The `databricks` backend: the Spark dialect on a SQL warehouse."""

from urllib.parse import quote

from sentry_dagster.backends.databricks.warehouse import WarehouseRunner
from sentry_dagster.backends.databricks.workspace import SignIn, Workspace
from sentry_dagster.backends.spark import SparkBackend
from sentry_dagster.config.backends import DatabricksSettings
from sentry_dagster.errors import ReadError
from sentry_dagster.model.codec import fingerprint
from sentry_dagster.model.names import TableName

_CATALOG_COMMITS = ("delta.feature.catalogManaged", "delta.feature.catalogOwned-preview")
_FINISHED = ("COMPLETED", "FAILED", "CANCELED")


class DatabricksBackend(SparkBackend):
    workspace: Workspace

    def __init__(self, settings: DatabricksSettings, sign_in: SignIn | None = None) -> None:
        workspace = Workspace(settings, sign_in)
        super().__init__(WarehouseRunner(settings, workspace), settings.event_logs, workspace)

    def marker(self, table: TableName) -> str | None:
        """An ordinary write does not touch the catalog's entry, so most tables have no marker."""
        entry = self.workspace.table(table) or {}
        try:
            if entry.get("table_type") == "MATERIALIZED_VIEW":
                last = self._last_refresh(entry.get("pipeline_id"))
            elif entry.get("properties", {}).keys() & _CATALOG_COMMITS:
                last = self._last_commit(entry["table_id"], entry.get("storage_location"))
            else:
                last = None
        except ReadError:
            return None  # The warehouse is asked instead, and any fault is reported from there.
        return last and fingerprint(entry.get("table_id"), entry.get("updated_at"), last)

    def _last_refresh(self, pipeline: str | None) -> str | None:
        found = self.workspace.get(f"/api/2.0/pipelines/{quote(pipeline)}") if pipeline else None
        updates = (found or {}).get("latest_updates")
        # A running update may commit at any time.
        return updates[0]["update_id"] if updates and updates[0]["state"] in _FINISHED else None

    def _last_commit(self, table_id: str, location: str | None) -> str | None:
        asked = {"table_id": table_id, "table_uri": location, "start_version": 0}
        found = self.workspace.get("/api/2.1/unity-catalog/delta/preview/commits", asked) or {}
        version = found.get("latest_table_version", -1)
        return f"v{version}" if version >= 0 else None


def from_settings(settings: DatabricksSettings) -> DatabricksBackend:
    return DatabricksBackend(settings)
