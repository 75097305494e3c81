"""`check` with 20 assertions after the same load, on a table and on one ten times its size."""

from benchmarks.harness import Goal, agree
from benchmarks.lineitem import APPENDED, Lineitem


def run(bench):
    small, large = sizes = Lineitem(bench.scale), Lineitem(bench.scale * 10)
    before, after = timings = bench.race(
        *(
            (f"`check` with 20 assertions, {data.size}", "assertions", data.appended(), data.scale)
            for data in sizes
        )
    )
    for timing in timings:
        agree("check", timing.answer, [APPENDED, 20])
    ratio = after.seconds / before.seconds
    yield Goal(
        f"`check` with 20 assertions after appending {APPENDED:,} new keys",
        f"at {large.size} at most 2x the time at {small.size}",
        f"{ratio:.2f}x ({after.seconds:.2f} s)",
        ratio <= 2,
    )
