"""Small losses that add up. Each load passes, but together they have worn the table down."""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate

from sentry_dagster.loads.gross import LEAST_ROWS, blanked
from sentry_dagster.loads.history import Entry, enough
from sentry_dagster.loads.limits import LEAST_HISTORY, Caution
from sentry_dagster.loads.statistic import spell
from sentry_dagster.model.diff import Diff
from sentry_dagster.model.load import Band, LoadFinding, LoadSummary
from sentry_dagster.model.text import count

_MOST_ROWS = 0.1
_MOST_VALUES = 0.12


def erosion(
    history: Sequence[Entry], load: LoadSummary, diff: Diff, caution: Caution
) -> Iterator[LoadFinding]:
    """The sums start again after each loss that someone accepted."""
    if diff.rows is None:
        return
    past = [entry.load for entry in history if entry.load.source in ("check", "version")]
    accepted = [
        i for i, p in enumerate(past) if (p.approved or p.oddities) and _lost_any(p.summary)
    ]
    loads = [*(p.summary for p in past[max(accepted, default=-1) + 1 :]), load]
    # Rows that come do not make up for rows that go, if the table never used to lose any.
    first = loads[:LEAST_HISTORY]
    grew = enough(loads[1:]) and not any(map(_rows_lost, first))
    rows = list(map(_rows_lost if grew else _rows_lost_net, loads))
    yield from _worn(None, rows, diff.rows.candidate, _MOST_ROWS, caution)
    for name, figures in diff.columns.items():
        lost = _values_lost(name.lower())
        if lost(load) > 0:
            left = diff.rows.candidate - figures.nulls.candidate
            if figures.nulls.candidate <= figures.nulls.base:  # Empty text still counts as a value.
                left -= sum(blanked(summary, name.lower()) for summary in loads)
            yield from _worn(name, list(map(lost, loads)), max(left, 0), _MOST_VALUES, caution)


def _lost_any(load: LoadSummary) -> bool:
    return _rows_lost(load) > 0 or any(blanked(load, name) > 0 for name in load.after)


def _rows_lost_net(load: LoadSummary) -> int:
    """A purge neither counts as a loss nor hides one."""
    return load.removed - load.purged - load.added


def _rows_lost(load: LoadSummary) -> int:
    """Rows that were removed, less those that were replaced within their period."""
    if not load.removed_periods:
        return max(_rows_lost_net(load), 0)
    periods = load.removed_periods.items()
    return (
        load.removed - load.purged - sum(min(n, load.added_periods.get(d, 0)) for d, n in periods)
    )


def _values_lost(name: str) -> Callable[[LoadSummary], int]:
    def lost(load: LoadSummary) -> int:
        new = load.new.get(name)
        gained = round(load.added * new.present / new.rows) if new else 0
        return blanked(load, name) - gained

    return lost


def _worn(
    column: str | None, losses: list[int], left: int, most: float, caution: Caution
) -> Iterator[LoadFinding]:
    """The loss since the table's peak, if it is large and larger than any it came back from."""
    depths = list(accumulate(losses, lambda depth, loss: max(depth + loss, 0), initial=0))
    peak = max(i for i, depth in enumerate(depths) if not depth)
    lost, steps = depths[-1], sum(loss > 0 for loss in losses[peak:])
    if losses[-1] <= 0 or steps < 2 or lost < max(2 * LEAST_ROWS, 2 * max(depths[: peak + 1])):
        return
    share = lost / (left + lost)
    if severity := caution.severity(lambda at: share >= most * at.size):
        what, seen = f"values of `{column}`" if column else "rows", spell(share, "share")
        history = tuple(round(depth / (left + lost), 4) for depth in depths[1:-1])
        band = Band(f"The share of {what} lost", "share", share, None, most * caution.size, history)
        expected = f"under {spell(most * caution.size, 'share')}"
        said = f"{lost:,} {what} ({seen}) have been lost over {count(steps, 'load')}."
        yield LoadFinding("erosion", column, None, severity, seen, expected, said, band=band)
