"""The `backend:` section."""

import re
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    BeforeValidator,
    Field,
    SecretStr,
    ValidationInfo,
    field_validator,
)

from sentry_dagster.config.base import (
    DatabaseUrl,
    Duration,
    LocalPath,
    Name,
    Settings,
    Size,
    from_folder,
    problem,
)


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
            if re.search(r"://[^/@]*:.*@|\?", root):
                raise problem(
                    "holds a password or a query, and reports show it. "
                    "Give credentials in `storage_options`."
                )
            return root.rstrip("/")
        return str(from_folder(Path(root.removeprefix("file://")), info).resolve())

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
    event_logs: dict[Name, Name] = Field(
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
    url: DatabaseUrl

    @property
    def location(self) -> str:
        """The database's name. A password may hold a / or a ?, so it is cut off first."""
        address = re.sub(r"^[^:]*://([^:/]*:[^@]*@)?", "", self.url.get_secret_value().strip())
        return address.partition("?")[0].partition("/")[2]


def _delta_by_default(data: Any) -> Any:
    return {**data, "type": data.get("type") or "delta"} if isinstance(data, dict) else data


BackendSettings = Annotated[
    DeltaSettings | DuckDBSettings | DatabricksSettings | SparkSettings | PostgresSettings,
    Field(discriminator="type"),
    BeforeValidator(_delta_by_default),
]
