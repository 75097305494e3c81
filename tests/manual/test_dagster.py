"""docs/dagster.md. Its dbt, automation and component examples are run where those are tested."""

import dagster as dg
import pytest

from sentry_dagster import protect
from tests.support.lake import FAN_OUT
from tests.support.manual import DOCS, block
from tests.support.runs import T, accepted, asset, run

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error::sentry_dagster.GateWarning")]


def test_each_way_of_protecting_lets_revenue_run_until_the_orders_are_held(lake, monkeypatch):
    def example(words):
        given = {"dg": dg, "protect": protect, "orders": asset(T), "revenue": asset("revenue", T)}
        exec(block(DOCS / "dagster.md", "python", words), given)
        return given

    accepted(lake)
    monkeypatch.chdir(lake.folder)
    parts, locations = example("guarded(")["defs"], example("tables=[]")
    ways = [example("[orders, revenue]")["defs"], parts, locations["finance"]]
    assert [len(locations[name].asset_checks) for name in ("sales", "finance")] == [1, 0]
    assert [run(defs, "revenue").success for defs in ways] == [True] * 3
    pinned = protect(dg.Definitions([example("snapshot(")["order_count"]]), "sentry.yml")
    counted = pinned.resolve_implicit_global_asset_job_def().execute_in_process()
    assert counted.output_for_node("order_count") == 1000

    lake.append(FAN_OUT)
    assert ["fan-out" in run(defs, "revenue").failures["revenue"] for defs in ways] == [True] * 3
    undo = {"ops": {"rollback": {"config": {"table": ".".join(T.path)}}}}
    undone = parts.resolve_job_def("sentry_rollback").execute_in_process(undo)
    assert [check.passed for check in undone.get_asset_check_evaluations()] == [True] * 6
