"""One entry of a table's `assert:` list. docs/assertions.md gives the meaning of each kind."""

import math
import re
from collections.abc import Iterator
from typing import Annotated, Literal, Self, get_args

from pydantic import BeforeValidator, Field, PrivateAttr, model_validator

from sentry_dagster.config.base import Names, Settings, as_list, checked, problem
from sentry_dagster.model.names import TableName
from sentry_dagster.model.text import count, listing, percent
from sentry_dagster.model.verdict import Verdict

Kind = Literal["sql", "column", "unique", "frozen", "rows_added", "row_count", "query"]
_KINDS: tuple[Kind, ...] = get_args(Kind)
_COLUMN_TESTS = ("not_null", "in", "min", "max", "matches", "references")
_NOT_IN_PYTHON = re.compile(r"\\[pP](\{[^}]*\}|\w)|\\z|\\Q.*?\\E|\\x\{\w+\}|(?<=\(\?)<\w+>")
"""Syntax that both engines' regular expressions have and Python's lack."""


def _as_text(value: object) -> object:
    """A value stays text until the type of its column is known."""
    if isinstance(value, bool):
        return str(value).lower()
    return value if value is None or isinstance(value, dict | list) else str(value)


Value = Annotated[str, BeforeValidator(_as_text, json_schema_input_type=str | bool)]
Values = Annotated[
    tuple[Value | None, ...],
    Field(min_length=1),
    BeforeValidator(as_list, json_schema_input_type=str | list[str | bool | None]),
]


class RowRange(Settings):
    never_empty = ("min", "max")

    min: int | None = Field(None, ge=0)
    max: int | None = Field(None, ge=0)

    @model_validator(mode="after")
    def _has_a_range(self) -> Self:
        if self.min is None and self.max is None:
            raise problem("needs `min`, `max` or both, like {min: 100}.")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise problem("`min` is above `max`, so every change would fail. Swap them.")
        return self


class ResultLimits(Settings):
    """What the result of a `query` must be. True counts as 1, and false as 0."""

    never_empty = ("min", "max", "above", "below", "other_than", "not_between")

    min: float | None = None
    max: float | None = None
    above: float | None = None
    below: float | None = None
    other_than: float | None = None
    not_between: tuple[float, float] | None = Field(None, description="The ends are allowed.")

    @model_validator(mode="after")
    def _allows_something(self) -> Self:
        if not self.model_fields_set:
            raise problem(f"needs one of these: {', '.join(type(self).model_fields)}.")
        if self._least > self._most:
            raise problem("the lower limit is above the upper one, so no result could pass.")
        return self

    @property
    def _least(self) -> float:
        above = None if self.above is None else math.nextafter(self.above, math.inf)
        return max((n for n in (self.min, above) if n is not None), default=-math.inf)

    @property
    def _most(self) -> float:
        below = None if self.below is None else math.nextafter(self.below, -math.inf)
        return min((n for n in (self.max, below) if n is not None), default=math.inf)

    def excess(self, result: float) -> float:
        """How far a result is from those that are allowed. It is 0 for one of them."""
        if not math.isfinite(result):
            return math.inf
        low, high = sorted(self.not_between or (0, 0))
        inside = min(result - low, high - result)
        equal = math.ulp(0) if result == self.other_than else 0
        return max(self._least - result, result - self._most, inside, equal)

    @property
    def description(self) -> str:
        limits = self.model_dump(exclude_none=True)
        words = {"min": "at least", "max": "at most"}
        if self.min is not None and self.min == self.max:
            words["min"] = ""
            del limits["max"]
        said = (
            words.get(key, key.replace("_", " "))
            + " "
            + " and ".join(f"{n:.15g}" for n in (limit if isinstance(limit, tuple) else [limit]))
            for key, limit in limits.items()
        )
        return " and ".join(map(str.strip, said))


