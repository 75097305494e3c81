"""PostgreSQL's catalog, read into the schema model.

SQLAlchemy reflects columns, keys, indexes and checks. Types come from the catalog itself, since
reflection has no name for a composite type or an extension's, and forgets a domain's length.
"""

import warnings
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from sqlalchemy import Connection, Row, inspect, text
from sqlalchemy.engine import ObjectKind
from sqlalchemy.engine.interfaces import ReflectedColumn, ReflectedIndex
from sqlalchemy.exc import SAWarning

from sentry_dagster.errors import ConfigError, ReadError
from sentry_dagster.model.exact_name import ExactName
from sentry_dagster.model.names import TableName
from sentry_dagster.model.schema import Column, DataType, ForeignKey, Index, TableSchema
from sentry_dagster.schema.postgres_types import postgres_type

_SCHEMAS = "SELECT nspname FROM pg_namespace WHERE nspname !~ '^(pg_|information_schema$)'"
_RELATIONS = """
    SELECT c.oid, nspname, relname, relkind IN ('r', 'p'), relispartition,
           pg_get_partkeydef(c.oid),
           ARRAY(SELECT conname::text FROM pg_constraint
                 WHERE conrelid = c.oid AND conparentid <> 0 AND NOT relispartition)
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND n.nspname::text = ANY(:schemas)
    ORDER BY nspname, relname
"""
_ATTRIBUTES = """
    SELECT attrelid AS owner, attname AS name, atttypid AS type,
           format_type(atttypid, atttypmod) AS spelling
    FROM pg_attribute WHERE attrelid = ANY(CAST(:owners AS oid[])) AND attnum > 0
      AND NOT attisdropped ORDER BY attrelid, attnum
"""
_TYPE = """
    SELECT typtype AS kind, typrelid AS relation, typbasetype AS base,
           format_type(typbasetype, typtypmod) AS base_spelling,
           CASE WHEN typcategory = 'A' THEN typelem END AS element,
           ARRAY(SELECT enumlabel::text FROM pg_enum WHERE enumtypid = t.oid
                 ORDER BY enumsortorder) AS labels
    FROM pg_type t WHERE oid = CAST(:oid AS oid)
"""
_FIRST_USER_OID = 16384


@dataclass(frozen=True)
class Relation:
    oid: int
    exact_name: ExactName
    stored: bool
    """A table, and not a view or a foreign table."""
    partition: bool
    partition_key: str | None
    derived_keys: Sequence[str]
    """The copies that PostgreSQL makes of a foreign key, one for each partition of its parent."""


def schemas(connection: Connection) -> list[str]:
    return sorted(connection.scalars(text(_SCHEMAS)))


def relations(connection: Connection, names: Sequence[str]) -> list[Relation]:
    """The tables and views of the schemas with those names, in any letter case."""
    lowered = {name.lower() for name in names}
    matching = [name for name in schemas(connection) if name.lower() in lowered]
    rows: Iterable[Any] = connection.execute(text(_RELATIONS), {"schemas": matching})
    return [Relation(oid, ExactName(schema, name), *rest) for oid, schema, name, *rest in rows]


def find(connection: Connection, table: TableName) -> Relation | None:
    """The table that a name's last two parts mean. A name with one part is in `public`."""
    schema, name = ("public", *table.parts)[-2:]
    found = [r for r in relations(connection, [schema]) if r.exact_name.table.lower() == name]
    if len(found) > 1:
        names = " or ".join(str(r.exact_name) for r in found)
        raise ConfigError(
            f"{table} could be {names}, which differ only in "
            "letter case. Protect a view of the one you mean."
        )
    return found[0] if found else None


def describe(connection: Connection, wanted: Sequence[Relation]) -> dict[ExactName, TableSchema]:
    types = _Types(connection).of_columns([relation.oid for relation in wanted])
    described = {}
    for schema, group in groupby(wanted, lambda relation: relation.exact_name.schema):
        members = list(group)
        reflected = _reflect(connection, schema, [r.exact_name.table for r in members])
        for relation in members:
            parts = {part: found.get(relation.exact_name) for part, found in reflected.items()}
            if {c["name"] for c in parts["columns"] or ()} != types[relation.oid].keys():
                raise ReadError(
                    f"{relation.exact_name} changed while it was being read. Try again."
                )
            described[relation.exact_name] = _table(relation, types[relation.oid], parts)
    return described


