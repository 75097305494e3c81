"""Many tables, much lineage and a long ledger."""

from benchmarks.harness import Goal, agree


def tenfold(work, small, large):
    ratio = large.seconds / small.seconds
    return Goal(work, "at most 12x", f"{ratio:.1f}x", ratio <= 12)


def run(bench):
    empty, few, many = bench.race(
        ("Load, 1,000 tables of empty checks", "load", "empty", 1000),
        *((f"Load, {n:,} protected tables", "load", "protected", n) for n in (100, 1000)),
    )
    agree("The protected location", many.answer, empty.answer)
    ratio = many.seconds / empty.seconds
    yield Goal(
        "Loading 1,000 protected tables",
        "at most 1.5x as many empty checks",
        f"{ratio:.2f}x",
        ratio <= 1.5,
    )
    yield tenfold("Loading ten times the tables", few, many)

    few, many = bench.race(*((f"Impact, {n:,} edges", "lineage", n) for n in (5_000, 50_000)))
    agree("The walk", many.answer, 50_000)
    yield tenfold("`impact` over ten times the edges", few, many)

    few, many = (
        bench.time(f"Ledger, {n:,} assessments", "ledger", n, runs=1) for n in (1_000, 10_000)
    )
    agree("The check", many.answer, ["pass", "accepted", 50])
    yield tenfold("`check`, `status` and `history` on ten times the ledger rows", few, many)
