"""Generates Python declarations for existing tables."""

import json
import keyword
import re
from collections.abc import Mapping, Sequence

from sentry_dagster.features.declared.model import TableState
from sentry_dagster.features.declared.steps import own_tags
from sentry_dagster.model.lineage import Tags
from sentry_dagster.model.schema import Column, DataType
from sentry_dagster.schema.fields import walk

_KEPT_BY_DELTA = re.compile(
    r"delta\.(feature\.|constraints\.|min(Reader|Writer)Version|columnMapping\.maxColumnId"
    r"|rowTracking\.|inCommitTimestampEnablement|last)|clusteringColumns$|owner$"
)


def declaration_source(tables: Sequence[TableState]) -> str:
    """Return the source of a module whose `TABLES` match these tables, so that its plan is
    empty.
    """
    variables: list[str] = []
    for table in tables:
        name = re.sub(r"\W", "_", table.name.parts[-1], flags=re.ASCII)
        name = name if name.isidentifier() and not keyword.iskeyword(name) else f"table_{name}"
        while name in variables:
            name += "_"
        variables.append(name)
    kinds = {c.type.name for table in tables for _, c in walk(table.schema.columns)}
    names = {"Column", "Table", *(kind.title() for kind in kinds & {"array", "map", "struct"})}
    names |= {"ForeignKey" for table in tables if table.schema.foreign_keys}
    parts = [
        f"from sentry_dagster.declare import {', '.join(sorted(names))}",
        *(f"{name} = {_table(table)}" for name, table in zip(variables, tables, strict=True)),
        f"TABLES = [{', '.join(variables)}]",
    ]
    return "\n\n".join(parts) + "\n"


def _table(table: TableState) -> str:
    schema = table.schema
    tags = {name.lower(): own_tags(tags) for name, tags in table.column_tags.items()}
    columns = [_column(column, tags.get(column.name.lower(), {})) for column in schema.columns]
    properties = {k: v for k, v in sorted(table.properties.items()) if not _KEPT_BY_DELTA.match(k)}
    keys = [f"ForeignKey({_value(k.columns)}, {_value(k.parent)})" for k in schema.foreign_keys]
    arguments = [_value(table.name), f"columns={_block('[', columns, ']')}"]
    arguments += _keywords(
        comment=table.comment,
        tags=own_tags(table.tags),
        properties=properties,
        partition_by=schema.partition_by,
        cluster_by=table.cluster_by,
        primary_key=schema.primary_key,
        scope=("tags", "comments") if table.kind == "streaming table" else (),
    )
    arguments += [f"foreign_keys={_block('[', keys, ']')}"] if keys else []
    return _block("Table(", arguments, ")")


def _column(column: Column, tags: Tags) -> str:
    arguments = [_value(column.name), _type(column.type)]
    arguments += [] if column.nullable else ["nullable=False"]
    arguments += _keywords(comment=column.comment, tags=tags)
    return _call("Column", arguments)


def _type(kind: DataType) -> str:
    if kind.name == "struct":
        return _block("Struct(", [_column(field, {}) for field in kind.fields], ")")
    inner = [_type(part) for part in (kind.element, kind.key, kind.value) if part]
    return _call(kind.name.title(), inner) if inner else _value(str(kind))


def _call(name: str, arguments: list[str]) -> str:
    line = f"{name}({', '.join(arguments)})"
    return _block(f"{name}(", arguments, ")") if "\n" in line else line


def _keywords(**values: object) -> list[str]:
    return [f"{name}={_value(value)}" for name, value in values.items() if value]


def _block(opening: str, items: list[str], closing: str) -> str:
    body = "".join(f"\n{item}," for item in items).replace("\n", "\n    ")
    return f"{opening}{body}\n{closing}"


def _value(value: object) -> str:
    if isinstance(value, str):
        text = str(value)
        return json.dumps(text, ensure_ascii=False) if text.isprintable() else repr(text)
    if isinstance(value, Mapping):
        pairs = [f"{_value(key)}: {_value(item)}" for key, item in value.items()]
        return _block("{", pairs, "}") if len(pairs) > 2 else f"{{{', '.join(pairs)}}}"
    return f"[{', '.join(map(_value, value))}]" if isinstance(value, tuple) else repr(value)
