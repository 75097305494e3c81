"""What the gate adds to a step and to the load before it, and its time on a distant warehouse."""

import json
import subprocess
import sys

import pyarrow as pa
from deltalake import write_deltalake

from benchmarks.harness import CACHE, HERE, Goal, agree, say
from benchmarks.jobs.large_project import TABLES
from sentry_dagster import Sentry

_DELAY_SECONDS = 0.05


def accepted_project(size):
    """The sentry.yml of that many accepted Delta tables, which are kept for later runs."""
    config = CACHE / f"gate-{size}" / "sentry.yml"
    if not config.exists():
        say(f"Writing and accepting {size} tables")
        tables = {f"main.sales.t{number}": {"keys": "id"} for number in range(size)}
        for table in tables:
            folder = config.parent.joinpath("lake", *table.split("."))
            write_deltalake(folder, pa.table({"id": [1, 2, 3]}), mode="overwrite")
        config.write_text(json.dumps({"defaults": {"learn": False}, "tables": tables}))
    with Sentry(config) as sentry:
        agree("The check", sentry.check().verdict, "pass")
    return config


def within(work, most, ours, plain):
    ratio = ours.cpu / plain.cpu
    measured = f"{ratio:.2f}x ({ours.cpu:.2f} s against {plain.cpu:.2f} s)"
    return Goal(work, f"at most {most}x the CPU without `protect`", measured, ratio <= most)


def steps(bench):
    configs = accepted_project(TABLES), accepted_project(1)
    plain, ours = bench.race(
        ("Load of 1,000 assets", "location"),
        ("Load of 1,000 assets, 300 tables protected", "location", *configs),
    )
    yield within("Loading 1,000 assets, of which 300 are protected tables", 1.4, ours, plain)
    for asset, work, queries, most in (
        ("ordinary", "A step below 12 of those tables", 10, 1.3),
        ("wide", "A step below all 300", 20, 2),
    ):
        plain, ours = bench.race(
            (f"{work}, not protected", "step", asset), (work, "step", asset, *configs)
        )
        yield Goal(
            work, f"at most {queries} ledger queries", str(ours.answer), ours.answer <= queries
        )
        yield within(work, most, ours, plain)


def on_a_warehouse(bench):
    module = "tests.support.standin.distant"
    with (
        subprocess.Popen(
            [sys.executable, "-m", module, str(_DELAY_SECONDS)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=HERE.parent,
            text=True,
        ) as server,
    ):
        url = server.stdout.readline().strip()
        one, many = bench.race(
            *((f"Gate on Databricks, {n} of its tables", "warehouse_gate", url, n) for n in (1, 50))
        )
    agree("The gates", [one.answer, many.answer], [[1, 2], [50, 100]])
    ratio = many.seconds / one.seconds
    yield Goal(
        "Gate below 50 accepted tables on Databricks, with 50 ms added to each request",
        "at most 3x the time of one table",
        f"{ratio:.2f}x ({many.seconds:.2f} s against {one.seconds:.2f} s)",
        ratio <= 3,
    )


def run(bench):
    yield from steps(bench)
    yield from on_a_warehouse(bench)
