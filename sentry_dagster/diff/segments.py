"""Finds segments: column values, like `country = 'DE'`, in which a change is concentrated.

An engine counts the affected rows by value, using a row's value in the base unless the row was
added. It then counts the same values in the whole base. This module decides what to count, and
which values are common enough among the affected rows to report.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from sentry_dagster.diff.plan import DiffPlan, Pair
from sentry_dagster.diff.text import to_text
from sentry_dagster.model.diff import Segment, Spread
from sentry_dagster.model.schema import INTEGERS

MOST_VALUES = 1000
"""A column with more distinct values than this is taken for an identifier, not a category."""

_GROUPING_TYPES = ("string", "boolean", "date", *INTEGERS)
_MOST_COLUMNS = 50
_NAMED_SHARE, _FOUND_SHARE = 0.2, 0.8
"""The share of the affected rows that a segment needs: in a column named in `segment_by`, and in a
column that was chosen automatically.
"""
_FEWEST_ROWS = 3
_HANDFUL = 20
"""Up to this many affected rows show no spread and, in a sample, no concentration."""
_LEAST_EXCESS = 0.15
"""How far a value's share of the affected rows must exceed its share of the base."""
_LEAST_EVIDENCE = math.log(500)
"""The log of the odds, 500 to 1, by which a concentration must be likelier than chance."""


@dataclass(frozen=True)
class Concentration:
    """A value's count among the affected rows and in the base, and its column's distinct values."""

    column: str
    value: object
    affected: int
    in_base: int
    distinct: int = 0


def segment_columns(plan: DiffPlan) -> tuple[Pair, ...]:
    """Return the columns to look for segments in.

    They are those in `segment_by`, or else any whose type suits a category. Masked columns are left
    out, and so is every column when samples are off, because a segment shows a value.
    """
    if not plan.options.max_samples:
        return ()
    pairs = plan.segment_by
    if not plan.options.segment_by:
        either = (*(plan.keys if len(plan.keys) > 1 else ()), *plan.values)
        pairs = tuple(pair for pair in either if pair.type.name in _GROUPING_TYPES)[:_MOST_COLUMNS]
    return tuple(pair for pair in pairs if not plan.candidate.is_masked(pair.candidate))


def may_have_segments(plan: DiffPlan, added: int, altered: int, base_rows: int) -> bool:
    """Say whether looking for segments is worthwhile.

    If nearly all of the base was changed or removed (`altered`), the affected rows look like the
    base, and no value can be much more common among them.
    """
    if not (base_rows and segment_columns(plan)):
        return False
    return max(1 - altered / base_rows, added / (added + altered)) >= _LEAST_EXCESS


def least_affected(plan: DiffPlan, affected: int) -> int:
    """Return how many affected rows must have a value before it is worth counting in the base."""
    if plan.options.segment_by:
        return math.ceil(affected * _NAMED_SHARE)
    return max(math.ceil(affected * _FOUND_SHARE), _FEWEST_ROWS)


def choose_segments(
    plan: DiffPlan, counted: Iterable[Concentration], affected: int, base_rows: int
) -> tuple[Segment, ...]:
    """Pick the values that are much more common among the affected rows than in the base.

    With `segment_by` all of them are returned. Otherwise only the one with the most affected rows
    is.
    """
    ranked = []
    for item in counted if base_rows else ():
        share, base_share = item.affected / affected, item.in_base / base_rows
        if item.affected < least_affected(plan, affected) or share - base_share < _LEAST_EXCESS:
            continue
        evidence = affected * _divergence(share, (item.in_base + 0.5) / (base_rows + 1))
        groups = item.distinct <= min(MOST_VALUES, base_rows / 2)
        if plan.options.segment_by or (groups and evidence >= _LEAST_EVIDENCE):
            percents = round(share * 100, 4), round(base_share * 100, 4)
            segment = Segment(item.column, to_text(item.value), item.affected, *percents)
            ranked.append((evidence, segment))
    ranked.sort(key=lambda found: (-found[1].affected, -found[0], found[1].column, str(found[1])))
    return tuple(segment for _, segment in ranked[: None if plan.options.segment_by else 1])


def beyond_chance(plan: DiffPlan, found: Iterable[Segment], affected: int) -> tuple[Segment, ...]:
    """Drop the segments of a sample that may be due to which rows it happened to have."""

    def evident(segment: Segment) -> bool:
        usual = min(max((segment.table_share_pct or 0) / 100, 1e-6), 1 - 1e-6)
        evidence = affected * _divergence(segment.affected / affected, usual)
        return affected > _HANDFUL and evidence >= _LEAST_EVIDENCE

    return tuple(filter(evident, found) if plan.sample_pct else found)


def spread(plan: DiffPlan, affected: int) -> Spread | None:
    """Describe a change in which no segment was found, if enough was searched to say anything."""
    columns = tuple(pair.name for pair in segment_columns(plan))
    even = bool(plan.options.segment_by)
    return Spread(columns, even) if columns and affected > _HANDFUL else None


def _divergence(share: float, base_share: float) -> float:
    """Measure how far a value's share of the affected rows is from its share of the base.

    This is the Kullback-Leibler divergence between the two.
    """
    sides = ((share, base_share), (1 - share, 1 - base_share))
    return sum(seen * math.log(seen / expected) for seen, expected in sides if seen)
