"""The `backend:` section."""

import os
import re
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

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
    possible_path,
    problem,
)
from sentry_dagster.errors import suggest

_SCHEMES = (
    *("s3", "s3a", "az", "adl", "azure", "abfs", "abfss", "gs"),
    *("hdfs", "viewfs", "lakefs", "uc", "http", "https"),
)
"""The kinds of URL that deltalake opens."""


class _BackendSettings(Settings):
    """What other code may ask about a backend without opening it, and so without its driver."""

    ledger_name: ClassVar[str]
    """The backend's part of each table's key in the ledger. It is stored, so it never changes."""
    runs_spark_sql: ClassVar[bool] = False
    """Whether the opened backend has the capability `RunsSparkSql`."""
    sql_dialect: ClassVar[str] = "databricks"
    """The dialect in which users write a statement for it, under the name that sqlglot uses."""
    costly_to_wake: ClassVar[bool] = False
    """Whether asking for a table's version starts compute that is paid for by the minute."""
    locked_by_writer: ClassVar[bool] = False
    """Whether its tables cannot be read while a writer has a connection open."""

    @property
    def reads_rows(self) -> bool:
        """Whether it reads rows, and not only schemas."""
        return True

    def local_path(self) -> tuple[str, Path] | None:
        """Return the setting that names a file or folder on this machine, and that path."""
        return None

    def workspace(self) -> "DatabricksSettings | None":
        """Return the settings for signing in to Databricks, if this backend signs in there."""
        return None

    def database_url(self) -> str | None:
        """Return the URL, with its password, if this backend reads a PostgreSQL database."""
        return None


class DeltaSettings(_BackendSettings):
    """Delta tables in folders: `catalog.schema.table` is `<root>/catalog/schema/table`."""

    ledger_name = "delta"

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
                    "has a password or a query, and reports show it. "
                    "Give credentials in `storage_options`."
                )
            if (scheme := root.partition("://")[0].lower()) not in _SCHEMES:
                raise problem(f"unknown kind of store '{scheme}'. {suggest(scheme, _SCHEMES)}")
            return possible_path(root).rstrip("/")
        folder = os.path.realpath(from_folder(Path(root.removeprefix("file://")), info))
        if os.path.lexists(folder) and not os.path.isdir(folder):  # noqa: PTH112 (it never raises)
            raise problem(f"{folder} is not a folder. Name the one that the catalogs are in.")
        return folder

    @property
    def location(self) -> str:
        """Where the tables are. The ledger keeps a separate history for each location."""
        return self.root

    def local_path(self) -> tuple[str, Path] | None:
        return None if "://" in self.root else ("root", Path(self.root))


class DuckDBSettings(_BackendSettings):
    """The tables of one DuckDB file."""

    ledger_name = "duckdb"
    sql_dialect = "duckdb"
    locked_by_writer = True

    type: Literal["duckdb"]
    path: LocalPath
    memory_limit: Size | None = Field(None, description="Beyond this a diff spills to disk.")

    @property
    def location(self) -> str:
        return str(self.path.resolve())

    def local_path(self) -> tuple[str, Path]:
        return "path", self.path.resolve()


class _UnityCatalogSettings(_BackendSettings):
    # A warehouse and a SparkSession read the same tables, so they share one history.
    ledger_name = "databricks"
    runs_spark_sql = True

    event_logs: dict[Name, Name] = Field(
        {}, description="For a table or a glob, the table that its pipeline's event log is in."
    )
    abac_exempt: bool = Field(
        False, description="No ABAC row filter or column mask applies to this user."
    )

    @property
    def location(self) -> str:
        """Names are unique in a metastore, whichever workspace or warehouse reads them."""
        return ""


class DatabricksSettings(_UnityCatalogSettings):
    """A SQL warehouse. Whatever is left out comes from Databricks unified authentication."""

    costly_to_wake = True

    type: Literal["databricks"]
    warehouse_id: str | None = None
    http_path: str | None = None
    host: str | None = None
    profile: str | None = None
    statement_timeout: Duration = Field(timedelta(minutes=30), gt=timedelta(0))
    start_timeout: Duration = Field(timedelta(minutes=10), description="For a stopped warehouse.")
    retries: int = Field(5, ge=1, le=60, description="On 429, 503 or a lost connection.")
    query_tags: dict[str, str] = Field({}, description="Shown in the query history.")

    def workspace(self) -> "DatabricksSettings":
        return self


class SparkSettings(_UnityCatalogSettings):
    """The active SparkSession."""

    type: Literal["spark"]


class PostgresSettings(_BackendSettings):
    """An upstream database, of which only schemas are read unless `rows` is set."""

    ledger_name = "postgres"

    type: Literal["postgres"]
    url: DatabaseUrl
    rows: bool = Field(False, description="Read the rows too, all of them at every check.")

    @property
    def reads_rows(self) -> bool:
        return self.rows

    def database_url(self) -> str:
        return self.url.get_secret_value()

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
