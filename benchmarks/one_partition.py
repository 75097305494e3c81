"""Two versions that share all their files but one partition's."""

from benchmarks.harness import Goal, agree
from benchmarks.lineitem import Lineitem

WAYS = {
    "stored": "with the stored profile, as in `check`",
    "cold": "with nothing stored, as in `diff`",
}


def run(bench):
    table = Lineitem(bench.scale).partitioned()
    full = bench.time("One partition rewritten, every file read", "versions", table, "full")
    agree("The full diff's new duplicates", full.answer["keys"]["duplicate"]["new"], 5)
    for way, words in WAYS.items():
        quick = bench.time(f"One partition rewritten, {words}", "versions", table, way)
        agree(f"The diff {words}", quick.answer, full.answer)
        lead = full.seconds / quick.seconds
        yield Goal(
            f"One of 84 partitions rewritten, {words}",
            "at least 8x the full diff, same answer",
            f"{lead:.1f}x ({quick.seconds:.2f} s)",
            lead >= 8,
        )
