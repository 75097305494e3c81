"""`check` after a full refresh, in which no file is shared with the accepted version."""

from benchmarks.harness import Goal, agree
from benchmarks.lineitem import Lineitem


def run(bench):
    data = Lineitem(bench.scale)
    work, table = f"`check` after an overwrite, {data.size}, 1% changed", data.overwritten()
    floor, ours = bench.race(
        (f"Floor: read and hash both versions, {data.size}", "floor_of_versions", table),
        (work, "check", table),
    )
    agree("check", ours.answer[1], data.edits()[0])
    ratio = ours.seconds / floor.seconds
    yield Goal(work, "at most 2x the floor", f"{ratio:.1f}x ({ours.seconds:.2f} s)", ratio <= 2)
