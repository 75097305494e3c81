"""The one place where features are connected to the core. Make projects with `open_project`.

Each feature is imported by the first call that needs it, so a project that does not use a
feature does not pay for loading it.
"""

from typing import TYPE_CHECKING

from sentry_dagster.config.load import Config
from sentry_dagster.plugins import Plugins
from sentry_dagster.project import Caller, Project

if TYPE_CHECKING:
    from sentry_dagster.model.assessment import TableAssessment
    from sentry_dagster.model.names import TableName
    from sentry_dagster.model.schema import SchemaChange, TableSchema


class _Contracts:
    """Implements `plugins.Contracts` with the contracts feature."""

    def drift(
        self, project: Project, table: "TableName", schema: "TableSchema"
    ) -> "tuple[SchemaChange, ...]":
        from sentry_dagster.features.contracts.workflow import contract_drift

        return contract_drift(project, table, schema)

    def digest(self, project: Project, reference: str) -> str:
        from sentry_dagster.features.contracts.workflow import contract_digest

        return contract_digest(project, reference)


def _write_back(project: Project, assessment: "TableAssessment") -> None:
    """Update the warnings in the consumers' catalogs, if write-back is switched on."""
    if project.config.settings.write_back.to:
        from sentry_dagster.features.write_back.workflow import after_check

        after_check(project, assessment)


PLUGINS = Plugins(contracts=_Contracts(), after_check=(_write_back,))


def open_project(config: Config, caller: Caller | None = None) -> Project:
    """Make the project for a configuration, with every feature connected."""
    return Project(config, PLUGINS, caller)
