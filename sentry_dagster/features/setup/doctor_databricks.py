"""The part of `doctor` that is about Unity Catalog: grants, lineage and event logs."""

from collections.abc import Iterator

from sentry_dagster.backends.capabilities import RunsSparkSql
from sentry_dagster.backends.spark.abac import LISTS_POLICIES, travels_under_policies
from sentry_dagster.backends.spark.catalog import Description, in_unity_catalog
from sentry_dagster.backends.spark.expectations import PIPELINE_KINDS
from sentry_dagster.backends.spark.grants import grant, grants_with_use, has_privilege
from sentry_dagster.backends.spark.runner import SEE_DOCTOR, StatementError
from sentry_dagster.errors import SentryError
from sentry_dagster.features.setup.model import Health, Probe
from sentry_dagster.lineage.databricks_sql import Window, recorded
from sentry_dagster.model.names import TableName
from sentry_dagster.model.snapshot import Snapshot
from sentry_dagster.model.text import listing
from sentry_dagster.project import Project


class UnityCatalogProbes:
    """The tests for Databricks and Spark. The constructor connects, to learn which user needs the
    grants.
    """

    def __init__(self, project: Project, backend: RunsSparkSql) -> None:
        self._settings = project.config.settings
        self._backend = backend
        self._user = backend.user() or ""

    def connection(self) -> Probe:
        if workspace := self._backend.workspace:
            text = f"Signed in to {workspace.host} as {self._user}."
            return Probe("databricks", "connection", "ok", text)
        return Probe("spark", "connection", "ok", f"The session runs as {self._user}.")

    def select_from(self, table: TableName) -> None:
        """Raise unless the table's rows can be selected. Describing it would need only BROWSE."""
        self._backend.runner.rows(f"SELECT 1 AS one FROM {table.sql} LIMIT 0")

    def unreadable(self, table: TableName, error: SentryError, health: Health = "fail") -> Probe:
        denied = isinstance(error, StatementError) and error.denied and len(table.parts) == 3
        fix = grants_with_use("SELECT", table, self._user) if denied else ()
        return Probe(table, "read", health, _text(error), fix)

    def table(self, live: Snapshot) -> Iterator[Probe]:
        table = TableName(live.table)
        try:
            described = self._backend.describe(table)
        except SentryError as error:
            yield self.unreadable(table, error)
            return
        if described and described.kind in PIPELINE_KINDS:
            yield from self._expectations(live)
        elif described and described.versioned and in_unity_catalog(described.name):
            fix = (grant("MODIFY", described.name, self._user),)
            yield self._privilege("MODIFY", described.name, "Rollback and publish", fix)
            if travels_under_policies(described):
                yield self._policies(described)

    def workspace(self, tables: list[TableName]) -> Iterator[Probe]:
        sandbox = TableName(self._settings.sandbox_schema)
        if len(sandbox.parts) == 2:
            create = f"CREATE SCHEMA IF NOT EXISTS {sandbox.sql}"
            fix = (create, *grants_with_use("CREATE TABLE", sandbox, self._user))
            yield self._privilege("CREATE TABLE", sandbox, "Previews", fix)
        if self._settings.lineage.type == "databricks":
            window = Window(self._settings.lineage.lookback_days, sandbox)
            yield self._lineage(window, "table_lineage", "fail", tables)
            yield self._lineage(window, "column_lineage", "warn", [])

    def _privilege(
        self, privilege: str, name: TableName, needed_by: str, fix: tuple[str, ...]
    ) -> Probe:
        try:
            if has_privilege(self._backend.runner, privilege, name):
                return Probe(name, "write", "ok", f"{needed_by} have {privilege}.")
            text = f"{needed_by} need {privilege}, and no grant of it was found."
        except SentryError as error:
            text = f"{needed_by} need {privilege}, which could not be looked up. {_text(error)}"
        return Probe(name, "write", "warn", text, fix)

    def _policies(self, table: Description) -> Probe:
        try:
            warning = self._backend.policy_warning(table)
        except SentryError as error:
            return Probe(table.name, "policies", "fail", _text(error))
        if warning is None:
            return Probe(table.name, "policies", "ok", "No ABAC policy hides any of it.")
        fix = (grant(LISTS_POLICIES, table.name, self._user),) if LISTS_POLICIES in warning else ()
        return Probe(
            table.name, "policies", "warn", f"Publish and revert would be refused. {warning}", fix
        )

    def _expectations(self, live: Snapshot) -> Iterator[Probe]:
        if any(r.when.expectation_failures_gt is not None for r in self._settings.policy.rules):
            try:
                self._backend.expectation_failures(live)
                yield Probe(live.table, "expectations", "ok", "Its event log can be read.")
            except SentryError as error:
                yield Probe(live.table, "expectations", "fail", _text(error))

    def _lineage(self, window: Window, view: str, health: Health, tables: list[TableName]) -> Probe:
        name = TableName.of("system", "access", view)
        try:
            rows = self._backend.runner.rows(recorded(window, view, tables))
        except SentryError as error:
            return self.unreadable(name, error, health)
        seen = {TableName(row["name"]) for row in rows}
        if unseen := [str(table) for table in tables if table not in seen]:
            text = (
                f"It has no record of {listing(unseen)} in the last {window.days} days, so an "
                "empty blast radius proves nothing there. Raise `lineage.lookback_days`, or add "
                "`lineage.edges`."
            )
            return Probe(name, "read", "warn", text)
        return Probe(name, "read", "ok", "Lineage can be read.")


def _text(error: SentryError) -> str:
    return str(error).replace(SEE_DOCTOR, "")
