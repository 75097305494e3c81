"""Definitions on Databricks and Spark. Only Unity Catalog has tags and keys."""

import json
from collections import defaultdict
from dataclasses import replace
from itertools import groupby

from sentry_dagster.backends.capabilities import RunsSparkSql
from sentry_dagster.backends.spark.catalog import NO_UNITY_CATALOG, Description, in_unity_catalog
from sentry_dagster.backends.spark.runner import Row, StatementError
from sentry_dagster.errors import ReadError
from sentry_dagster.features.declared.model import Refusal, Step, TableState
from sentry_dagster.model.names import TableName
from sentry_dagster.model.schema import ForeignKey
from sentry_dagster.model.spark_sql import identifier

_PROBE = "SELECT 1 AS found FROM {views}.table_tags LIMIT 0"
_TAGS = """
    SELECT NULL AS column_name, tag_name, tag_value FROM {views}.table_tags
    WHERE catalog_name = :catalog AND schema_name = :schema AND table_name = :table
    UNION ALL
    SELECT column_name, tag_name, tag_value FROM {views}.column_tags
    WHERE catalog_name = :catalog AND schema_name = :schema AND table_name = :table
"""
# The table's own keys, and the foreign keys of other tables that refer to it.
_KEYS = """
    SELECT c.table_schema, c.table_name, c.constraint_name, c.constraint_type, k.column_name,
           p.table_catalog AS parent_catalog, p.table_schema AS parent_schema,
           p.table_name AS parent_table, p.column_name AS parent_column
    FROM {views}.table_constraints c
    JOIN {views}.key_column_usage k USING (constraint_catalog, constraint_schema, constraint_name)
    LEFT JOIN {views}.referential_constraints r
      USING (constraint_catalog, constraint_schema, constraint_name)
    LEFT JOIN {views}.key_column_usage p
      ON p.constraint_catalog = r.unique_constraint_catalog
     AND p.constraint_schema = r.unique_constraint_schema
     AND p.constraint_name = r.unique_constraint_name
     AND p.ordinal_position = k.position_in_unique_constraint
    WHERE c.table_catalog = :catalog AND c.constraint_type IN ('PRIMARY KEY', 'FOREIGN KEY')
      AND (c.table_schema = :schema AND c.table_name = :table
        OR p.table_schema = :schema AND p.table_name = :table)
    ORDER BY 1, 2, 3, coalesce(k.position_in_unique_constraint, k.ordinal_position)
"""


class SparkCatalog:
    note: str | None = None

    def __init__(self, backend: RunsSparkSql) -> None:
        self._backend = backend
        self._unity: dict[str, bool] = {}

    def read(self, table: TableName) -> TableState | None:
        described = self._backend.describe(table)
        snapshot = self._backend.snapshot(table) if described else None
        if described is None or snapshot is None:
            return None
        features = {f"delta.feature.{name}": "supported" for name in described.features}
        state = TableState(
            table,
            replace(self._backend.schema(snapshot), partition_by=described.partition_by),
            comment=described.comment,
            properties={**features, **described.properties},
            cluster_by=_clustering(described),
            kind=_kind(described),
        )
        return self._with_keys(self._with_tags(state)) if self._in_unity(table) else state

    def refusal(self, step: Step, start: TableState) -> Refusal | None:
        if step.kind.endswith(("_tag", "_key")) and not self._in_unity(start.name):
            reason = f"{step.kind} needs Unity Catalog, and {start.name} is not a name in one."
            remedy = "Write the name as catalog.schema.table, or leave out tags and keys."
            return Refusal("unsupported", reason, remedy)
        return None

    def run(self, step: Step, wanted: TableState) -> None:
        self._backend.runner.write(step.sql)

    def _in_unity(self, table: TableName) -> bool:
        catalog = table.parts[0]
        if not in_unity_catalog(table):
            return False
        if catalog not in self._unity:
            try:
                self._backend.runner.rows(_PROBE.format(views=_views(table)))
                self._unity[catalog] = True
            except StatementError as error:
                if not error.is_a(*NO_UNITY_CATALOG):
                    raise
                self._unity[catalog] = False
        return self._unity[catalog]

    def _rows(self, query: str, table: TableName) -> list[Row]:
        parameters = dict(zip(("catalog", "schema", "table"), table.parts, strict=True))
        return self._backend.runner.rows(query.format(views=_views(table)), parameters)

    def _with_tags(self, state: TableState) -> TableState:
        tags: dict[str, dict[str, str]] = defaultdict(dict)
        for row in self._rows(_TAGS, state.name):
            tags[row["column_name"] or ""][row["tag_name"]] = row["tag_value"] or ""
        return replace(state, tags=tags.pop("", {}), column_tags=dict(tags))

    def _with_keys(self, state: TableState) -> TableState:
        def constraint(row: Row) -> tuple[TableName, str]:
            owner = TableName.of(state.name.parts[0], row["table_schema"], row["table_name"])
            return owner, row["constraint_name"]

        for (owner, name), group in groupby(self._rows(_KEYS, state.name), constraint):
            rows, schema = list(group), state.schema
            if owner != state.name:
                state = replace(state, referenced_by=(*state.referenced_by, owner))
            elif rows[0]["constraint_type"] == "PRIMARY KEY":
                schema = replace(schema, primary_key=tuple(row["column_name"] for row in rows))
                state = replace(state, schema=schema, primary_key_name=name)
            else:
                keys = (*schema.foreign_keys, _foreign_key(owner, name, rows))
                state = replace(state, schema=replace(schema, foreign_keys=keys))
        return state


def _foreign_key(table: TableName, name: str, rows: list[Row]) -> ForeignKey:
    parent = [rows[0][f"parent_{part}"] for part in ("catalog", "schema", "table")]
    if not all(parent):
        raise ReadError(
            f"The foreign key {name} of {table} refers to a table that you cannot see. "
            "Ask for SELECT on that table."
        )
    own, theirs = (tuple(row[key] for row in rows) for key in ("column_name", "parent_column"))
    return ForeignKey(own, TableName.of(*parent), theirs, name)


def _views(table: TableName) -> str:
    return f"{identifier(table.parts[0])}.information_schema"


def _kind(described: Description) -> str:
    if described.kind == "STREAMING_TABLE" or (described.delta and not described.versioned):
        return described.noun
    if described.versioned:
        return "table"
    return described.noun if "VIEW" in described.kind else "table in another format than Delta"


def _clustering(described: Description) -> tuple[str, ...]:
    """Return a table's clustering columns. Some runtimes report them only in a table property."""
    paths = json.loads(described.properties.get("clusteringColumns") or "[]")
    return described.cluster_by or tuple(".".join(path) for path in paths)
