import signal
import subprocess
import sys

import pytest

from tests.support.cli import run
from tests.support.lake import FAN_OUT, ORDERS, orders


@pytest.mark.slow
def test_watch_reports_each_load_until_interrupted_and_imports_no_dagster(lake):
    lake.write(orders())
    lake.configure()
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "sentry_dagster",
        "watch",
        "--interval=0.2",
    ]
    with (
        (lake.folder / "err").open("w") as err,
        subprocess.Popen(
            command, cwd=lake.folder, stdout=subprocess.PIPE, stderr=err, text=True
        ) as watch,
    ):
        try:
            assert f"PASS {ORDERS} v0" in watch.stdout.readline()
            lake.append(FAN_OUT)
            assert "v1: held" in next(line for line in watch.stdout if "BLOCK" in line)
            watch.send_signal(signal.SIGINT)
            assert watch.wait(60) == 130
        finally:
            watch.kill()
    said = (lake.folder / "err").read_text()
    assert "Watching 1 table every 0.2 s" in said
    assert "dagster" not in {line.rpartition("|")[2].strip() for line in said.splitlines()}


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        (["--interval", "0"], "longer than 0"),
        (["--interval", "soon"], "not a duration"),
        (["main.sales.order"], f"Did you mean '{ORDERS}'"),
    ],
)
def test_bad_arguments_are_refused_before_it_starts(lake, arguments, error):
    lake.configure()
    ran = run("watch", *arguments, cwd=lake.folder)
    assert (ran.code, ran.out) == (2, "")
    assert error in ran.err
