"""Fits assertions to the two schemas of a change, and writes each one's test of a single row."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal, InvalidOperation
from functools import cached_property, partial

from sentry_dagster.assertions.claim import Claim
from sentry_dagster.assertions.engine import OpenChange, Rows
from sentry_dagster.config.where import Where
from sentry_dagster.diff.plan import DiffPlan, Pair, SidePlan, plan_diff
from sentry_dagster.diff.types import NUMBER, common_type, is_nested, is_numeric
from sentry_dagster.errors import ConfigError, suggest
from sentry_dagster.model.codec import fingerprint
from sentry_dagster.model.diff import DiffOptions
from sentry_dagster.model.schema import FLOATS, Column, DataType


@dataclass(frozen=True)
class Operand:
    """A column, or a field inside it, as one side spells it."""

    column: Column
    sql: str
    type: DataType


def locate(side: SidePlan, name: str) -> tuple[Column, list[Column]] | None:
    """Find a column, or a dotted path into a struct. Return the column, and the fields below it."""
    first, *path = [name] if side.find(name) else name.split(".")
    if (column := side.find(first)) is None:
        return None
    fields: list[Column] = []
    for part in path:
        inside = (fields[-1] if fields else column).type.fields
        if not (field := next((f for f in inside if f.name.lower() == part.lower()), None)):
            return None
        fields.append(field)
    return column, fields


def compared_as(kind: DataType, other: DataType) -> DataType | None:
    """The type in which values of two types are compared, or None if they cannot be."""
    return NUMBER if kind == NUMBER and is_numeric(other) else common_type(kind, other)


def lacks(side: SidePlan, names: list[str] | tuple[str, ...]) -> str | None:
    """Return words like `no column 'x'` for the first of these names that the side lacks."""
    for name in names:
        if locate(side, name) is None:
            hint = suggest(name, [column.name for column in side.schema.columns])
            return f"no column '{name}'. {hint}"
    return None


@dataclass(frozen=True)
class AssertionPlan:
    """Writes the expressions that test one row, for either side of a change."""

    change: OpenChange
    options: DiffOptions

    @cached_property
    def diff(self) -> DiffPlan:
        return self._plan_diff(self.options)

    @cached_property
    def _pairs(self) -> dict[str, Pair]:
        """Every column that the two sides can compare. An assertion may read an ignored one."""
        wide = self._plan_diff(replace(self.options, ignore=()))
        return {pair.name: pair for pair in (*wide.keys, *wide.values)}

    def _plan_diff(self, options: DiffOptions) -> DiffPlan:
        base, candidate = self.change.base, self.change.candidate
        # Without the base, a setting may name a column that only the base has.
        optional = (*options.ignore, *options.tolerance, *options.segment_by)
        options = replace(options, optional=optional, renames=options.renames if base else {})
        schema = base.schema if base else None
        return plan_diff(schema, candidate.schema, options, self.change.dialect.name)

    def sides(self, claim: Claim) -> list[SidePlan]:
        """The sides on which a claim can be tested.

        A base that lacks one of its columns had no violations of it, so all are new.
        """
        base, candidate = self.diff.base, self.diff.candidate
        fits = self.change.base and not lacks(base, claim.columns)
        paired = fits and all(column.name in self._pairs for column in self.columns(claim))
        return [base, candidate] if paired else [candidate]

    def columns(self, claim: Claim) -> list[Column]:
        """The candidate's columns that a claim reads."""
        found = (self.operand(self.diff.candidate, name).column for name in claim.columns)
        return list(dict.fromkeys(found))

    def operand(self, side: SidePlan, name: str) -> Operand:
        found = locate(side, name)
        assert found, "A claim is planned only for sides that have its columns."
        column, fields = found
        sql = f"column_{side.position(column)}"
        for field in fields:
            sql = f"({sql}).{self.change.dialect.identifier(field.name)}"
        return Operand(column, sql, (fields[-1] if fields else column).type)

    def related(self, claim: Claim) -> tuple[SidePlan, Rows]:
        rows = self.change.related[claim.related or ""]
        return SidePlan(rows.schema, DiffOptions()), rows

    def check_related(self, claim: Claim) -> None:
        """Raise `ConfigError` if a claim does not fit the columns of its other table."""
        if claim.related:
            if missing := lacks(self.related(claim)[0], claim.related_operands):
                raise ConfigError(f"{claim.related} has {missing}")
            self.value_types(claim)

    def check(self, claim: Claim) -> None:
        """Raise `ConfigError` if a claim does not fit the types of its own columns."""
        list(self.violations(self.diff.candidate, claim))

    def value_types(self, claim: Claim) -> list[DataType]:
        """The types in which a claim's values are grouped and looked up, on every side."""
        places = [(side, claim.operands) for side in self.sides(claim)]
        if claim.related:
            places.append((self.related(claim)[0], claim.related_operands))
        kinds = []
        for index, name in enumerate(claim.operands):
            kind, *others = (self.operand(side, names[index]).type for side, names in places)
            for other in others:
                if (common := compared_as(kind, other)) is None:
                    raise ConfigError(f"'{name}' is {kind}, which cannot be compared with {other}.")
                kind = common
            kinds.append(kind)
        return kinds

    def values(self, side: SidePlan, names: tuple[str, ...], claim: Claim) -> list[str]:
        """A claim's values on one side, or in the related table, in their comparable form."""
        operands = zip((self.operand(side, n) for n in names), self.value_types(claim), strict=True)
        return [self.change.dialect.comparable(o.sql, o.type, kind) for o, kind in operands]

    def condition(self, side: SidePlan, condition: Where) -> str:
        return condition.expression(self.change.dialect.name, partial(_alias, side))

    def kept(self, side: SidePlan, rows: str) -> str:
        """Select the rows of a query that the table's `where` keeps."""
        return self.change.dialect.kept(rows, self.diff.where, partial(_alias, side))

    def scope(self, side: SidePlan, claim: Claim) -> str:
        """The test for the rows that a claim's own `where` keeps."""
        where = claim.conditions.get("where")
        return f"{self.condition(side, where)} IS TRUE" if where else "true"

    def violations(self, side: SidePlan, claim: Claim) -> Iterator[str]:
        """Yield the tests that find a violation in one row alone. Each may be NULL."""
        assertion, dialect = claim.assertion, self.change.dialect
        if claim.kind == "frozen":
            yield self.condition(side, claim.conditions["frozen"])
        if claim.kind != "row":
            return
        if assertion.sql:
            yield f"NOT {self.condition(side, claim.conditions['sql'])}"
        for operand in (self.operand(side, name) for name in assertion.column):
            sql = operand.sql
            if assertion.not_null:
                yield f"{sql} IS NULL"
            if assertion.one_of:
                allowed = ", ".join(self._constant(operand, text) for text in assertion.allowed)
                yield f"{sql} NOT IN ({allowed})"
            for sign, bound in (("<", assertion.min), (">", assertion.max)):
                if bound:
                    yield f"{sql} {sign} {self._constant(operand, bound)}"
            if (assertion.min or assertion.max) and operand.type.name in FLOATS:
                yield f"isnan({sql})"  # Both engines sort NaN last, so it would pass any `min`.
            if assertion.matches:
                pattern = dialect.literal(dialect.whole_pattern.format(assertion.matches))
                yield f"NOT {dialect.matches.format(f'CAST({sql} AS string)', pattern)}"

    def _constant(self, operand: Operand, text: str) -> str:
        """Write a value of `in`, `min` or `max` so that it compares with the operand's type."""
        kind, dialect = operand.type, self.change.dialect
        if is_nested(kind):
            raise ConfigError(f"'{operand.column.name}' is {kind}. Test it with `sql`.")
        if is_numeric(kind):
            try:
                number = Decimal(text)
            except InvalidOperation:
                number = Decimal("NaN")
            if number.is_nan():
                raise ConfigError(f"'{operand.column.name}' is {kind}, and '{text}' is no number.")
            if kind.name not in FLOATS:
                # A cast would round the bound to the column's scale.
                return f"{number:f}" if abs(number.adjusted()) < 38 else f"{float(number):e}"
        quoted = dialect.literal(text)
        plain = kind.name in ("string", "void")
        return quoted if plain else f"CAST({quoted} AS {dialect.type_sql(kind)})"

    def key_pairs(self) -> tuple[Pair, ...]:
        """The columns that identify a row: the key, or with none all that are compared."""
        return self.diff.keys or _by_name(self.diff.values)

    def identity_pairs(self, claim: Claim) -> tuple[Pair, ...]:
        """The columns that, beside the key, must be unchanged for a violation to be an old one."""
        if claim.kind == "frozen":
            return _by_name(self.diff.values)
        found = (self._pairs.get(column.name) for column in self.columns(claim))
        return tuple(filter(None, found))

    def compared(self, side: SidePlan, pair: Pair) -> tuple[str, DataType]:
        """One side's value of a column that both have, in the form in which it is hashed."""
        dialect, old = self.change.dialect, side is self.diff.base
        column = pair.base if old else pair.candidate
        sql, own = f"column_{side.position(column)}", pair.base_type if old else column.type
        if dialect.type_sql(own) != dialect.type_sql(column.type):
            sql = f"CAST({sql} AS {dialect.type_sql(own)})"  # This renames fields, by position.
        return dialect.comparable(sql, own, pair.type), pair.type

    def signature(self, claim: Claim) -> str:
        """A digest of all that decides which rows a claim finds, and how they are hashed."""
        unrelated = {"name", "then", "allow_pct"}
        by_value = claim.kind in ("unique", "referenced")
        pairs = () if by_value else (*self.key_pairs(), *self.identity_pairs(claim))
        return fingerprint(
            claim.assertion.model_dump(exclude=unrelated, exclude_defaults=True),
            [claim.child, claim.child_where, self.options.where, self.change.hasher],
            [(pair.name.lower(), str(pair.type)) for pair in pairs],
            [str(kind) for kind in self.value_types(claim)] if by_value else [],
        )[:16]


def _alias(side: SidePlan, name: str) -> str | None:
    column = side.find(name)
    return f"column_{side.position(column)}" if column else None


def _by_name(pairs: tuple[Pair, ...]) -> tuple[Pair, ...]:
    return tuple(sorted(pairs, key=lambda pair: pair.name.lower()))
