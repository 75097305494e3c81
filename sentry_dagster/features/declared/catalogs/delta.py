"""Definitions of Delta tables in folders, as far as delta-rs can change them."""

import json
import re
from collections.abc import Sequence
from typing import Any

from deltalake import DeltaTable, Field, Schema, TableFeatures

from sentry_dagster.backends.capabilities import StoresDeltaFolders
from sentry_dagster.backends.delta.schemas import table_schema
from sentry_dagster.features.declared.ddl import declared
from sentry_dagster.features.declared.model import Refusal, Step, TableState
from sentry_dagster.features.declared.validity import COLUMN_MAPPING
from sentry_dagster.model.names import TableName
from sentry_dagster.model.schema import Column, DataType
from sentry_dagster.schema.fields import dotted

_NAMES = {"tinyint": "byte", "smallint": "short", "int": "integer", "bigint": "long"}
_PARTS = {"element": "elementType", "key": "keyType", "value": "valueType"}
_ANYWHERE = ("create_table", "enable_feature", "set_property", "set_table_comment", "add_column")
_TOP_LEVEL = ("set_column_comment", "drop_not_null")
_PROTOCOL = re.compile(
    r"delta\.(feature\.|min\w+Version|enable(?!ChangeDataFeed|DeletionVectors|ExpiredLogCleanup))"
)
"""Properties that need a Delta protocol upgrade. delta-rs would store them without upgrading, so
they are refused.
"""


class DeltaCatalog:
    note: str | None = "delta-rs makes these changes. The SQL is their equivalent."

    def __init__(self, backend: StoresDeltaFolders) -> None:
        self._backend = backend

    def read(self, table: TableName) -> TableState | None:
        snapshot = self._backend.snapshot(table)
        if snapshot is None:
            return None
        delta = self._backend.source(snapshot).table
        metadata = delta.metadata()
        features = {
            f"delta.feature.{f}": "supported" for f in delta.protocol().writer_features or ()
        }
        properties = {**features, **metadata.configuration}
        return TableState(table, table_schema(delta), metadata.description, properties=properties)

    def refusal(self, step: Step, start: TableState) -> Refusal | None:
        what = step.kind + (f" on {dotted(step.column)}" if step.column else "")
        mapped = start.properties.get(COLUMN_MAPPING) not in (None, "none")
        if step.kind == "create_table" and start.cluster_by:
            what = "set_clustering"
        elif inert := _inert_properties(step, start):
            what = f"set_property {', '.join(inert)}"
        elif step.kind == "add_column" and mapped:
            what += " under column mapping"
        elif step.kind == "set_property" and step.key == COLUMN_MAPPING:
            what += f" {COLUMN_MAPPING}"  # delta-rs could not add a column afterwards.
        elif step.kind in _ANYWHERE or (step.kind in _TOP_LEVEL and len(step.column) == 1):
            return None
        remedy = "Use the databricks or spark backend, or leave that out of the declaration."
        return Refusal("unsupported", f"The delta backend cannot do {what}.", remedy)

    def run(self, step: Step, wanted: TableState) -> None:
        folder = self._backend.folder(wanted.name)
        with folder.translating(f"change {wanted.name}"):
            if step.kind != "create_table":
                _alter(DeltaTable(folder.uri, storage_options=folder.storage_options), step, wanted)
                return
            DeltaTable.create(
                folder.uri,
                Schema.from_json(json.dumps(_struct(wanted.schema.columns))),
                partition_by=[
                    declared(wanted, (name,)).name for name in wanted.schema.partition_by
                ],
                description=wanted.comment,
                configuration={k: v for k, v in wanted.properties.items() if v is not None},
                storage_options=folder.storage_options,
                raise_if_key_not_exists=False,
            )


def _inert_properties(step: Step, start: TableState) -> list[str]:
    given = {step.key or "": step.value} if step.kind == "set_property" else {}
    properties = start.properties if step.kind == "create_table" else given
    return [k for k, v in properties.items() if _PROTOCOL.match(k) and v not in (None, "false")]


def _alter(table: DeltaTable, step: Step, wanted: TableState) -> None:
    value = step.value or ""
    schema = json.loads(table.schema().to_json())
    match step.kind:
        case "set_property":
            table.alter.set_table_properties({step.key or "": value}, raise_if_not_exists=False)
        case "enable_feature":
            table.alter.add_feature(_feature(step.key or ""), allow_protocol_versions_increase=True)
        case "set_table_comment":
            table.alter.set_table_description(value)
        case "set_column_comment":
            table.alter.set_column_metadata(
                _named(schema, step.column[0])["name"], {"comment": value}
            )
        case "drop_not_null":
            table.alter.drop_column_not_null(_named(schema, step.column[0])["name"])
        case "add_column":
            # delta-rs adds a nested field by merging in a new definition of its whole top-level
            # column.
            parent = schema
            for name in step.column[:-1]:
                inner = parent["type"] == "struct"
                parent = _named(parent, name)["type"] if inner else parent[_PARTS[name]]
            parent["fields"].append(_field(declared(wanted, step.column)))
            table.alter.add_columns(Field.from_json(json.dumps(_named(schema, step.column[0]))))
        case _:
            raise ValueError(f"{step.kind} should have been refused")


def _feature(key: str) -> TableFeatures:
    ntz = key.endswith("timestampNtz")
    return TableFeatures.TimestampWithoutTimezone if ntz else TableFeatures.VariantType


def _named(struct: dict[str, Any], name: str) -> dict[str, Any]:
    for field in struct["fields"]:
        if field["name"].lower() == name.lower():
            return dict(field)
    raise ValueError(f"{name} has gone since the plan was made")


def _struct(columns: Sequence[Column]) -> dict[str, Any]:
    return {"type": "struct", "fields": [_field(column) for column in columns]}


def _field(column: Column) -> dict[str, Any]:
    return {
        "name": column.name,
        "type": _type(column.type),
        "nullable": column.nullable,
        "metadata": {"comment": column.comment} if column.comment else {},
    }


def _type(kind: DataType) -> object:
    if kind.element:
        return {"type": "array", "elementType": _type(kind.element), "containsNull": True}
    if kind.key and kind.value:
        types = {"keyType": _type(kind.key), "valueType": _type(kind.value)}
        return {"type": "map", **types, "valueContainsNull": True}
    return _struct(kind.fields) if kind.fields else _NAMES.get(kind.name, str(kind))
