"""Tells whether one table has the columns of another that it was copied from."""

from sentry_dagster.model.schema import TableSchema
from sentry_dagster.schema.compare import compare_schemas

_ALTER_VALUES = (
    *("column_added", "column_removed", "column_renamed"),
    *("type_changed", "collation_changed"),
)


def altered_columns(original: TableSchema, copy: TableSchema) -> list[str]:
    """Describe each column that the copy lacks, adds, or has under another name or type.

    Constraints, defaults and comments are left out, since a publish may keep those of its target.
    """
    changes = compare_schemas(original, copy)
    return [c.description.rstrip(".") for c in changes if c.kind in _ALTER_VALUES]
