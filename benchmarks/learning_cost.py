"""`check` after an append, with its load judged and with `learn: false`."""

from benchmarks.harness import Goal, agree
from benchmarks.lineitem import APPENDED, Lineitem


def run(bench):
    data = Lineitem(bench.scale)
    judged, plain = bench.race(
        (f"`check` after an append, {data.size}, judging the load", "check", data.appended()),
        (f"`check` after an append, {data.size}, `learn: false`", "check", data.appended(), "off"),
    )
    for timing in (judged, plain):
        agree("check", timing.answer[1], APPENDED)
    ratio = judged.seconds / plain.seconds
    yield Goal(
        f"Judging a load of {APPENDED:,} rows against 56 periods",
        "at most 1.3x the time with `learn: false`",
        f"{ratio:.2f}x ({judged.seconds:.2f} s)",
        ratio <= 1.3,
    )
