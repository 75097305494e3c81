"""The `scan:` section."""

from datetime import timedelta
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, SecretStr

from sentry_dagster.config.base import Duration, LocalPath, Names, Settings, Size, as_list

HeuristicName = Literal[
    "credentials_in_code",
    "select_star",
    "job_without_retries",
    "job_without_timeout",
    "job_without_alert",
    "orphan_notebook",
    "gold_direct_write",
    "suspended_task",
    "stale_stream",
    "warehouse_never_suspends",
]


class WorkspaceSettings(Settings):
    """A Databricks workspace. By default that of `backend`, or of unified authentication."""

    host: str | None = None
    profile: str | None = None
    folders: Names = Field(("/",), min_length=1, description="Where to look for notebooks.")
    catalogs: Names = Field((), description="Where to look for views. Default: all.")


class SnowflakeSettings(Settings):
    """A Snowflake account."""

    connection: dict[str, SecretStr] = Field(
        {}, description="Arguments of the connector's `connect`. Default: its default connection."
    )
    databases: Names = Field((), description="Default: the whole account.")


class LayerSettings(Settings):
    """The words that mark a layer in the name of a catalog, schema, table or folder."""

    bronze: Names = ("bronze", "raw", "landing")
    silver: Names = ("silver", "staging", "cleaned", "cleansed")
    gold: Names = ("gold", "mart", "marts")


class SummarySettings(Settings):
    """An OpenAI-compatible endpoint."""

    url: str = Field(pattern=r"^https?://", description="The part before /chat/completions.")
    model: str
    api_key: SecretStr | None = None
    timeout: Duration = timedelta(seconds=60)


class ScanSettings(Settings):
    """What `scan` reads. With no source named, it is the folder of sentry.yml."""

    paths: Annotated[
        tuple[LocalPath, ...], BeforeValidator(as_list, json_schema_input_type=str | list[str])
    ] = ()
    databricks: WorkspaceSettings | None = None
    snowflake: SnowflakeSettings | None = None
    exclude: Names = Field((), description="Globs of files and notebooks; `*` crosses folders.")
    disable: Annotated[
        tuple[HeuristicName, ...],
        BeforeValidator(as_list, json_schema_input_type=HeuristicName | list[HeuristicName]),
    ] = ()
    layers: LayerSettings = Field(default_factory=LayerSettings)
    max_requests: int = Field(10_000, ge=1, description="For each source.")
    max_bytes: Size = Field(200_000_000, description="For each source.")
    timeout: Duration = Field(timedelta(minutes=10), description="For each source.")
    schedule: str = Field("0 5 * * *", description="Cron, in UTC, for the Dagster asset.")
    summary: SummarySettings | None = None
