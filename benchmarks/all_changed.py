"""The worst case for hashing: no row can be skipped."""

from benchmarks.harness import Goal, agree
from benchmarks.lineitem import Lineitem


def run(bench):
    data = Lineitem(bench.scale)
    sides = data.base(), data.all_changed()
    repeating = data.base(), data.all_changed_with_repeats()
    join, ours, repeats = bench.race(
        (f"One wide full join, {data.size}, all changed", "wide_join", *sides),
        (f"sentry-dagster, {data.size}, all changed", "diff", *sides),
        (f"sentry-dagster, {data.size}, all changed, 1% of keys repeated", "diff", *repeating),
    )
    agree("sentry-dagster", ours.answer["counts"], join.answer)
    ratio = ours.seconds / join.seconds
    measured = f"{ratio:.2f}x ({ours.seconds:.2f} s)"
    yield Goal("Every row changed", "at most 1.5x one wide full join", measured, ratio <= 1.5)
    agree("sentry-dagster", repeats.answer["counts"], [data.edits()[2], *join.answer[1:]])
    ratio = repeats.seconds / ours.seconds
    measured = f"{ratio:.2f}x ({repeats.seconds:.2f} s)"
    yield Goal("The same, and keys repeat", "at most 2x the case above", measured, ratio <= 2)
