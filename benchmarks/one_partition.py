"""Two versions that share all their files but one partition's."""

from benchmarks.harness import Goal, agree
from benchmarks.lineitem import Lineitem

WAYS = {
    "accepted": "base accepted earlier",
    "cold": "base never seen before",
}


def run(bench):
    table = Lineitem(bench.scale).partitioned()
    ways = {"full": "every file read", **WAYS}.items()
    full, *quicker = bench.race(
        *((f"One partition rewritten, {words}", "versions", table, way) for way, words in ways)
    )
    agree("The full diff's new duplicates", full.answer["keys"]["duplicate"]["new"], 5)
    for quick, words in zip(quicker, WAYS.values(), strict=True):
        agree(f"The diff {words}", quick.answer, full.answer)
        lead = full.seconds / quick.seconds
        yield Goal(
            f"One of 84 partitions rewritten, {words}",
            "at least 8x the full diff, same answer",
            f"{lead:.1f}x ({quick.seconds:.2f} s)",
            lead >= 8,
        )
