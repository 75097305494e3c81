"""What writing every differing row adds to the diff of two files."""

from benchmarks.harness import CACHE, Goal, agree
from benchmarks.lineitem import Lineitem


def run(bench):
    data = Lineitem(bench.scale)
    sides, work = (data.base(), data.edited()), f"{data.size}, 1% changed, two tables"
    plain, exporting = bench.race(
        (f"sentry-dagster without --rows, {data.size}", "diff", *sides),
        (f"sentry-dagster with --rows, {data.size}", "diff", *sides, CACHE / "rows.parquet"),
    )
    agree("sentry-dagster", exporting.answer["counts"], data.edits())
    added = exporting.seconds / plain.seconds - 1
    yield Goal(work, "--rows adds at most 30%", f"{added:+.0%}", added <= 0.3)
