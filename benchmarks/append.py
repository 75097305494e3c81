"""`check` after the same load, on a table and on one ten times its size."""

from benchmarks.harness import Goal, agree
from benchmarks.lineitem import APPENDED, Lineitem


def run(bench):
    small, large = Lineitem(bench.scale), Lineitem(bench.scale * 10)
    seconds = []
    for data in (small, large):
        timing = bench.time(f"`check` after an append, {data.size}", "check", data.appended())
        agree("check", timing.answer[1], APPENDED)
        seconds.append(timing.seconds)
    ratio = seconds[1] / seconds[0]
    yield Goal(
        f"`check` after appending {APPENDED:,} new keys",
        f"at {large.size} at most 2x the time at {small.size}",
        f"{ratio:.2f}x ({seconds[1]:.2f} s)",
        ratio <= 2,
    )
