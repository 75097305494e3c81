"""Building a load's summary, from what the queries returned or from two profiles."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from sentry_dagster.diff.assemble import Changes
from sentry_dagster.loads.plan import LoadPlan, kind_of
from sentry_dagster.loads.sql import LEARNED_PERIODS, TRAITS
from sentry_dagster.model.diff import ColumnDiff, Diff, RowCounts
from sentry_dagster.model.load import (
    ColumnKind,
    Columns,
    ColumnSummary,
    LoadSummary,
    Moments,
    PastLoad,
)
from sentry_dagster.model.schema import Column

Row = Mapping[str, Any]
Sections = Mapping[str, Sequence[Row]]

_MASKED_DIGITS = 1
"""A masked number's size is rounded to about 25%, so that a load of one row does not reveal it."""
_LEAST_MASKED_TIMES = 20
"""The mean of fewer masked times is not kept. Rounding it would hide a shifted clock."""


def edits_of(changes: Changes) -> dict[str, int]:
    """How many values changed in each column that had any, by lower-case name."""
    return {name.lower(): n for name, n in changes.columns.items() if n}


def sizes_of(changes: Changes) -> dict[str, int]:
    """How many rows there are in each part of the load that is sampled."""
    return {"added": changes.added, "before": changes.changed or 0, "after": changes.changed or 0}


def read_load(plan: LoadPlan, found: Sections, rows: Changes) -> LoadSummary:
    """The summary of a load, from the result of `load_queries`."""
    parts = _by_part(found)
    periods: dict[str, dict[int, int]] = defaultdict(dict)
    for row in found.get("periods", ()):
        if row["day"] is not None:
            periods[row["kind"]][row["day"]] = row["n"]
    after = _columns(plan, parts["after"])
    return replace(
        _new_rows(plan, parts["added"], rows.added, periods["added"]),
        changed=rows.changed or 0,
        removed=rows.removed,
        purged=sum(row["n"] for row in found.get("periods", ()) if row["kind"] == "purged"),
        changed_periods=periods["after"],
        removed_periods=periods["removed"],
        before=_columns(plan, parts["before"]),
        after=after,
        edits={name: n for name, n in edits_of(rows).items() if name in after},
    )


def read_periods(plan: LoadPlan, found: Sections) -> list[PastLoad]:
    """A table's periods as if each had been a load, from the result of `period_queries`."""
    days, parts = sorted((row["day"], row["n"]) for row in found["periods"]), _by_part(found)
    earlier = _new_rows(plan, {}, 0, dict(days[:-LEARNED_PERIODS]))
    return [PastLoad(earlier, "count")] + [
        PastLoad(_new_rows(plan, parts[str(day)], rows, {day: rows}), "rows")
        for day, rows in days[-LEARNED_PERIODS:]
    ]


def from_profiles(plan: LoadPlan, diff: Diff) -> LoadSummary:
    """What net counts show of a load: the NULLs and the mean of the rows that were gained."""
    rows = diff.rows or RowCounts(0, 0, 0, 0, 0, 0)
    gained = rows.candidate - rows.base
    figures = [(c, diff.columns[c.name]) for c in plan.columns if c.name in diff.columns]
    new = {c.name.lower(): _gain(plan, c, both, gained) for c, both in figures if gained > 0}
    return LoadSummary(
        added=max(gained, 0), removed=max(-gained, 0), new=new, salt=plan.options.salt, net=True
    )


def _gain(plan: LoadPlan, column: Column, figures: ColumnDiff, rows: int) -> ColumnSummary:
    nulls = min(max(figures.nulls.candidate - figures.nulls.base, 0), rows)
    size = None
    if figures.sum and nulls < rows:
        mean = (float(figures.sum.candidate or 0) - float(figures.sum.base or 0)) / (rows - nulls)
        if 0 < mean < math.inf:
            digits = _MASKED_DIGITS if plan.side.is_masked(column) else 4
            size = Moments(rows - nulls, round(math.log10(mean), digits), 0.5)
    kind: ColumnKind = "number" if figures.sum else "other"
    return ColumnSummary(column.name, kind, rows, nulls, size=size, masked=plan.hides(column))


