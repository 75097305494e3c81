"""The statements that can put a staged version into production, each in one commit."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from sentry_dagster.backends.spark.history import COPIED, PUBLISHED
from sentry_dagster.backends.spark.versions import Source
from sentry_dagster.errors import RefusedError
from sentry_dagster.model.names import TableName
from sentry_dagster.model.schema import Column, TableSchema
from sentry_dagster.model.spark_sql import identifier, literal, type_sql
from sentry_dagster.model.text import listing
from sentry_dagster.schema.compare import compare_schemas
from sentry_dagster.schema.fields import by_path, dotted

OVERWRITE_MODE = "spark.sql.sources.partitionOverwriteMode"
_COLUMN_MAPPING = "delta.columnMapping.mode"
_KEPT_PROPERTIES = (
    "delta.deletedFileRetentionDuration",
    "delta.logRetentionDuration",
    "delta.enableChangeDataFeed",
)
_ENGINE_PROPERTIES = ("delta.", "spark.", "io.", "databricks.", "unity.", "clusteringColumns")
# Delta or the catalog keeps these for one table, so they must not be copied to another.
_BOOKKEEPING = (
    *("delta.columnMapping.maxColumnId", "delta.rowTracking.", "delta.inCommitTimestamp"),
    *("io.", "unity.", "clusteringColumns"),
)


@dataclass(frozen=True)
class Statement:
    """`operation` is how the table's history will name the commit."""

    sql: str
    operation: str


def publish_statements(
    staged: Source,
    table: TableName,
    production: Source | None,
    assessment: str,
    is_dynamic: Callable[[], bool],
) -> Iterator[Statement]:
    """Yield the ways to publish, best first. Take the next only if the engine cannot parse one.

    Open-source Delta has no DEEP CLONE. A shallow clone is no substitute, since production would
    then depend on the staging table's files. Databricks does not document options on INSERT, so
    the same statement follows without them. Its commit cannot name the assessment.
    """
    note = f"'userMetadata' = {literal(PUBLISHED + assessment)}"
    added = _added_columns(production.schema, staged.schema) if production else None
    if added == ():
        yield _overwrite(staged, table, note)
        if production and production.table.partition_by and is_dynamic():
            raise RefusedError(
                f"This session overwrites partitions dynamically, so old rows could stay in "
                f"{table}. Nothing was written. Set {OVERWRITE_MODE} to static, and publish again."
            )
        yield _overwrite(staged, table, None)
    version = (production.snapshot.version or 0) + 1 if production else 0
    kept = _kept_properties(production) | {COPIED: f"{assessment}@{version}"}
    yield _deep_clone(staged, table, production, kept)
    if added and all(column.nullable for column in added):
        yield _overwrite(staged, table, f"{note}, 'mergeSchema' = 'true'")
    else:
        yield _create_as_select(staged, table, production, kept)


def columns_first(staged: Source, table: TableName, production: Source | None) -> str:
    """Return the remedy for a publish that cannot change columns and rows in the same commit."""
    step = (
        f"Give {table} the staged columns with ALTER TABLE"
        if production
        else f"Run `CREATE TABLE {table} LIKE {staged.table.name}`"
    )
    return f"Nothing was written. {step}, then audit and publish again."


def _added_columns(old: TableSchema, new: TableSchema) -> tuple[Column, ...] | None:
    """Return the columns that `new` adds at the end, or None if it differs in any other way."""
    changes = {change.kind for change in compare_schemas(old, new)}
    shared, added = new.columns[: len(old.columns)], new.columns[len(old.columns) :]
    text_differs = changes & {"type_changed", "collation_changed"}
    return None if text_differs or _shape(old.columns) != _shape(shared) else added


def _shape(columns: Sequence[Column]) -> list[tuple[str, str]]:
    return [(column.name, type_sql(column.type)) for column in columns]


def _overwrite(staged: Source, table: TableName, options: str | None) -> Statement:
    """Replace only the rows, which keeps the table's constraints, comments and layout."""
    columns = ", ".join(identifier(column.name) for column in staged.schema.columns)
    # In a session with dynamic partition overwrite, partitions that the load lacks would stay.
    clause = f" WITH ({options}, 'partitionOverwriteMode' = 'static')" if options else ""
    rows = f"SELECT {columns} FROM {staged.relation}"
    sql = f"INSERT INTO {table.sql}{clause} REPLACE WHERE true {rows}"
    return Statement(sql, "WRITE")


def _deep_clone(
    staged: Source, table: TableName, production: Source | None, kept: Mapping[str, str]
) -> Statement:
    """Copy the staged schema exactly, including NOT NULL and partitioning."""
    sql = f"{_create(production)} {table.sql} DEEP CLONE {staged.relation} {_listed(kept)}"
    return Statement(sql, "CLONE")


def _create_as_select(
    staged: Source, table: TableName, production: Source | None, kept: Mapping[str, str]
) -> Statement:
    """Do what a deep clone does, or refuse if NOT NULL would be lost."""
    fields = by_path(staged.schema.columns).values()
    if required := [dotted(path) for path, column in fields if not column.nullable]:
        raise RefusedError(
            f"This engine has no DEEP CLONE, and cannot otherwise write both the columns and the "
            f"rows of {table} in one commit without losing NOT NULL on {listing(required)}. "
            f"{columns_first(staged, table, production)}"
        )
    source = staged.table
    properties = {k: v for k, v in source.properties.items() if not k.startswith(_BOOKKEEPING)}
    if production and _COLUMN_MAPPING in production.table.properties:
        properties[_COLUMN_MAPPING] = production.table.properties[_COLUMN_MAPPING]
    properties |= kept
    partitions = ", ".join(map(identifier, source.partition_by))
    clustering = (".".join(map(identifier, name.split("."))) for name in source.cluster_by)
    clauses = [
        f"{_create(production)} {table.sql} USING DELTA",
        source.partition_by and f"PARTITIONED BY ({partitions})",
        source.cluster_by and f"CLUSTER BY ({', '.join(clustering)})",
        source.comment and f"COMMENT {literal(source.comment)}",
        _listed(properties),
        f"AS SELECT * FROM {staged.relation}",
    ]
    sql = " ".join(str(clause) for clause in clauses if clause)
    return Statement(sql, f"{_create(production)} AS SELECT")


def _create(production: Source | None) -> str:
    return "CREATE OR REPLACE TABLE" if production else "CREATE TABLE"


def _kept_properties(production: Source | None) -> dict[str, str]:
    return {
        name: value
        for name, value in (production.table.properties if production else {}).items()
        if name in _KEPT_PROPERTIES or not name.startswith(_ENGINE_PROPERTIES)
    }


def _listed(properties: Mapping[str, str]) -> str:
    pairs = (f"{literal(name)} = {literal(value)}" for name, value in properties.items())
    return f"TBLPROPERTIES ({', '.join(pairs)})"
