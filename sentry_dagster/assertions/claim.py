"""An assertion from the point of view of one table. A `references` bears on two."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from sentry_dagster.config.assertions import Assertion
from sentry_dagster.model.names import TableName

if TYPE_CHECKING:
    from sentry_dagster.config.where import Where

Kind = Literal["row", "frozen", "unique", "referenced", "count"]
_KINDS: dict[str, Kind] = {
    "frozen": "frozen",
    "unique": "unique",
    "rows_added": "count",
    "row_count": "count",
}


@dataclass(frozen=True)
class Claim:
    """An assertion, as it bears on the table that is assessed.

    With `child`, it is that other table's `references`, and this table is the parent.
    """

    assertion: Assertion
    dialect: str
    child: TableName | None = None
    child_where: str | None = None

    @property
    def kind(self) -> Kind:
        return "referenced" if self.child else _KINDS.get(self.assertion.kind, "row")

    @property
    def name(self) -> str:
        return f"{self.child}: {self.assertion.name}" if self.child else self.assertion.name

    @property
    def related(self) -> TableName | None:
        """The other table that it reads."""
        return self.child or self.assertion.parent

    @property
    def operands(self) -> tuple[str, ...]:
        """The names of this table's columns whose values are tested, grouped or looked up."""
        assertion = self.assertion
        return assertion.parent_columns if self.child else assertion.column or assertion.unique

    @property
    def related_operands(self) -> tuple[str, ...]:
        return self.assertion.column if self.child else self.assertion.parent_columns

    @cached_property
    def conditions(self) -> "dict[str, Where]":
        """Its parsed SQL, by key. For a child's assertion, that is about the child's rows."""
        from sentry_dagster.config.where import parse_where  # It loads sqlglot.

        written = self.assertion.conditions.items()
        return {key: parse_where(text, self.dialect, key) for key, text in written}

    @property
    def condition_columns(self) -> list[str]:
        return [name for condition in self.conditions.values() for name in condition.columns]

    @property
    def columns(self) -> list[str]:
        """The names of all that it reads of this table."""
        return [*self.operands, *(() if self.child else self.condition_columns)]

    @property
    def reads_clock(self) -> bool:
        return any(condition.reads_clock for condition in self.conditions.values())
