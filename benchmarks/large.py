"""Ten times the rows, under the default memory setting of 4 GB."""

from benchmarks.harness import Goal, agree
from benchmarks.lineitem import Lineitem


def run(bench):
    small, large = sizes = Lineitem(bench.scale), Lineitem(bench.scale * 10)
    before, after = timings = bench.race(
        *((f"sentry-dagster, {d.size}, for scaling", "diff", d.base(), d.edited()) for d in sizes)
    )
    for data, timing in zip(sizes, timings, strict=True):
        agree("sentry-dagster", timing.answer["counts"], data.edits())
    ratio = after.seconds / before.seconds
    yield Goal(
        f"{large.size}, full diff, 4 GB setting",
        f"at most 12x the time of {small.size}",
        f"{ratio:.1f}x ({after.seconds:.1f} s, {after.gigabytes:.1f} GB)",
        ratio <= 12,
    )
