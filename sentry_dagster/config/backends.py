"""The `backend:` section."""

from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SecretStr,
    ValidationInfo,
    field_validator,
)

from sentry_dagster.config.base import Duration, LocalPath, Settings, Size, checked, folder_of
from sentry_dagster.model.names import TableName

_Name = Annotated[str, AfterValidator(checked(TableName))]


class DeltaSettings(Settings):
    """Delta tables in folders: `catalog.schema.table` is `<root>/catalog/schema/table`."""

    type: Literal["delta"] = "delta"
    root: str = Field("lake", validate_default=True, description="A folder or object-store URL.")
    storage_options: dict[str, SecretStr] = Field({}, description="Passed to deltalake.")
    memory_limit: Size | None = Field(None, description="Beyond this a diff spills to disk.")

    @field_validator("root")
    @classmethod
    def _absolute(cls, root: str, info: ValidationInfo) -> str:
        if "://" in root and not root.startswith("file://"):
            return root.rstrip("/")
        return str((folder_of(info) / Path(root.removeprefix("file://")).expanduser()).resolve())

    @property
    def location(self) -> str:
        """Where the tables are. The ledger keeps a separate history for each location."""
        return self.root


class DuckDBSettings(Settings):
    """The tables of one DuckDB file."""

    type: Literal["duckdb"]
    path: LocalPath
    memory_limit: Size | None = Field(None, description="Beyond this a diff spills to disk.")

    @property
    def location(self) -> str:
        return str(self.path.resolve())


class _UnityCatalogSettings(Settings):
    event_logs: dict[_Name, _Name] = Field(
        {}, description="For a table or a glob, the table that its pipeline's event log is in."
    )

    @property
    def location(self) -> str:
        """Names are unique in a metastore, whichever workspace or warehouse reads them."""
        return ""


class DatabricksSettings(_UnityCatalogSettings):
    """A SQL warehouse. Whatever is left out comes from Databricks unified authentication."""

    type: Literal["databricks"]
    warehouse_id: str | None = None
    http_path: str | None = None
    host: str | None = None
    profile: str | None = None
    statement_timeout: Duration = Field(timedelta(minutes=30), gt=timedelta(0))
    start_timeout: Duration = Field(timedelta(minutes=10), description="For a stopped warehouse.")
    retries: int = Field(5, ge=1, le=60, description="On 429, 503 or a lost connection.")
    query_tags: dict[str, str] = Field({}, description="Shown in the query history.")


class SparkSettings(_UnityCatalogSettings):
    """The active SparkSession."""

    type: Literal["spark"]


class PostgresSettings(Settings):
    """An upstream database, of which only schemas are read."""

    type: Literal["postgres"]
    url: SecretStr

    @property
    def location(self) -> str:
        return urlsplit(self.url.get_secret_value()).path.lstrip("/")


def _delta_by_default(data: Any) -> Any:
    return {"type": "delta", **data} if isinstance(data, dict) else data


BackendSettings = Annotated[
    DeltaSettings | DuckDBSettings | DatabricksSettings | SparkSettings | PostgresSettings,
    Field(discriminator="type"),
    BeforeValidator(_delta_by_default),
]
