"""The statistics of numbers within one segment, such as the amounts of one region."""

import math
from collections.abc import Iterator, Sequence
from statistics import median

from sentry_dagster.loads.columns import spell_value
from sentry_dagster.loads.history import Entry, Marks, enough
from sentry_dagster.loads.limits import LEAST_HISTORY, SLIGHT, WINDOW, Point
from sentry_dagster.loads.statistic import Level, Statistic
from sentry_dagster.model.load import LoadSummary, Moments

_LARGE = math.log10(5)
_MARGIN = 3
_LEAST_ROWS = 8
_MOST_RESHAPED = 0.2
"""A change of unit leaves the spread of the sizes as it was. It may differ by this much."""


def segment_statistics(past: Sequence[Entry], load: LoadSummary) -> Iterator[Statistic]:
    """Only segments that nearly every load has are judged."""
    for by, segments in load.segments.items():
        earlier = [(entry.summary.segments.get(by, {}), entry.marks) for entry in past[-WINDOW:]]
        for value, sizes in segments.items():
            seen = [(found[value], marks) for found, marks in earlier if value in found]
            segment = f"{load.new[by].name} = {spell_value(load.new[by], value)}"
            for name, size in sizes.items() if len(seen) >= 0.8 * len(earlier) else ():
                before = [(found[name], marks) for found, marks in seen if name in found]
                if enough(before) and _has_moved(size, before) and _is_telling(size, before):
                    yield _statistic(load, name, segment, size, before)


def _is_telling(size: Moments, before: Sequence[tuple[Moments, Marks]]) -> bool:
    """Among a few rows one odd value moves the mean, unless they are the same rows every time."""
    return size.n >= _LEAST_ROWS or all(past.n == size.n for past, _ in before)


def _has_moved(size: Moments, before: Sequence[tuple[Moments, Marks]]) -> bool:
    latest = [past.mean for past, _ in before[-LEAST_HISTORY:]]
    return abs(size.mean - median(latest)) >= SLIGHT * _LARGE


def _statistic(
    load: LoadSummary,
    name: str,
    segment: str,
    size: Moments,
    before: Sequence[tuple[Moments, Marks]],
) -> Statistic:
    column, usual = load.new[name], median(past.deviation for past, _ in before)
    deviation = max(usual, size.deviation)
    return Level(
        aspect="values",
        subject=f"The typical `{column.name}` where `{segment}`",
        column=column.name,
        segment=segment,
        unit="number",
        rows=round(load.added * size.n / column.rows),
        can_hold=abs(size.deviation - usual) <= _MOST_RESHAPED + usual / math.sqrt(size.n),
        now=Point(size.mean, deviation / math.sqrt(size.n)),
        past=[Point(past.mean, deviation / math.sqrt(past.n), *marks) for past, marks in before],
        large=max(_LARGE, 2 * deviation),
        margin=_MARGIN,
    )
