"""The state of a table, live or declared, and the plan that changes one into the other."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from sentry_dagster.model.assessment import TableAssessment
from sentry_dagster.model.codec import dump
from sentry_dagster.model.lineage import BlastRadius, Tags
from sentry_dagster.model.names import TableName
from sentry_dagster.model.schema import SchemaChange, TableSchema
from sentry_dagster.model.verdict import Verdict

StepKind = Literal[
    "create_table",
    "enable_feature",
    "set_property",
    "unset_property",
    "set_table_tag",
    "unset_table_tag",
    "drop_foreign_key",
    "drop_primary_key",
    "rename_column",
    "add_column",
    "widen_column",
    "set_clustering",
    "set_column_tag",
    "unset_column_tag",
    "drop_column",
    "set_column_comment",
    "set_table_comment",
    "drop_not_null",
    "add_primary_key",
    "add_foreign_key",
]
"""The kinds of step, listed in the order in which they run."""

Status = Literal[
    "unchanged", "deferred", "planned", "applied", "held", "refused", "blocked", "failed"
]
FAULTS: tuple[Status, ...] = ("held", "refused", "blocked", "failed")


@dataclass(frozen=True)
class TableState:
    """A table's schema, with its comment, tags, properties and clustering."""

    name: TableName
    schema: TableSchema
    comment: str | None = None
    tags: Tags = field(default_factory=dict)
    column_tags: Mapping[str, Tags] = field(default_factory=dict)
    properties: Mapping[str, str | None] = field(default_factory=dict)
    """In a declaration, None removes the property."""
    cluster_by: tuple[str, ...] = ()
    kind: str = "table"
    """What kind of object it is: `table`, `streaming table`, `view` and so on."""
    primary_key_name: str | None = None
    referenced_by: tuple[str, ...] = ()
    """The tables with a foreign key to this one."""


@dataclass(frozen=True)
class Step:
    """One statement. `key` names a tag, property or constraint, and `column` is a field's path."""

    kind: StepKind
    column: tuple[str, ...] = ()
    key: str | None = None
    value: str | None = None
    sql: str = ""
    applied: bool = False


@dataclass(frozen=True)
class Refusal:
    rule: str
    reason: str
    remedy: str


@dataclass(frozen=True)
class TablePlan:
    """The plan for one table. It has no `steps` if it was refused.

    `radius` gives the blast radius of each column that is dropped, renamed or retyped.
    """

    table: str
    status: Status
    changes: tuple[SchemaChange, ...] = ()
    steps: tuple[Step, ...] = ()
    refusals: tuple[Refusal, ...] = ()
    radius: Mapping[str, BlastRadius] = field(default_factory=dict)
    assessment: TableAssessment | None = None
    error: str | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Plan:
    """The plans of all declared tables, in the order they run. `executed` is True for an
    `apply`.
    """

    tables: tuple[TablePlan, ...]
    executed: bool = False

    @property
    def ok(self) -> bool:
        return not any(table.status in FAULTS for table in self.tables)

    @property
    def pending(self) -> bool:
        """Whether any table still differs from its declaration."""
        return not self.ok or any(table.status == "planned" for table in self.tables)

    def reaches(self, threshold: Verdict) -> bool:
        """Whether a table is refused or failed, or has a verdict at or above the threshold."""
        return any(
            table.assessment.outstanding >= threshold or table.status == "failed"
            if table.assessment
            else table.status in FAULTS
            for table in self.tables
        )

    def to_dict(self) -> dict[str, Any]:
        tables = [
            {"verdict": table.assessment and table.assessment.verdict, **dump(table)}
            for table in self.tables
        ]
        return {"executed": self.executed, "ok": self.ok, "pending": self.pending, "tables": tables}
