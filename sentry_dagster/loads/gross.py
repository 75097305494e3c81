"""Faults that are plain without any history: the table itself is what they are measured against."""

import math
from collections.abc import Iterator

from sentry_dagster.loads.plan import is_audit, is_calendar, is_identifier
from sentry_dagster.loads.statistic import spell
from sentry_dagster.model.diff import ColumnDiff, Diff
from sentry_dagster.model.load import Aspect, ColumnSummary, LoadFinding, LoadSummary, Moments
from sentry_dagster.model.text import count

LEAST_ROWS = 10
_LEAST_TABLE = 50
_MOST_BLANKED = 0.15
_MOST_RESCALED = math.log10(8)
_MOST_MEAN = 30
_ALIKE = 2.5


def blanked(load: LoadSummary, name: str) -> int:
    """How many more values of a column are NULL or empty in the changed rows than were before."""
    before, after = load.before.get(name), load.after.get(name)
    if not (before and after):
        return 0
    was, now = (side.nulls + side.traits.get("empty", 0) for side in (before, after))
    return round((now / after.rows - was / before.rows) * load.changed)


def rescaling(load: LoadSummary, name: str) -> Moments | None:
    """The logarithm of the factor by which a column's changed numbers grew, on average."""
    before, after = load.before.get(name), load.after[name]
    if not (before and before.size and after.size and after.kind == before.kind == "number"):
        return None
    edits = load.edits[name] * after.rows / load.changed
    # Where NULLs and zeros came or went, the two means are not of the same rows.
    if edits < LEAST_ROWS or abs(after.size.n - before.size.n) > edits / 10:
        return None
    shift = (after.size.mean - before.size.mean) * max(after.size.n / edits, 1)
    if after.masked and abs(after.size.mean - before.size.mean) < 0.25:
        return None  # The rounding of a masked column's size could explain it.
    return Moments(round(edits), shift, before.size.deviation)


def gross_update(load: LoadSummary, name: str, diff: Diff) -> Iterator[LoadFinding]:
    """An update that blanks a column, moves it to another scale, or sets it all to one value."""
    before, after = load.before.get(name), load.after[name]
    figures = diff.columns.get(after.name)
    if not (before and figures and diff.rows):
        return
    had, lost = diff.rows.base - figures.nulls.base, blanked(load, name)
    if lost >= max(LEAST_ROWS, _MOST_BLANKED * had):
        seen = spell(min(lost / max(had, 1), 1), "share")
        said = f"The load blanked {count(lost, 'value')} of `{after.name}`, {seen} of all it had."
        yield _finding("nulls", after, seen, f"under {_MOST_BLANKED:.0%}", said, lost)
    if _is_restamped(after):
        return
    edits = load.edits[name]
    if (scale := rescaling(load, name)) and abs(scale.mean) >= _MOST_RESCALED:
        factor = spell(10 ** min(abs(scale.mean), 300), "number")
        seen = f"{'multiplied' if scale.mean > 0 else 'divided'} by about {factor}"
        said = f"{count(edits, 'value')} of `{after.name}` were {seen}."
        yield _finding("values", after, seen, "the same scale", said, edits)
    flattened = after.distinct == 1 and before.distinct >= LEAST_ROWS and after.kind != "time"
    if flattened and edits >= max(_LEAST_TABLE, diff.rows.base / 2):
        said = f"{count(edits, 'row')} with different values of `{after.name}` now all have one."
        yield _finding("values", after, "1 value", f"{before.distinct:,} values", said, edits)


def is_like(earlier: LoadSummary, load: LoadSummary, name: str) -> bool:
    """Whether an earlier load updated a column in the same way as this one."""
    if earlier.edits.get(name, 0) * _ALIKE < load.edits[name]:
        return False
    if blanked(load, name) >= LEAST_ROWS:
        return blanked(earlier, name) * _ALIKE >= blanked(load, name)
    if load.after[name].distinct == 1:
        return earlier.after[name].distinct == 1
    then, now = rescaling(earlier, name), rescaling(load, name)
    return bool(then and now and abs(then.mean - now.mean) <= math.log10(_ALIKE))


def _is_restamped(column: ColumnSummary) -> bool:
    """Whether the new values are ids, parts of a date, or the stamp of a run. The name is not
    enough, as `processed_amount` is money.
    """
    if column.traits.get("fractional"):
        return False
    stamp = is_audit(column.name) and (column.kind != "number" or column.distinct <= 2)
    calendar = is_calendar(column.name) and column.distinct <= 366
    return stamp or calendar or is_identifier(column.name)


def gross_append(load: LoadSummary, name: str, diff: Diff) -> Iterator[LoadFinding]:
    """New rows that lack a column which all the others have, or that have it on another scale."""
    new = load.new[name]
    figures, rows = diff.columns.get(new.name), diff.rows.base if diff.rows else 0
    if not figures or rows < _LEAST_TABLE or new.rows < 2 * LEAST_ROWS:
        return
    if not new.present and figures.nulls.base <= rows / 100:
        usual = spell(figures.nulls.base / rows, "share")
        said = (
            f"The share of NULLs in `{new.name}` is 100%. In the rest of the table it is {usual}."
        )
        yield _finding("nulls", new, "100%", usual, said, load.added)
    measure = not (is_identifier(new.name) or new.traits.get("negative") or load.removed)
    if measure and new.size and (mean := _mean(figures, rows)):
        # A geometric mean is never above the mean, so only a rise is sure to be one of scale.
        typical = 10 ** min(new.size.mean, 300)
        if typical * new.size.n / new.present > _MOST_MEAN * mean and new.size.n >= 2 * LEAST_ROWS:
            seen, usual = spell(typical, "number"), spell(mean, "number")
            said = f"The typical `{new.name}` is {seen}. The rest of the table's mean is {usual}."
            yield _finding("values", new, seen, usual, said, load.added)


def gross_net(diff: Diff, names: set[str]) -> Iterator[LoadFinding]:
    """The same as far as two profiles show it, for the columns with these lower-case names."""
    rows = diff.rows
    if rows is None or min(rows.base, rows.candidate) < _LEAST_TABLE:
        return
    for name, figures in diff.columns.items():
        column = ColumnSummary(name, "other", rows.candidate)
        had, has = rows.base - figures.nulls.base, rows.candidate - figures.nulls.candidate
        if name.lower() not in names or had < _LEAST_TABLE:
            continue
        if has / rows.candidate <= had / rows.base / 2 and has < had:
            usual = spell(figures.nulls.base / rows.base, "share")
            seen = spell(figures.nulls.candidate / rows.candidate, "share")
            said = f"The share of NULLs in all of `{name}` is {seen}. It was {usual}."
            yield _finding("nulls", column, seen, usual, said, 0)
        was, now = _mean(figures, rows.base), _mean(figures, rows.candidate, "candidate")
        if was and now and not is_identifier(name) and max(was / now, now / was) > _MOST_MEAN:
            seen, usual = spell(now, "number"), spell(was, "number")
            said = f"The mean of all of `{name}` is {seen}. It was {usual}."
            yield _finding("values", column, seen, usual, said, 0)


def _mean(figures: ColumnDiff, rows: int, side: str = "base") -> float | None:
    """The mean of a column on one side, if it is positive."""
    present = rows - getattr(figures.nulls, side)
    total = float(getattr(figures.sum, side) or 0) if figures.sum else 0
    return total / present if present and 0 < total < math.inf else None


def _finding(
    aspect: Aspect, column: ColumnSummary, seen: str, expected: str, description: str, rows: int
) -> LoadFinding:
    return LoadFinding(aspect, column.name, None, "extreme", seen, expected, description, rows)
