"""Learns from the times of a table's past writes when its next load is overdue.

Two schedules are tried: the same times every week, which covers nights and weekends, and a fixed
interval, which covers monthly loads. A schedule is used only if it explains the table's own past.
Times are seconds since 1970, in ascending order. Nothing here does I/O.
"""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import pairwise
from statistics import median, median_high

MINUTE, HOUR, DAY, WEEK = 60, 3600, 86400, 7 * 86400

_WEEKS = 8
_MOST_TIMES = 3000
_RESOLUTION = 10 * MINUTE
_SHORTEST_HISTORY = 12.5 * DAY
"""Long enough to have seen every day of the week twice."""
_FEWEST_LOADS = 8
_FEWEST_IRREGULAR_LOADS = 20
_BURSTS = (0, HOUR, 3 * HOUR)
"""Writes that follow each other this closely may be one load. The finest that fits is used."""
_GRACE_IN_PERIODS = 0.4
_SHORTEST_GRACE = 20 * MINUTE


def remembered(times: Iterable[float]) -> list[float]:
    """Return the times worth keeping: eight weeks' worth, and at most one in ten minutes.

    A table that is seldom written keeps older ones too.
    """
    kept: list[float] = []
    for at in sorted(times):
        if not kept or at - kept[-1] >= _RESOLUTION:
            kept.append(at)
    recent = sum(at >= kept[-1] - _WEEKS * WEEK - DAY for at in kept)
    return kept[-min(max(recent, _FEWEST_IRREGULAR_LOADS), _MOST_TIMES) :]


def expected_by(times: Sequence[float], last_write: float) -> float | None:
    """Return when the load after `last_write` is overdue, or None with too little history.

    A table that keeps to no schedule is overdue after three times its longest pause.
    """
    if len(times) < _FEWEST_LOADS or times[-1] - times[0] < _SHORTEST_HISTORY:
        return None
    for burst in _BURSTS:
        loads = [times[0], *(at for before, at in pairwise(times) if at - before > burst)]
        if len(loads) >= _FEWEST_LOADS:
            due = _by_week(loads, last_write) or _by_interval(loads, last_write)
            if due:
                return due
    if len(times) < _FEWEST_IRREGULAR_LOADS:
        return None
    return last_write + 3 * max(_gaps(times))


def _by_week(loads: Sequence[float], last_write: float) -> float | None:
    """Expect the next load when it came in other weeks, if that fits the history."""
    period = median(_gaps(loads))
    predictions = [(_next_in_other_weeks(loads, at, period), came) for at, came in pairwise(loads)]
    delays = [came - predicted for predicted, came in predictions if predicted]
    # A missed load in one week of two does not make a schedule irregular.
    missed = min(len(delays) // 10, round((loads[-1] - loads[0]) / WEEK) // 2)
    grace = _grace(delays, period, missed) if len(delays) >= 0.8 * len(predictions) else None
    start = max((at for at in loads if at <= last_write), default=last_write)
    expected = _next_in_other_weeks(loads, start, period)
    if not (grace and expected):
        return None
    # When the clocks change, a night or a weekend begins or ends an hour away from its usual time.
    pause = 2 * max(period, HOUR)
    later = _next_in_other_weeks(loads, start + HOUR, period)
    if later and later - start > pause + HOUR:
        expected = max(expected, later)
    if expected - start > pause:
        grace = max(grace, HOUR + _SHORTEST_GRACE)
    return max(expected, last_write) + grace


def _by_interval(loads: Sequence[float], last_write: float) -> float | None:
    """Expect the next load after the usual gap, if every gap so far was about that long."""
    period = median(gaps := _gaps(loads))
    grace = _grace([gap - period for gap in gaps], period, missed=0)
    return grace and last_write + period + grace


def _next_in_other_weeks(loads: Sequence[float], at: float, period: float) -> float | None:
    """Predict the load that follows one at `at`, from the load nearest to it in each other week."""
    found = []
    for shift in (weeks * WEEK for weeks in range(-_WEEKS, _WEEKS + 1) if weeks):
        if loads[0] - period / 2 <= (same := at - shift) < loads[-1]:
            index = bisect_left(loads, same)
            if index and same - loads[index - 1] < loads[index] - same:
                index -= 1
            if index + 1 < len(loads):
                found.append(loads[index + 1] + shift)
    return median_high(found) if found else None


def _grace(delays: Sequence[float], period: float, missed: int) -> float | None:
    """Return how long to wait after a predicted load, or None if the predictions were poor.

    `delays` are how much later than predicted the past loads came. The `missed` longest of them
    are taken for faults, and are not allowed for.
    """
    usual = max(_GRACE_IN_PERIODS * period, _SHORTEST_GRACE)
    longest = sorted(delays)[-1 - missed]
    close = sum(abs(delay) <= usual / 2 for delay in delays)
    return max(usual, 2 * longest) if longest <= usual and close >= 0.75 * len(delays) else None


def _gaps(times: Sequence[float]) -> list[float]:
    return [after - before for before, after in pairwise(times)]
