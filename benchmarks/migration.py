"""A table in PostgreSQL against its copy in the lake, beside reladiff's cross-database diff."""

from subprocess import TimeoutExpired

from benchmarks.harness import CACHE, Goal, agree, environment
from benchmarks.lineitem import Lineitem
from tests.support.postgres import find_postgres, running_postgres

PEER = "reladiff[duckdb]==0.6.*", "psycopg2-binary", "pytz"
PATIENCE, IMPORTS = 5, 5
"""reladiff is stopped after so many times our own time, and so many seconds for its imports."""


def run(bench):
    data = Lineitem(bench.scale)
    if not find_postgres():
        yield Goal("PostgreSQL against the lake", "", "not measured: no PostgreSQL server", False)
        return
    with running_postgres() as server:
        data.load(url := f"{server}/postgres")
        work = f"{data.size}, 10 changed, PostgreSQL against the lake"
        ours = bench.time(f"sentry-dagster, {work}", "diff_postgres", url, data.migrated(10)[0])
        agree("sentry-dagster", ours.answer["counts"], [0, 0, 10])
        if bench.peers:
            lead = _reladiff(bench, work, url, data, 10) / ours.seconds
            yield Goal(work, "", f"{lead:.1f}x reladiff ({ours.seconds:.1f} s)", None)
        # This comes last, since the server may go on with the queries of a peer that was stopped.
        yield from _many_changes(bench, data, url)


def _many_changes(bench, data, url):
    changed = round(60_000 * bench.scale)
    work, sides = (
        f"{data.size}, 1% changed, PostgreSQL against the lake",
        (url, data.migrated(changed)[0]),
    )
    ours, exporting = bench.race(
        (f"sentry-dagster, {work}", "diff_postgres", *sides),
        (f"sentry-dagster with --rows, {work}", "diff_postgres", *sides, CACHE / "rows.parquet"),
    )
    for timing in (ours, exporting):
        agree("sentry-dagster", timing.answer["counts"], [0, 0, changed])
    gigabytes, added = (
        max(ours.gigabytes, exporting.gigabytes),
        exporting.seconds / ours.seconds - 1,
    )
    yield Goal(work, "under 1.5 GB", f"{gigabytes:.2f} GB", gigabytes < 1.5)
    yield Goal(work, "--rows adds at most 30%", f"{added:+.0%}", added <= 0.3)
    if bench.peers:
        limit = PATIENCE * ours.seconds + IMPORTS
        try:
            lead = _reladiff(bench, work, url, data, changed, limit) / ours.seconds
            measured = f"{lead:.1f}x"
        except TimeoutExpired:
            lead, measured = PATIENCE, f"over {PATIENCE}x, reladiff stopped after {limit:.0f} s"
        yield Goal(work, "at least 4x reladiff", f"{measured} ({ours.seconds:.1f} s)", lead >= 4)


def _reladiff(bench, work, url, data, changed, limit=None):
    python = environment("peer_reladiff_postgres", *PEER) / "python"
    job = "peer_reladiff_postgres", url, data.migrated(changed)[1]
    timing = bench.time(f"reladiff 0.6, {work}", *job, python=python, runs=1, limit=limit)
    agree("reladiff", timing.answer, [0, 0, changed])
    return timing.seconds
