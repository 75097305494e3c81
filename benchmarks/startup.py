"""The whole command on tiny Delta tables, beside importing the libraries it could have needed."""

import sys
import tempfile
import time
from pathlib import Path

import pyarrow as pa
from deltalake import write_deltalake

from benchmarks.harness import Goal, run_quietly


def best(command, runs):
    def once():
        started = time.perf_counter()
        run_quietly(command)
        return time.perf_counter() - started

    return min(once() for _ in range(runs + 2))


def run(bench):
    with tempfile.TemporaryDirectory() as folder:
        sides = [Path(folder, name) for name in ("base", "candidate")]
        for side, values in zip(sides, ("abc", "abd"), strict=True):
            write_deltalake(side, pa.table({"id": [1, 2, 3], "v": list(values)}))
        program = Path(sys.executable).with_name("sentry-dagster")
        ours = best([program, "diff", *sides, "--key", "id"], bench.runs)
    imports = best([sys.executable, "-c", "import dagster, duckdb, deltalake"], bench.runs)
    yield Goal(
        "`sentry-dagster diff` on tiny tables, whole process",
        "faster than `import dagster, duckdb, deltalake`",
        f"{ours:.2f} s against {imports:.2f} s",
        ours < imports,
    )