def _reflect(connection: Connection, schema: str, names: list[str]) -> dict[str, Any]:
    inspector = inspect(connection)
    which: dict[str, Any] = {"schema": schema, "filter_names": names, "kind": ObjectKind.ANY}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Did not recognize type", SAWarning)
        return {
            "columns": inspector.get_multi_columns(**which),
            "primary": inspector.get_multi_pk_constraint(**which),
            "foreign": inspector.get_multi_foreign_keys(**which),
            "unique": inspector.get_multi_unique_constraints(**which),
            "indexes": inspector.get_multi_indexes(**which),
            "checks": inspector.get_multi_check_constraints(**which),
        }


def _table(relation: Relation, types: dict[str, DataType], parts: dict[str, Any]) -> TableSchema:
    constraints = {unique["name"] for unique in parts["unique"]}
    return TableSchema(
        tuple(
            Column(c["name"], types[c["name"]], c["nullable"], _default(c))
            for c in parts["columns"]
        ),
        primary_key=tuple(parts["primary"]["constrained_columns"]),
        partition_by=(relation.partition_key,) if relation.partition_key else (),
        foreign_keys=tuple(
            ForeignKey(
                tuple(key["constrained_columns"]),
                str(ExactName(key["referred_schema"] or "public", key["referred_table"])),
                tuple(key["referred_columns"]),
            )
            for key in parts["foreign"]
            if key["name"] not in relation.derived_keys
        ),
        unique=tuple(tuple(unique["column_names"]) for unique in parts["unique"]),
        indexes=tuple(_index(i) for i in parts["indexes"] if i["name"] not in constraints),
        checks=tuple(check["sqltext"] for check in parts["checks"]),
        dialect="postgresql",
    )


def _default(column: ReflectedColumn) -> str | None:
    """What fills the column when an INSERT leaves it out."""
    if identity := column.get("identity"):
        return f"GENERATED {'ALWAYS' if identity['always'] else 'BY DEFAULT'} AS IDENTITY"
    if computed := column.get("computed"):
        return f"GENERATED ALWAYS AS ({computed['sqltext']})"
    return column["default"]


def _index(index: ReflectedIndex) -> Index:
    options = index.get("dialect_options", {})
    return Index(
        str(index["name"]),
        tuple(map(str, index.get("expressions") or index["column_names"])),
        index["unique"],
        options.get("postgresql_using", "btree"),
        options.get("postgresql_where"),
    )


class _Types:
    """Types as readers get them: a domain as its base, and a composite as a struct."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._rows: dict[int, Row[Any]] = {}

    def of_columns(self, owners: list[int]) -> dict[int, dict[str, DataType]]:
        found: dict[int, dict[str, DataType]] = defaultdict(dict)
        for row in self._connection.execute(text(_ATTRIBUTES), {"owners": owners}).all():
            found[row.owner][row.name] = self._resolve(row.type, row.spelling)
        return found

    def _resolve(self, oid: int, spelling: str) -> DataType:
        if oid < _FIRST_USER_OID:
            return postgres_type(spelling)
        if oid not in self._rows:
            self._rows[oid] = self._connection.execute(text(_TYPE), {"oid": oid}).one()
        row = self._rows[oid]
        if row.kind == "d":
            return self._resolve(row.base, row.base_spelling)
        if row.kind == "e":
            return DataType("enum", labels=tuple(row.labels))
        if row.kind == "c":
            fields = self.of_columns([row.relation])[row.relation]
            return DataType("struct", fields=tuple(Column(*field) for field in fields.items()))
        if row.element:
            return DataType("array", element=self._resolve(row.element, spelling[:-2]))
        return postgres_type(spelling)
