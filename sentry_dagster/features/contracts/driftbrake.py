"""Reads driftbrake's lock files, which record less detail than ours.

They have no time zone or precision of a time, no array's element type, no enum's values, no
domain's type, no generated column, no index's expression and no partitioning. They also mark unique
columns one by one, and not as constraints.
"""

from dataclasses import replace
from typing import Literal

from pydantic import BaseModel, ConfigDict

from sentry_dagster.features.contracts.model import Contract
from sentry_dagster.model.exact_name import ExactName
from sentry_dagster.model.schema import Column, DataType, ForeignKey, Index, TableSchema
from sentry_dagster.schema.postgres_types import postgres_type

_UNNAMED = ("domain", "null", "unknown")
_FAMILIES = {
    "timestamptz": "timestamp",
    "timetz": "time",
    "varbit": "bit",
    **{name: name for name in ("array", "timestamp", "time", "interval", "bit")},
}


class _Entry(BaseModel):
    model_config = ConfigDict(defer_build=True)


class _Reference(_Entry):
    constrained_columns: tuple[str, ...]
    referred_schema: str | None = None
    referred_table: str
    referred_columns: tuple[str, ...]


class _Column(_Entry):
    type: str = "unknown"
    nullable: bool = True
    default: str | None = None
    primary_key: bool = False
    unique: bool = False
    foreign_key: tuple[_Reference, ...] = ()
    ordinal_position: int = 0


class _Index(_Entry):
    name: str
    columns: tuple[str | None, ...] = ()
    unique: bool = False
    type: str = "btree"
    predicate: str | None = None


class _Table(_Entry):
    columns: dict[str, _Column]
    indexes: tuple[_Index | str, ...] = ()
    check_constraints: tuple[str, ...] = ()


class _Schema(_Entry):
    tables: dict[str, _Table]


class _Lock(_Entry):
    database_type: Literal["postgresql"]
    schemas: dict[str, _Schema]


def read_driftbrake(data: object) -> Contract:
    lock = _Lock.model_validate(data)
    tables = {
        ExactName(schema, name): _table(table)
        for schema, entry in lock.schemas.items()
        for name, table in entry.tables.items()
    }
    return Contract(lock.database_type, tables, tuple(lock.schemas), coarse=True)


def _table(table: _Table) -> TableSchema:
    columns = sorted(table.columns.items(), key=lambda item: item[1].ordinal_position)
    keys = (
        ForeignKey(
            key.constrained_columns,
            str(ExactName(key.referred_schema or "public", key.referred_table)),
            key.referred_columns,
        )
        for _, column in columns
        for key in column.foreign_key
    )
    return TableSchema(
        tuple(Column(name, postgres_type(c.type), c.nullable, c.default) for name, c in columns),
        primary_key=tuple(name for name, column in columns if column.primary_key),
        foreign_keys=tuple(dict.fromkeys(keys)),
        unique=tuple((name,) for name, column in columns if column.unique),
        indexes=tuple(map(_index, table.indexes)),
        checks=table.check_constraints,
        dialect="postgresql",
    )


def _index(index: _Index | str) -> Index:
    if isinstance(index, str):
        return Index(index)
    columns = tuple(name or "" for name in index.columns)
    return Index(index.name, columns, index.unique, index.type, index.predicate)


def with_detail(coarse: TableSchema, exact: TableSchema) -> TableSchema:
    """Fill in the detail that a driftbrake schema omits, from a fully detailed schema of the same
    table.

    Detail is copied only where the two are consistent, so real differences remain but omissions are
    not reported as drift.
    """
    columns = {column.name: column for column in exact.columns}
    marked = {name for names in coarse.unique for name in names}
    unique = [names for names in exact.unique if set(names) <= marked]
    unique += [(name,) for name in sorted(marked.difference(*unique))]
    # driftbrake records a foreign key to a partitioned table again for each partition.
    kept = {
        k.columns: k for k in exact.foreign_keys if replace(k, name=None) in coarse.foreign_keys
    }
    keys = [key for key in exact.foreign_keys if key.columns in kept]
    keys += [key for key in coarse.foreign_keys if key.columns not in kept]
    # driftbrake also lists the index behind each unique constraint, which our schemas omit.
    indexes = {index.name: index for index in exact.indexes}
    constraints = {*exact.unique, *((name,) for name in marked)}
    return replace(
        coarse,
        columns=tuple(_detailed_column(c, columns.get(c.name, c)) for c in coarse.columns),
        partition_by=exact.partition_by,
        foreign_keys=tuple(keys),
        unique=tuple(unique),
        indexes=tuple(
            _detailed_index(index, indexes.get(index.name))
            for index in coarse.indexes
            if index.name in indexes or not _backs_constraint(index, constraints)
        ),
    )


def _detailed_column(coarse: Column, exact: Column) -> Column:
    generated = coarse.default is None and (exact.default or "").startswith("GENERATED ")
    return replace(
        coarse,
        type=exact.type if _fits(coarse.type, exact.type) else coarse.type,
        default=exact.default if generated else coarse.default,
    )


def _backs_constraint(index: Index, constraints: set[tuple[str, ...]]) -> bool:
    if not index.columns:
        return index.name.endswith("_key")
    return index.unique and index.columns in constraints


def _fits(coarse: DataType, exact: DataType) -> bool:
    if coarse.name in _UNNAMED:
        return True
    if exact.labels:
        return coarse == DataType("varchar", max(map(len, exact.labels)))
    if exact.name in ("name", '"char"'):
        return coarse == DataType("varchar")
    return coarse == DataType(_FAMILIES.get(exact.name.partition(" ")[0], ""))


def _detailed_index(coarse: Index, exact: Index | None) -> Index:
    if exact is None or not coarse.columns:
        return exact or coarse
    if len(coarse.columns) != len(exact.columns):
        return coarse
    pairs = zip(coarse.columns, exact.columns, strict=True)
    return replace(coarse, columns=tuple(name or expression for name, expression in pairs))
