"""Each step of a plan as one statement of Databricks SQL."""

from collections.abc import Iterable, Mapping
from typing import assert_never

from sentry_dagster.features.declared.model import Step, TableState
from sentry_dagster.model.names import TableName
from sentry_dagster.model.schema import Column, DataType
from sentry_dagster.model.spark_sql import identifier, literal, type_sql
from sentry_dagster.schema.fields import Path, by_path, dotted


def statement(step: Step, table: TableState, kind: str = "table") -> str:
    """Return a step's SQL. `table` is the declaration, and `kind` is the live table's kind."""
    if step.kind == "create_table":
        return _create(table)
    if step.kind == "set_table_comment":
        return (
            f"COMMENT ON TABLE {table.name.sql} IS {literal(step.value) if step.value else 'NULL'}"
        )
    target = "STREAMING TABLE" if kind == "streaming table" else "TABLE"
    return f"ALTER {target} {table.name.sql} {_alteration(step, table)}"


def _alteration(step: Step, table: TableState) -> str:
    path, key, value = _path(step.column), step.key or "", step.value or ""
    column = f"ALTER COLUMN {path} " if step.column else ""
    match step.kind:
        case "set_property" | "enable_feature":
            return f"SET TBLPROPERTIES {_pairs({key: value})}"
        case "unset_property":
            return f"UNSET TBLPROPERTIES IF EXISTS ({literal(key)})"
        case "set_table_tag" | "set_column_tag":
            return f"{column}SET TAGS {_pairs({key: value})}"
        case "unset_table_tag" | "unset_column_tag":
            return f"{column}UNSET TAGS ({literal(key)})"
        case "rename_column":
            return f"RENAME COLUMN {path} TO {identifier(value)}"
        case "add_column":
            return f"ADD COLUMNS ({path} {_definition(declared(table, step.column))})"
        case "widen_column":
            return f"{column}TYPE {_type(declared(table, step.column).type)}"
        case "drop_column":
            return f"DROP COLUMN {path}"
        case "set_column_comment":
            return f"{column}COMMENT {literal(value)}"
        case "drop_not_null":
            return f"{column}DROP NOT NULL"
        case "set_clustering":
            return f"CLUSTER BY {_clustering(table) if table.cluster_by else 'NONE'}"
        case "drop_primary_key" | "drop_foreign_key":
            return f"DROP CONSTRAINT {identifier(key)}"
        case "add_primary_key":
            return f"ADD CONSTRAINT {identifier(key)} PRIMARY KEY {_list(table.schema.primary_key)}"
        case "add_foreign_key":
            found = next(k for k in table.schema.foreign_keys if k.name == key)
            parent = f"{TableName(found.parent).sql} {_list(found.parent_columns)}"
            own = f"FOREIGN KEY {_list(found.columns)}"
            return f"ADD CONSTRAINT {identifier(key)} {own} REFERENCES {parent}"
        case "create_table" | "set_table_comment":
            raise ValueError(f"{step.kind} is not an ALTER TABLE")
        case _:
            assert_never(step.kind)


def declared(table: TableState, path: Path) -> Column:
    return by_path(table.schema.columns)[dotted(path).lower()][1]


def _create(table: TableState) -> str:
    """Return the CREATE TABLE statement.

    It omits IF NOT EXISTS, so that it fails if someone else created the table after it was planned.
    """
    columns = ",\n".join(f"  {identifier(c.name)} {_definition(c)}" for c in table.schema.columns)
    properties = {key: value for key, value in table.properties.items() if value is not None}
    clauses = [
        f"CREATE TABLE {table.name.sql} (\n{columns}\n) USING DELTA",
        table.schema.partition_by and f"PARTITIONED BY {_list(table.schema.partition_by)}",
        table.cluster_by and f"CLUSTER BY {_clustering(table)}",
        table.comment and f"COMMENT {literal(table.comment)}",
        properties and f"TBLPROPERTIES {_pairs(properties)}",
    ]
    return "\n".join(str(clause) for clause in clauses if clause)


def _definition(column: Column) -> str:
    text = _type(column.type) + ("" if column.nullable else " NOT NULL")
    return f"{text} COMMENT {literal(column.comment)}" if column.comment else text


def _type(kind: DataType) -> str:
    """Return a type's SQL with each struct field's NOT NULL and COMMENT, which `type_sql` omits."""
    if kind.name == "struct":
        fields = (f"{identifier(field.name)}: {_definition(field)}" for field in kind.fields)
        return f"STRUCT<{', '.join(fields)}>"
    inner = [_type(part) for part in (kind.element, kind.key, kind.value) if part]
    return f"{kind.name.upper()}<{', '.join(inner)}>" if inner else type_sql(kind)


def _clustering(table: TableState) -> str:
    fields = by_path(table.schema.columns)
    return f"({', '.join(_path(fields[name.lower()][0]) for name in table.cluster_by)})"


def _path(path: Path) -> str:
    return ".".join(map(identifier, path))


def _list(names: Iterable[str]) -> str:
    return f"({', '.join(map(identifier, names))})"


def _pairs(pairs: Mapping[str, str]) -> str:
    return f"({', '.join(f'{literal(k)} = {literal(v)}' for k, v in sorted(pairs.items()))})"