class Assertion(Settings):
    """Something that must be true of a table's rows."""

    name: str = Field("", description="Shown in reports. Default: what it asserts.")
    then: Verdict = Verdict.NEEDS_HUMAN
    where: str | None = Field(None, description="Only the rows for which this is true.")
    allow_pct: float = Field(0, ge=0, le=100, description="Of the added and changed rows.")
    allow_rows: int = Field(0, ge=0, description="In the whole table, old ones included.")

    sql: str | None = Field(None, description="A condition that no row may make false.")
    column: Names = ()
    not_null: bool = False
    one_of: Values | None = Field(None, alias="in")
    min: Value | None = None
    max: Value | None = None
    matches: str | None = Field(None, description="A regular expression for the whole value.")
    references: Names = Field((), description="TABLE.COLUMN, once for each `column`.")
    unique: Names = ()
    frozen: str | None = Field(None, description="No row for which this is true may change.")
    rows_added: RowRange | None = None
    row_count: RowRange | None = Field(None, description="Of the whole table.")
    query: str | None = Field(None, description="A SELECT of one number from {table}.")
    result: ResultLimits | None = None

    _origin: str = PrivateAttr("")
    _optional: bool = PrivateAttr(False)

    @model_validator(mode="after")
    def _meaningful(self) -> Self:
        given = self.model_dump(by_alias=True, exclude_defaults=True)
        kinds = [kind for kind in _KINDS if kind in given]
        tests = [test for test in _COLUMN_TESTS if test in given]
        if tests and not self.column:
            raise problem(f"`{tests[0]}` needs a `column` beside it.", tests[0])
        if not kinds:
            raise problem(f"an assertion needs one of these: {', '.join(_KINDS)}.")
        if len(kinds) > 1:
            raise problem(f"`{kinds[0]}` and `{kinds[1]}` are two assertions. Give each its own -.")
        if self.column and not tests:
            raise problem(f"`column` needs one of these beside it: {', '.join(_COLUMN_TESTS)}.")
        if len(self.column) > 1 and not set(tests) <= {"not_null", "references"}:
            raise problem("only `not_null` and `references` take several columns.", "column")
        if bool(self.query) != bool(self.result):
            raise problem("`query` and `result` go together, as in result: {max: 100}.")
        on_table = self.rows_added or self.row_count or self.query
        allowances = [key for key in ("allow_pct", "allow_rows") if key in given]
        if allowances and (self.frozen or on_table):
            raise problem(f"`{kinds[0]}` takes no `{allowances[0]}`. Remove it.", allowances[0])
        if len(allowances) > 1:
            raise problem("`allow_pct` and `allow_rows` are two limits. Keep one.", "allow_rows")
        if self.where and on_table:
            raise problem(f"`{kinds[0]}` counts all rows, and takes no `where`.", "where")
        self._check_values()
        self._check_references()
        object.__setattr__(self, "name", self.name or self.description)
        return self

    def _check_values(self) -> None:
        if self.one_of and not self.allowed:
            raise problem("`in` lists no value. Quote 'null' if that text is meant.", "in")
        if self.min and self.max and _number(self.min) > _number(self.max):
            raise problem("`min` is above `max`, so every row would fail. Swap them.", "min")
        try:
            re.compile(_NOT_IN_PYTHON.sub(":", self.matches or ""))
        except (re.error, RecursionError, OverflowError) as error:
            raise problem(f"`matches` is not a regular expression: {error}.", "matches") from None

    def _check_references(self) -> None:
        if not self.references:
            return
        if len(self.references) != len(self.column):
            raise problem("`references` needs one TABLE.COLUMN for each `column`.", "references")
        if not all(all(_split(reference)) for reference in self.references):
            example = "main.sales.customers.customer_id"
            raise problem(f"`references` names a table and a column, like {example}.", "references")
        if len({checked(TableName)(_split(name)[0]) for name in self.references}) > 1:
            raise problem("the columns in `references` must be of one table.", "references")

    @property
    def kind(self) -> Kind:
        return next(kind for kind in _KINDS if getattr(self, kind))

    @property
    def allowed(self) -> list[str]:
        """The values of `in`. A NULL among them says nothing, as only `not_null` fails on NULL."""
        return [value for value in self.one_of or () if value is not None]

    @property
    def parent(self) -> TableName | None:
        """The table that `references` names."""
        return TableName(_split(self.references[0])[0]) if self.references else None

    @property
    def parent_columns(self) -> tuple[str, ...]:
        return tuple(_split(reference)[1] for reference in self.references)

    @property
    def conditions(self) -> dict[str, str]:
        """Its conditions on one row, by key."""
        return {key: text for key in ("sql", "frozen", "where") if (text := getattr(self, key))}

    @property
    def written_sql(self) -> dict[str, str]:
        """All the SQL that it has, by key."""
        return {"query": self.query} if self.query else self.conditions

    @property
    def origin(self) -> str:
        """Where it is written, like `sentry.yml:12`, if that is known."""
        return self._origin

    def written_at(self, origin: str) -> Self:
        """Record where it is written, for errors that show only once the table is read."""
        self._origin = origin
        return self

    @property
    def optional(self) -> bool:
        """Whether a table that lacks one of its columns is skipped."""
        return self._optional

    def shared(self) -> Self:
        """Return a copy for a glob or the defaults, which is `optional`."""
        copy = self.model_copy()
        copy._optional = True
        return copy

    @property
    def description(self) -> str:
        """What it asserts, in a few words."""
        text = " and ".join(self._claims())
        if self.column:
            text = f"{', '.join(self.column)} {text}"
        text += f" where {self.where}" if self.where else ""
        text += f", but for {percent(self.allow_pct)}" if self.allow_pct else ""
        text += f", but for {count(self.allow_rows, 'row')}" if self.allow_rows else ""
        return " ".join(text.split())

    def _claims(self) -> Iterator[str]:
        if self.sql:
            yield self.sql
        if self.unique:
            yield f"{', '.join(self.unique)} is unique"
        if self.frozen:
            yield f"rows with {self.frozen} are frozen"
        if self.rows_added:
            yield f"the number of rows added {_range(self.rows_added.min, self.rows_added.max)}"
        if self.row_count:
            yield f"the row count {_range(self.row_count.min, self.row_count.max)}"
        if self.result:
            yield f"({self.query}) is {self.result.description}"
        if self.not_null:
            yield "is not null"
        if self.one_of:
            yield f"is one of {listing(self.allowed, 10)}"
        if self.min or self.max:
            yield _range(self.min, self.max)
        if self.matches:
            yield f"matches {self.matches}"
        if self.references:
            yield f"references {', '.join(self.references)}"


# An empty key would switch a test off in silence.
Assertion.never_empty = tuple(field.alias or key for key, field in Assertion.model_fields.items())


def _range(least: object, most: object) -> str:
    if least is None or most is None:
        return f"is at most {most}" if least is None else f"is at least {least}"
    return f"is between {least} and {most}"


def _number(text: str) -> float:
    """The number in a text. Any other text gives NaN, which is neither above nor below anything."""
    try:
        return float(text)
    except ValueError:
        return float("nan")


def _split(reference: str) -> tuple[str, str]:
    """Split TABLE.COLUMN. A column with a dot in its name is written in backticks."""
    if quoted := re.fullmatch(r"(.*)\.`((?:[^`]|``)+)`", reference.strip()):
        return quoted[1], quoted[2].replace("``", "`")
    table, _, column = reference.strip().rpartition(".")
    return table, column
