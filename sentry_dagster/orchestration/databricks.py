"""The `jobs` extra: signing in with the resource that already launches your Databricks jobs."""

from typing import Any

from sentry_dagster.backends.databricks import DatabricksBackend
from sentry_dagster.errors import ConfigError, missing_extra
from sentry_dagster.orchestration.resource import SentryResource
from sentry_dagster.project import Project

try:
    from dagster_databricks import DatabricksClientResource
except ImportError:
    raise missing_extra("jobs", "DatabricksSentryResource") from None


class DatabricksSentryResource(SentryResource):
    """A `SentryResource` whose host and credentials are those of a `DatabricksClientResource`.

    sentry.yml still names the warehouse. A table with a different `backend:` of its own
    signs in by itself.

    Example:
        .. code-block:: python

            databricks = DatabricksClientResource(host=..., token=dg.EnvVar("TOKEN"))
            sentry = DatabricksSentryResource(config_path="sentry.yml", databricks=databricks)
            defs = protect(dg.Definitions(assets=[...], resources={"sentry": sentry}))
    """

    databricks: DatabricksClientResource

    def prepare(self, project: Project) -> None:
        config = project.config
        main = config.backend()
        if (workspace := main.workspace()) is None:
            raise ConfigError(
                f"DatabricksSentryResource needs `backend: {{type: databricks}}` in "
                f"{config.path.name}, which has `{main.type}`. Use SentryResource for that."
            )
        project.use_backend(DatabricksBackend(workspace, self._sign_in))

    def _sign_in(self) -> Any:
        return self.databricks.get_client().workspace_client.config
