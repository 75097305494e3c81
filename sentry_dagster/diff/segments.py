"""Where a change is concentrated.

An engine counts the affected rows by value (a row goes by its base value, unless it was added),
then counts the same values in the base. This module says what to count, and what to report.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from sentry_dagster.diff.plan import DiffPlan, Pair
from sentry_dagster.diff.text import to_text
from sentry_dagster.model.diff import Segment
from sentry_dagster.model.schema import INTEGERS

MOST_VALUES = 1000
"""A column with more distinct values than this names rows, not groups of them."""

_GROUPING_TYPES = ("string", "boolean", "date", *INTEGERS)
_MOST_COLUMNS = 50
_NAMED_SHARE, _FOUND_SHARE = 0.2, 0.8
_FEWEST_ROWS = 3
_LEAST_EXCESS = 0.15
_LEAST_EVIDENCE = math.log(500)


@dataclass(frozen=True)
class Concentration:
    """A value's count among the affected rows and in the base, and its column's distinct values."""

    column: str
    value: object
    affected: int
    in_base: int
    distinct: int = 0


def segment_columns(plan: DiffPlan) -> tuple[Pair, ...]:
    """The columns to count by: those named, or else any that could hold groups."""
    if not plan.options.max_samples:
        return ()
    pairs = plan.segment_by
    if not plan.options.segment_by:
        either = (*(plan.keys if len(plan.keys) > 1 else ()), *plan.values)
        pairs = tuple(pair for pair in either if pair.type.name in _GROUPING_TYPES)[:_MOST_COLUMNS]
    return tuple(pair for pair in pairs if not plan.candidate.is_masked(pair.candidate))


def may_have_segments(plan: DiffPlan, added: int, altered: int, base_rows: int) -> bool:
    """False when so many of the base's rows were changed or removed that no value could."""
    if not (base_rows and segment_columns(plan)):
        return False
    return max(1 - altered / base_rows, added / (added + altered)) >= _LEAST_EXCESS


def least_affected(plan: DiffPlan, affected: int) -> int:
    """How many of the affected rows a value must hold to be worth counting in the base."""
    if plan.options.segment_by:
        return math.ceil(affected * _NAMED_SHARE)
    return max(math.ceil(affected * _FOUND_SHARE), _FEWEST_ROWS)


def choose_segments(
    plan: DiffPlan, counted: Iterable[Concentration], affected: int, base_rows: int
) -> tuple[Segment, ...]:
    """The values that stand out: all those of named columns, or else the one that explains most."""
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


def _divergence(share: float, base_share: float) -> float:
    """How surprising each row is, on average, if rows were affected whatever their value."""
    sides = ((share, base_share), (1 - share, 1 - base_share))
    return sum(seen * math.log(seen / expected) for seen, expected in sides if seen)
