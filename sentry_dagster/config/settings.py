"""The top level of sentry.yml."""

from typing import Any

from pydantic import Field, field_validator

from sentry_dagster.config.agents import AgentSettings
from sentry_dagster.config.alerts import AlertSettings
from sentry_dagster.config.backends import BackendSettings
from sentry_dagster.config.base import DatabaseUrl, LocalPath, Name, Settings, problem
from sentry_dagster.config.ci import CISettings
from sentry_dagster.config.contracts import ContractSettings
from sentry_dagster.config.gate import GateSettings
from sentry_dagster.config.lineage import LineageSettings
from sentry_dagster.config.policy import Policy, default_policy
from sentry_dagster.config.scan import ScanSettings
from sentry_dagster.config.sensors import SensorSettings
from sentry_dagster.config.tables import MaxSamples, NamePattern, SamplePct, TableSettings
from sentry_dagster.config.write_back import WriteBackSettings
from sentry_dagster.model.verdict import Mode


def _section() -> Any:
    return Field(default_factory=dict, validate_default=True)


class SentrySettings(Settings):
    """Configuration of sentry-dagster."""

    backend: BackendSettings = _section()
    ledger: DatabaseUrl | None = Field(None, description="Default: sqlite:///.sentry/ledger.db")
    mode: Mode = "enforce"
    sandbox_schema: Name = Field("main.sentry_sandbox", validate_default=True)
    candidate_pattern: NamePattern = TableSettings.model_fields["candidate"].default
    sample_pct: SamplePct | None = None
    max_samples: MaxSamples = 5
    max_concurrent_diffs: int = Field(
        4, ge=1, le=1000, description="Across all that share the ledger."
    )
    dagster_url: str | None = Field(None, description="The Dagster UI, for links in alerts.")

    defaults: TableSettings = _section()
    tables: dict[Name, TableSettings] = Field({}, description="By name or glob.")
    table_list: LocalPath | None = Field(None, description="Names for globs to match, one a line.")
    dbt_manifest: LocalPath | None = Field(None, description="Gives names, keys and asset keys.")
    policy: Policy = Field(default_factory=default_policy, description="Inline, or a file's path.")
    lineage: LineageSettings = _section()
    alerts: tuple[AlertSettings, ...] = ()

    gate: GateSettings = _section()
    sensors: SensorSettings = _section()
    ci: CISettings = _section()
    agents: AgentSettings = _section()
    write_back: WriteBackSettings = _section()
    contracts: ContractSettings = _section()
    scan: ScanSettings = _section()

    @field_validator("tables", mode="before")
    @classmethod
    def _each_table_once(cls, tables: Any) -> Any:
        seen: dict[str, str] = {}
        for name in tables if isinstance(tables, dict) else ():
            first = seen.setdefault(name.lower().replace("`", ""), name)
            if first != name:
                raise problem(f"'{name}' and '{first}' are the same table. Keep one.", name)
        return tables
