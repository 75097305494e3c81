"""Writes the SQL condition that selects a slice's rows."""

from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime, time, timedelta

from sqlglot import exp

from sentry_dagster.errors import RefusedError
from sentry_dagster.model.schema import INTEGERS, PLAIN_COLLATION, Column
from sentry_dagster.model.slice import Partitions


def slice_condition(partitions: Sequence[tuple[Partitions, Column]]) -> exp.Expr:
    """Return a condition that is never NULL, so that its negation selects all the other rows.

    Raises `RefusedError` if a column's type leaves it uncertain which rows a reader would take.
    """
    return exp.and_(*(_condition(wanted, column) for wanted, column in partitions))


def _condition(wanted: Partitions, column: Column) -> exp.Expr:
    name = exp.column(column.name, quoted=True)
    # Either would be read as something else when the condition is parsed or sent.
    if "`" in column.name or any("${" in value for value in wanted.values):
        raise RefusedError(f"{wanted} cannot be written as a condition")
    if wanted.windows:
        inside = exp.or_(*(_window(name, column, *window) for window in wanted.windows))
    else:
        inside = name.isin(*(_literal(column, value) for value in wanted.values))
    return exp.and_(name.is_(exp.null()).not_(), inside)


def _window(name: exp.Column, column: Column, start: datetime, end: datetime) -> exp.Expr:
    """Match every row that a reader of this window may take, under any usual reading of it.

    Dates are matched by whole days. A time without a zone may be local or UTC, so both count. Text
    that is not a date belongs to every window.
    """

    def between(value: exp.Expr, low: date, high: date, kind: exp.DType) -> exp.Expr:
        first, last = (exp.cast(exp.Literal.string(str(at)), kind) for at in (low, high))
        return exp.and_(value >= first, value < last)

    kind, in_utc = column.type.name, (start.astimezone(UTC), end.astimezone(UTC))
    if kind == "timestamp":
        return between(name, *in_utc, exp.DType.TIMESTAMPTZ)
    if kind == "timestamp_ntz":
        ends = [at.replace(tzinfo=None) for at in (start, end, *in_utc)]
        return between(name, min(ends), max(ends), exp.DType.TIMESTAMPNTZ)
    days = start.date(), end.date() + timedelta(days=end.time() != time())
    if kind == "date":
        return between(name, *days, exp.DType.DATE)
    if kind == "string":
        day = exp.TryCast(this=name.copy(), to=exp.DataType.build(exp.DType.DATE))
        return exp.or_(day.is_(exp.null()), between(day, *days, exp.DType.DATE))
    raise RefusedError(f"{column.name} is {column.type}, so a time window cannot be placed in it")


def _literal(column: Column, value: str) -> exp.Expr:
    kind = column.type.name
    if kind == "string" and column.type.collation in (None, PLAIN_COLLATION):
        return exp.Literal.string(value)
    if kind not in _PARSERS:
        raise RefusedError(
            f"{column.name} is not plain text, a whole number, a date or a boolean, so it is not "
            f"certain which rows are {value}"
        )
    try:
        return exp.convert(_PARSERS[kind](value))
    except (ValueError, KeyError):
        raise RefusedError(f"'{value}' is not a value of {column.name}, which is {kind}") from None


_PARSERS: dict[str, Callable[[str], object]] = {
    **dict.fromkeys(INTEGERS, int),
    "date": date.fromisoformat,
    "boolean": lambda text: {"true": True, "false": False}[text.lower()],
}