def _by_part(found: Sections) -> dict[str, dict[str, list[Row]]]:
    parts: dict[str, dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for section, rows in found.items():
        for row in rows if section != "periods" else ():
            parts[row["part"]][section].append(row)
    return parts


def _new_rows(plan: LoadPlan, part: Sections, rows: int, periods: dict[int, int]) -> LoadSummary:
    repeats, columns = part.get("repeats", ()), _columns(plan, part)
    return LoadSummary(
        added=rows,
        event_time=plan.event_time.name if plan.event_time else None,
        added_periods=periods,
        new=columns,
        segments=_segments(plan, part.get("segments", ()), columns),
        twins=int(repeats[0]["twins"]) if repeats else 0,
        sketch=tuple(sorted(row["mark"] for row in repeats)),
        salt=plan.options.salt,
    )


def _columns(plan: LoadPlan, part: Sections) -> dict[str, ColumnSummary]:
    groups: dict[int, list[Row]] = defaultdict(list)
    values: dict[int, Counter[str]] = defaultdict(Counter)
    for row in part.get("traits", ()):
        groups[row["col"]].append(row)
    for row in part.get("values", ()):
        values[row["col"]][row["label"]] += int(row["n"])
    return {
        column.name.lower(): _column(plan, column, groups[place], values[place])
        for place, column in enumerate(plan.columns)
        if place in groups
    }


def _column(
    plan: LoadPlan, column: Column, groups: list[Row], values: Counter[str]
) -> ColumnSummary:
    kind = kind_of(column)
    present = [row for row in groups if row["traits"] >= 0]
    traits: Counter[str] = Counter()
    bins: Counter[int] = Counter()
    for row in present:
        for bit, trait in enumerate(TRAITS[kind]):
            if row["traits"] >> bit & 1:
                traits[trait] += int(row["n"])
        if row["bin"] is not None:
            bins[row["bin"]] += int(row["n"])
    sized = [row for row in present if row["total"] is not None]
    size = _moments(*(sum(float(row[name]) for row in sized) for name in ("n", "total", "squares")))
    if size and kind == "number" and plan.hides(column):
        size = replace(size, mean=round(size.mean, _MASKED_DIGITS))
    if size and kind == "time" and plan.hides(column) and size.n < _LEAST_MASKED_TIMES:
        size = None
    return ColumnSummary(
        name=column.name,
        kind=kind,
        rows=sum(int(row["n"]) for row in groups),
        nulls=sum(int(row["n"]) for row in groups if row["traits"] < 0),
        distinct=sum(row["kinds"] for row in present),
        top=max((row["top"] for row in present), default=0),
        traits=dict(traits),
        size=size,
        bins=dict(bins),
        values=dict(values),
        masked=plan.hides(column),
    )


def _segments(
    plan: LoadPlan, rows: Iterable[Row], columns: Columns
) -> dict[str, dict[str, dict[str, Moments]]]:
    """A value that under 1% of the rows have is left out, as no segment to judge."""
    segments: dict[str, dict[str, dict[str, Moments]]] = defaultdict(dict)
    for row in rows:
        column, sums = plan.columns[row["col"]], [float(figure or 0) for figure in row["sums"]]
        if row["n"] * 100 < columns[column.name.lower()].rows:
            continue
        segments[column.name.lower()][row["label"]] = {
            measure.name.lower(): size
            for i, measure in enumerate(plan.measures)
            if measure != column and (size := _moments(*sums[3 * i : 3 * i + 3]))
        }
    return dict(segments)


def _moments(n: float, total: float, squares: float) -> Moments | None:
    if not n:
        return None
    mean = total / n
    return Moments(int(n), round(mean, 4), round(math.sqrt(max(squares / n - mean**2, 0)), 3))
