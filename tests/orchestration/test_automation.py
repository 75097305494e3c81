import dagster as dg
import pytest

from sentry_dagster import GateWarning, gate_open, protect
from tests.support.lake import FAN_OUT, ORDERS
from tests.support.manual import DOCS, block
from tests.support.runs import T, accepted, asset, blank_instance, run

EAGER = dg.AutomationCondition.eager()


@pytest.mark.slow
@pytest.mark.parametrize("way_out", ["approval", "rollback"])
def test_the_condition_waits_for_a_distant_hold_and_resumes(lake, way_out):
    sentry = accepted(lake)
    instance, cursor = blank_instance(), None
    protect(dg.Definitions([asset("d1", T), asset("revenue", "d1")]), lake.config)
    exec(block(DOCS / "dagster.md", "python", "gate_open"), page := {"dg": dg})
    assets = [
        page["forecast"],
        asset("hasty", "revenue", automation_condition=EAGER),
        asset("other", "elsewhere", automation_condition=EAGER & gate_open()),
    ]
    defs = protect(dg.Definitions(assets), lake.config, tables=[])

    def requested():
        nonlocal cursor
        result = dg.evaluate_automation_conditions(defs, instance, cursor=cursor)
        cursor = result.cursor
        return {a.key.path[0] for a in assets if result.get_num_requested(a.key)}

    assert requested() == set()
    lake.append(FAN_OUT)
    for key in ("revenue", "elsewhere"):
        instance.report_runless_asset_event(dg.AssetMaterialization(key))
    assert requested() == {"hasty", "other"}
    assert not run(defs, "hasty", instance).made
    assert requested() == set()
    if way_out == "approval":
        sentry.approve(sentry.check().id, by="sales", reason="Meant", force=True)
    else:
        sentry.rollback(ORDERS, execute=True)
    assert requested() == {"forecast"}
    assert requested() == set()


@pytest.mark.slow
def test_its_sensor_requests_runs_and_running_checks_alone_requests_none(lake):
    accepted(lake)
    d1 = asset("d1", T, automation_condition=EAGER & gate_open())
    defs = protect(dg.Definitions([d1]), lake.config)
    sensor, cursor = defs.resolve_sensor_def("sentry_automation"), None

    def requests():
        nonlocal cursor
        context = dg.build_sensor_context(instance, cursor, definitions=defs)
        tick = sensor.evaluate_tick(context)
        cursor = tick.cursor
        return [request.asset_selection for request in tick.run_requests]

    with dg.instance_for_test() as instance:
        assert requests() == []
        run(defs, [T], instance)
        assert requests() == [[d1.key]]
        run(defs, dg.AssetSelection.checks_for_assets(T), instance)
        assert requests() == []


def test_a_sensor_that_cannot_evaluate_the_condition_is_named(lake):
    sensor = dg.AutomationConditionSensorDefinition("mine", target="*")
    d1 = asset("d1", T, automation_condition=EAGER & gate_open())
    with pytest.warns(GateWarning, match="d1 will never be requested"):
        protect(dg.Definitions([d1], sensors=[sensor]), lake.configure())
