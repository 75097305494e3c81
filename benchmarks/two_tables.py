"""Two tables with 1% of their rows changed, beside the floor and the other tools."""

from benchmarks.harness import Goal, agree, environment
from benchmarks.lineitem import Lineitem

PEERS = {
    "SQLMesh 0.236": ("peer_sqlmesh", "sqlmesh==0.236.*", "duckdb==1.5.*"),
    "diffly 1.6": ("peer_diffly", "diffly==1.6.*"),
    "reladiff 0.6": ("peer_reladiff", "reladiff[duckdb]==0.6.*", "pytz"),
    "datacompy 1.1": ("peer_datacompy", "datacompy==1.1.*"),
}


def run(bench):
    data = Lineitem(bench.scale)
    sides, work = (data.base(), data.edited()), f"{data.size}, 1% changed, two tables"
    floor, ours = bench.race(
        (f"Floor: read and hash both sides, {data.size}", "floor", *sides),
        (f"sentry-dagster, {data.size}", "diff", *sides),
    )
    agree("sentry-dagster", ours.answer["counts"], data.edits())
    ratio = ours.seconds / floor.seconds
    yield Goal(work, "none", f"{ratio:.1f}x the floor ({ours.seconds:.2f} s)", None)
    yield Goal(work, "at most 1 GB", f"{ours.gigabytes:.2f} GB", ours.gigabytes <= 1)
    if not bench.peers:
        return
    seconds = {}
    for name, (job, *requirements) in PEERS.items():
        python = environment(job, *requirements) / "python"
        timing = bench.time(f"{name}, {data.size}", job, *sides, python=python, runs=1)
        agree(name, timing.answer, data.edits())
        seconds[name] = timing.seconds
    fastest = min(seconds, key=seconds.get)
    lead = seconds[fastest] / ours.seconds
    yield Goal(work, "at least 4x the fastest peer", f"{lead:.1f}x {fastest}", lead >= 4)
