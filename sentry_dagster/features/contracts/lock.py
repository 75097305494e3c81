"""Reads and writes schema.lock.json. It is sorted and undated, so equal schemas give equal
bytes.
"""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from sentry_dagster.errors import ConfigError
from sentry_dagster.features.contracts.driftbrake import read_driftbrake
from sentry_dagster.features.contracts.model import Contract
from sentry_dagster.model.codec import FORMAT, dump
from sentry_dagster.model.exact_name import ExactName
from sentry_dagster.model.schema import Column, DataType, Dialect, ForeignKey, Index, TableSchema
from sentry_dagster.schema.postgres_types import postgres_type, split_sizes

WRITER = "sentry-dagster"
_REMEDY = "Restore it from version control, or delete it and run `sentry-dagster contract init`."


class _Entry(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)


class _Type(_Entry):
    type: str
    labels: tuple[str, ...] = ()
    element: "_Type | None" = None
    key: "_Type | None" = None
    value: "_Type | None" = None
    fields: "dict[str, _Column]" = {}


class _Column(_Type):
    nullable: bool
    ordinal_position: int
    default: str | None = None


class _Table(_Entry):
    dialect: Dialect
    columns: dict[str, _Column]
    primary_key: tuple[str, ...] = ()
    partition_by: tuple[str, ...] = ()
    foreign_keys: tuple[ForeignKey, ...] = ()
    unique: tuple[tuple[str, ...], ...] = ()
    indexes: tuple[Index, ...] = ()
    check_constraints: tuple[str, ...] = ()


class _Schema(_Entry):
    tables: dict[str, _Table]


class _Lock(_Entry):
    format: Literal[1]
    generated_by: str
    database_type: str
    scope: Literal["schemas", "tables"]
    schemas: dict[str, _Schema]


def format_lock(contract: Contract) -> str:
    schemas: dict[str, Any] = {name: {"tables": {}} for name in contract.schemas}
    for exact_name, table in contract.tables.items():
        schemas.setdefault(exact_name.schema, {"tables": {}})["tables"][exact_name.table] = (
            _dump_table(table)
        )
    lock = {
        "format": FORMAT,
        "generated_by": WRITER,
        "database_type": contract.database_type,
        "scope": contract.scope,
        "schemas": schemas,
    }
    return json.dumps(lock, indent=2, sort_keys=True, ensure_ascii=False) + "\n"


def parse_lock(text: str, source: object) -> Contract:
    """Parse a lock file in our format or driftbrake's. `source` names it in error messages."""
    try:
        data = json.loads(text, object_pairs_hook=_each_key_once)
        if not isinstance(data, dict) or "schemas" not in data:
            raise ValueError("it has no `schemas`")
        if isinstance(data.get("format"), int) and data["format"] > FORMAT:
            raise ConfigError(
                f"{source} has format {data['format']}, from a newer release. "
                "Upgrade sentry-dagster."
            )
        ours = data.get("generated_by") == WRITER or "format" in data
        return _load(_Lock.model_validate(data)) if ours else read_driftbrake(data)
    except json.JSONDecodeError as error:
        raise ConfigError(
            f"{source}:{error.lineno}: not valid JSON: {error.msg}. {_REMEDY}"
        ) from None
    except ValidationError as error:
        first = error.errors()[0]
        fault = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    except (ValueError, RecursionError) as error:
        fault = str(error)
    raise ConfigError(f"{source} is not a lock file: {fault}. {_REMEDY}")


def _each_key_once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Reject a repeated JSON key. A git merge can leave one, and `json` would silently keep the
    last.
    """
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"the key '{key}' is repeated")
        found[key] = value
    return found


def _dump_table(table: TableSchema) -> dict[str, Any]:
    declared = {
        "primary_key": table.primary_key,
        "partition_by": table.partition_by,
        "foreign_keys": sorted((replace(k, name=None) for k in table.foreign_keys), key=str),
        "unique": sorted(table.unique),
        "indexes": sorted(table.indexes, key=lambda index: index.name),
        "check_constraints": sorted(table.checks),
    }
    return {"dialect": table.dialect, "columns": _dump_columns(table.columns)} | {
        name: _without_nulls(dump(value)) for name, value in declared.items() if value
    }


def _without_nulls(items: list[Any]) -> list[Any]:
    return [
        {k: v for k, v in item.items() if v is not None} if isinstance(item, dict) else item
        for item in items
    ]


def _dump_columns(columns: Sequence[Column]) -> dict[str, Any]:
    return {
        column.name: _dump_type(column.type)
        | {"nullable": column.nullable, "ordinal_position": position}
        | ({} if column.default is None else {"default": column.default})
        for position, column in enumerate(columns, 1)
    }


def _dump_type(kind: DataType) -> dict[str, Any]:
    inner = {"element": kind.element, "key": kind.key, "value": kind.value}
    parts = {
        "type": kind.name if kind.name in ("array", "map", "struct") else str(kind),
        "labels": kind.labels,
        "fields": _dump_columns(kind.fields),
        **{name: _dump_type(part) for name, part in inner.items() if part},
    }
    return {name: part for name, part in parts.items() if part}


def _load(lock: _Lock) -> Contract:
    kind = lock.database_type.strip().lower()

    def spelled(name: str) -> str:
        return name if kind == "postgresql" else name.lower()

    tables = {
        ExactName(spelled(schema), spelled(name)): TableSchema(
            _load_columns(table.columns, table.dialect),
            primary_key=table.primary_key,
            partition_by=table.partition_by,
            foreign_keys=table.foreign_keys,
            unique=table.unique,
            indexes=table.indexes,
            checks=table.check_constraints,
            dialect=table.dialect,
        )
        for schema, entry in lock.schemas.items()
        for name, table in entry.tables.items()
    }
    if len(tables) < sum(len(entry.tables) for entry in lock.schemas.values()):
        raise ValueError("a table is listed twice, in different letter case")
    return Contract(kind, tables, tuple(map(spelled, lock.schemas)), lock.scope)


def _load_columns(columns: dict[str, _Column], dialect: Dialect) -> tuple[Column, ...]:
    return tuple(
        Column(name, _load_type(entry, dialect), entry.nullable, entry.default)
        for name, entry in sorted(columns.items(), key=lambda item: item[1].ordinal_position)
    )


def _load_type(entry: _Type, dialect: Dialect) -> DataType:
    element, key, value = (
        _load_type(part, dialect) if part else None
        for part in (entry.element, entry.key, entry.value)
    )
    text = entry.type.lower()
    flat = postgres_type(text) if dialect == "postgresql" else DataType(*split_sizes(text))
    fields = _load_columns(entry.fields, dialect)
    return replace(flat, element=element, key=key, value=value, fields=fields, labels=entry.labels)
