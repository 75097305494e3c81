"""An assertion from the point of view of one table. A `references` bears on two."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from sentry_dagster.config.assertions import Assertion
from sentry_dagster.model.names import TableName

if TYPE_CHECKING:
    from sentry_dagster.config.query import Query
    from sentry_dagster.config.where import Where

Kind = Literal["row", "frozen", "unique", "referenced", "count", "query"]
_KINDS: dict[str, Kind] = {
    "frozen": "frozen",
    "unique": "unique",
    "rows_added": "count",
    "row_count": "count",
    "query": "query",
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

    @cached_property
    def query(self) -> "Query | None":
        from sentry_dagster.config.query import parse_query  # It loads sqlglot.

        return parse_query(self.assertion.query, self.dialect) if self.assertion.query else None

    @property
    def _parsed(self) -> "list[Where | Query]":
        return [self.query] if self.query else [*self.conditions.values()]

    @property
    def condition_columns(self) -> list[str]:
        return [name for sql in self._parsed for name in sql.columns]

    @property
    def columns(self) -> list[str]:
        """The names of all that it reads of this table."""
        return [*self.operands, *(() if self.child else self.condition_columns)]

    @property
    def reads_clock(self) -> bool:
        return any(sql.reads_clock for sql in self._parsed)
