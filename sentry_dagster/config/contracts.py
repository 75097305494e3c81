"""The `contracts:` section, which may also be a file of its own."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, field_validator

from sentry_dagster.config.base import Names, Settings, problem
from sentry_dagster.errors import suggest
from sentry_dagster.model.schema import Severity

KINDS = (
    *("table_added", "table_removed", "column_added", "column_removed", "column_renamed"),
    *("possible_rename", "type_changed", "nullable_changed", "default_changed"),
    *("ordinal_position_changed", "primary_key_changed", "unique_changed", "foreign_key_added"),
    *("foreign_key_changed", "index_added", "index_removed", "index_modified", "check_added"),
    *("check_removed", "partitioning_changed", "collation_changed"),
)
CASES = (
    *("column_added_nullable", "column_added_with_default", "column_added_not_null"),
    *("not_null_constraint_added", "not_null_constraint_removed"),
)
"""Narrower cases of `column_added` and `nullable_changed`, whose severity can be overridden
separately.
"""


class ContractSettings(Settings):
    """How drift from a contract is graded. A table's name may leave out its leading parts."""

    overrides: dict[str, Annotated[Severity, BeforeValidator(lambda v: str(v).upper())]] = Field(
        {}, description="A severity for each kind of change."
    )
    ignore_tables: Names = Field((), description="Names or globs.")
    ignore_columns: Names = Field((), description="`table.column` or `column`, with globs.")
    renames: dict[str, str] = Field({}, description="`table.old` to the new name.")

    @field_validator("overrides", mode="before")
    @classmethod
    def _known_kinds(cls, overrides: Any) -> Any:
        for kind in overrides if isinstance(overrides, dict) else ():
            if kind not in KINDS + CASES:
                raise problem(f"unknown change '{kind}'. {suggest(kind, KINDS + CASES)}", kind)
        return overrides
