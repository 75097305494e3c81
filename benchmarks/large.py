"""Ten times the rows, under the default memory setting of 4 GB."""

from benchmarks.harness import Goal
from benchmarks.lineitem import Lineitem
from benchmarks.two_tables import time_diff


def run(bench):
    small, large = Lineitem(bench.scale), Lineitem(bench.scale * 10)
    before, after = time_diff(bench, small), time_diff(bench, large, runs=min(bench.runs, 2))
    ratio = after.seconds / before.seconds
    yield Goal(
        f"{large.size}, full diff, 4 GB setting",
        f"at most 12x the time of {small.size}",
        f"{ratio:.1f}x ({after.seconds:.1f} s, {after.gigabytes:.1f} GB)",
        ratio <= 12,
    )
