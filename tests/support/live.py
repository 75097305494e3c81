"""Scratch tables in a real workspace, for the opt-in `live` suite."""

import base64
import json
import math
import uuid
from datetime import date

import pyarrow as pa

from sentry_dagster.backends import open_backend
from sentry_dagster.config.backends import DatabricksSettings
from sentry_dagster.model.names import TableName
from sentry_dagster.model.spark_sql import identifier, literal

_SCALARS = {
    **{"int8": "tinyint", "int16": "smallint", "int32": "int", "int64": "bigint"},
    **{"bool": "boolean", "date32[day]": "date", "null": "string"},
}


class LiveSite:
    """Makes tables with names of its own in one schema, and drops only those."""

    def __init__(self, schema):
        self.backend = open_backend(DatabricksSettings(type="databricks"))
        self._schema = TableName(schema)
        self._made = []

    def name(self, stem):
        self._made.append(TableName.of(*self._schema.parts, f"sentry_{stem}_{uuid.uuid4().hex}"))
        return self._made[-1]

    def sql(self, *statements):
        return [self.backend.runner.write(statement) for statement in statements][-1]

    def write(self, table, data):
        row = pa.struct(list(data.schema))
        rows = json.dumps([_plain(values, row) for values in data.to_pylist()])
        self.sql(
            f"CREATE OR REPLACE TABLE {table.sql} "
            "TBLPROPERTIES ('delta.columnMapping.mode' = 'name') "
            f"AS SELECT inline(from_json({literal(rows)}, {literal(f'array<{_ddl(row)}>')}, "
            "map('mode', 'FAILFAST')))"
        )

    def close(self):
        for table in reversed(self._made):
            if found := self.backend.describe(table):
                self.sql(f"DROP {'VIEW' if found.kind == 'VIEW' else 'TABLE'} {table.sql}")
        self.backend.close()


def _ddl(kind):
    if pa.types.is_struct(kind):
        return f"struct<{', '.join(f'{identifier(f.name)}: {_ddl(f.type)}' for f in kind)}>"
    if pa.types.is_map(kind):
        return f"map<{_ddl(kind.key_type)}, {_ddl(kind.item_type)}>"
    if pa.types.is_list(kind):
        return f"array<{_ddl(kind.value_type)}>"
    if pa.types.is_decimal(kind):
        return f"decimal({kind.precision}, {kind.scale})"
    if pa.types.is_timestamp(kind):
        return "timestamp" if kind.tz else "timestamp_ntz"
    return _SCALARS.get(str(kind), str(kind))


def _plain(value, kind):
    """A value as Spark reads it from JSON."""
    if value is None:
        return None
    if pa.types.is_struct(kind):
        return {field.name: _plain(value[field.name], field.type) for field in kind}
    if pa.types.is_map(kind):
        return {key: _plain(inner, kind.item_type) for key, inner in value}
    if pa.types.is_list(kind):
        return [_plain(inner, kind.value_type) for inner in value]
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    if isinstance(value, date):
        return value.isoformat()
    return f"{value:f}" if pa.types.is_decimal(kind) else value
