"""docs/sensors.md. The git sensor's tests run its write, and those of `run` its `--url`."""

import sys

import dagster as dg
import pytest

from sentry_dagster.acceptance.watch import Watch
from tests.support.cli import run
from tests.support.lake import FAN_OUT, ORDERS
from tests.support.manual import DOCS, block, commands
from tests.support.runs import T, accepted, asset

pytestmark = pytest.mark.slow

PAGE = DOCS / "sensors.md"
DEFINITIONS = """
import dagster as dg
from sentry_dagster import protect

days = dg.StaticPartitionsDefinition(["2026-03-01"])
assets = [dg.asset(key="daily_revenue", deps=[["main", "sales", "orders"]], {})(lambda: None)]
defs = protect(dg.Definitions(assets))
"""


def test_its_python_builds_the_sensors_and_exits_on_the_verdict(lake, monkeypatch, capsys):
    accepted(lake)
    lake.append(FAN_OUT)
    monkeypatch.chdir(lake.folder)
    exec(block(PAGE, "python", "build_drift"), page := {"assets": [asset("daily_revenue", T)]})
    assert page["defs"].resolve_schedule_def("sentry_schedule").cron_schedule == "0 6 * * *"
    drift = page["defs"].resolve_sensor_def("sentry_drift")
    assert drift.default_status is dg.DefaultSensorStatus.RUNNING
    with pytest.raises(SystemExit, match="1"):
        exec(block(PAGE, "python", "run_project"), page)
    assert f"block ['{ORDERS}']" in capsys.readouterr().out


@pytest.mark.parametrize("words", [w for w in commands(PAGE) if "--url" not in w], ids=" ".join)
def test_its_commands_report_on_the_table(lake, monkeypatch, words):
    def one_round(watch, round=Watch.round):
        yield from round(watch)
        raise KeyboardInterrupt

    accepted(lake)
    daily = "partitions_def=days" if "--partition" in words else ""
    (lake.folder / "definitions.py").write_text(DEFINITIONS.format(daily))
    monkeypatch.setattr(Watch, "round", one_round)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.delitem(sys.modules, "definitions", raising=False)
    ran = run(*words, cwd=lake.folder)
    sys.modules.pop("definitions", None)
    assert (ran.code, ORDERS in ran.out) == (130 if words[0] == "watch" else 0, True), ran.err
