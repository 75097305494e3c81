"""Every way of starting a downstream asset, against a held table and against a healthy one."""

from pathlib import Path

import dagster as dg
import pytest
from dagster import AssetSelection as Select
from dagster._core.remote_representation.external_data import RepositorySnap

from sentry_dagster import GateWarning, protect
from sentry_dagster.orchestration.gate import Gate
from tests.support.lake import FAN_OUT, ORDERS, Lake, orders
from tests.support.runs import (
    MULTIPROCESS,
    Run,
    T,
    accepted,
    asset,
    blank_instance,
    chain,
    execute,
    job_of,
    run,
    writer,
)

pytestmark = pytest.mark.slow

MORE = orders(1000, 1040)
BELOW = Select.assets("d1", "d2")
TABLE_CHECKS = Select.checks_for_assets(T)


def observed():
    return dg.observable_source_asset(key=T)(lambda: dg.DataVersion("1"))


SOURCES = {
    "written": lambda lake, query: [writer(lake, query)],
    "undefined": lambda lake, query: [],
    "spec": lambda lake, query: [dg.AssetSpec(T)],
    "left external": lambda lake, query: [dg.AssetsDefinition(specs=[dg.AssetSpec(T)])],
    "observable": lambda lake, query: [observed()],
}
CASES = {
    "same run": ("written", Select.all()),
    "without_checks": ("written", Select.all().without_checks()),
    "policy yields nothing": (
        "written",
        Select.all() - Select.checks(dg.AssetCheckKey(T, "policy")),
    ),
    "t and d2 but not d1": ("written", Select.assets(T, "d2")),
    "external, its checks named": ("left external", TABLE_CHECKS | BELOW),
    "external, all()": ("spec", Select.all()),
    "external, +d1": ("undefined", "+d1"),
    "external, d1 alone": ("left external", "d1"),
    "external, Materialize all": ("undefined", None),
    "observable, named": ("observable", Select.assets(T) | BELOW),
    "observable, all()": ("observable", Select.all()),
}


def case_job(folder, case, query, everything=None):
    source, selection = CASES[case]
    lake = Lake(Path(folder))
    defs = dg.Definitions([*SOURCES[source](lake, query), *chain()])
    return job_of(protect(defs, lake.config), selection or everything)


def in_process(*arguments):
    return execute(case_job(*arguments))


def multiprocess(*arguments):
    """The implicit job cannot be reconstructed alone, so `*` stands for it here."""
    root = str(Path(__file__).parents[2])
    job = dg.build_reconstructable_job(
        "tests.orchestration.test_halting",
        "case_job",
        (*arguments, "*"),
        reconstructor_working_directory=root,
    )
    with (
        dg.instance_for_test({"telemetry": {"enabled": False}}) as instance,
        dg.execute_job(job, instance, run_config=MULTIPROCESS) as result,
    ):
        assert any(event.event_type_value == "STEP_WORKER_STARTED" for event in result.all_events)
        return Run(result.all_events, result.success, instance, result.run_id)


@pytest.mark.parametrize(
    "how", [in_process, pytest.param(multiprocess, marks=pytest.mark.exhaustive)]
)
@pytest.mark.parametrize("case", CASES)
def test_a_bad_write_halts_what_a_good_one_lets_run(lake, case, how):
    accepted(lake)
    results = []
    for query in (MORE, FAN_OUT):
        if CASES[case][0] != "written":
            lake.append(query)
        results.append(how(str(lake.folder), case, query))
    healthy, held = results
    assert healthy.success
    assert healthy.made & {"d1", "d2"}
    assert not healthy.failed_checks
    assert not held.success
    assert held.made == healthy.made - {"d1", "d2"}


@pytest.mark.parametrize(
    "how", [in_process, pytest.param(multiprocess, marks=pytest.mark.exhaustive)]
)
@pytest.mark.parametrize("case", CASES)
def test_under_hold_affected_only_a_write_that_hurts_the_reader_halts_it(lake, case, how):
    no_region = {"when": {"null_increase_gt": 0, "column": "region"}, "then": "block"}
    sentry = accepted(
        lake,
        tables={ORDERS: {"keys": ["order_id"], "hold": "affected"}},
        policy={"include_default": True, "rules": [no_region]},
        gate={"reads": {"d1": {ORDERS: ["amount"]}}},
    )
    results = []
    for query in (f"select * replace (null::varchar as region) from ({MORE})", FAN_OUT):
        if CASES[case][0] != "written":
            lake.append(query)
        results.append(how(str(lake.folder), case, query))
        assert sentry.check().tables[0].held
    unhurt, hurt = results
    assert unhurt.made & {"d1", "d2"}
    assert not unhurt.failures.keys() & {"d1", "d2"}
    assert not hurt.success
    assert hurt.made == unhurt.made - {"d1", "d2"}


def test_a_table_that_was_never_checked_is_assessed_by_the_gate(lake):
    lake.write(orders())
    defs = protect(dg.Definitions([writer(lake), *chain()]), lake.configure())
    assert run(defs, Select.all().without_checks()).made == {"orders", "other"}


@pytest.mark.parametrize("crash", [False, True], ids=["after a failure", "after a crash"])
def test_later_runs_are_halted_until_the_rollback(lake, monkeypatch, crash):
    sentry = accepted(lake)
    defs = protect(dg.Definitions([writer(lake), *chain()]), lake.config)
    instance = blank_instance()
    if crash:
        monkeypatch.setattr(Gate, "check", lambda *_, **__: 1 / 0)
    assert run(defs, instance=instance).made == {"orders", "other"}
    for name in ("d1", "d2"):
        later = run(defs, name, instance)
        assert not later.made
        for words in (f"{ORDERS}@v1 is held", "fan-out", f"sentry_rollback (table: {ORDERS})"):
            assert words in later.failures[name]
    sentry.rollback(ORDERS, execute=True)
    assert run(defs, BELOW, instance).made == {"d1", "d2"}


def test_an_approval_turns_the_policy_green_and_covers_no_later_write(lake):
    sentry = accepted(lake)
    lake.append(FAN_OUT)
    defs = protect(dg.Definitions(chain()), lake.config)
    held = run(defs).checks["policy"].metadata["assessment"].value
    sentry.approve(held, by="sales", reason="Split shipments", force=True)
    approved = run(defs)
    assert approved.made == {"orders", "d1", "d2", "other"}
    assert approved.failed_checks == {"duplicate_keys"}
    assert "Split shipments" in approved.checks["policy"].description
    lake.append(FAN_OUT)
    assert not run(defs, "d2").made


def test_the_writer_of_a_held_table_repairs_it(lake):
    accepted(lake)
    lake.append(FAN_OUT)
    repair = dg.asset(key=T)(lambda: lake.write(orders()))
    assert run(protect(dg.Definitions([repair, *chain()]), lake.config)).success


def test_the_check_on_one_writer_does_not_stop_the_next_from_repairing(lake):
    accepted(lake)
    named = {"dagster/table_name": ORDERS}
    load = dg.asset(key=T)(lambda: lake.append(FAN_OUT))
    tidy = dg.asset(key="tidy", deps=[T], metadata=named)(lambda: lake.write(orders()))
    defs = protect(dg.Definitions([load, tidy, asset("d1", "tidy")]), lake.config)
    assert run(defs).made == {"orders", "tidy", "d1"}


def test_an_asset_that_joined_after_protect_is_named_at_load_and_when_its_table_is_held(lake):
    accepted(lake)
    lake.append(FAN_OUT)
    late = dg.Definitions([asset("late", "d1"), asset("unrelated", "other"), asset("far", "away")])
    defs = dg.Definitions.merge(protect(dg.Definitions(chain()), lake.config), late)
    with pytest.warns(GateWarning, match="No hold halts far and late in a later run"):
        RepositorySnap.from_def(defs.get_repository_def())  # As its code server does.
    logs = run(defs, Select.assets(T)).logs
    assert any("does not halt late in a later run" in line for line in logs)


def test_an_absent_table_holds_its_consumers_but_not_its_writer(lake):
    defs = protect(dg.Definitions([writer(lake, orders()), *chain()]), lake.configure())
    assert "does not exist" in run(defs, "d2").failures["d2"]
    assert run(defs).made == {"orders", "d1", "d2", "other"}


def test_a_halted_step_is_not_retried(lake):
    retrying = asset("d1", T, retry_policy=dg.RetryPolicy(max_retries=3))
    result = run(protect(dg.Definitions([retrying]), lake.configure()), "d1")
    assert list(result.failures) == ["d1"]
    assert not any(event.is_step_up_for_retry for event in result.events)


def test_edges_in_the_configuration_hold_too(lake):
    accepted(lake, lineage={"depth": 1, "edges": {ORDERS: "main.a.b", "main.a.b": "main.c.d"}})
    lake.append(FAN_OUT)
    defs = protect(dg.Definitions([asset("reader", ["main", "c", "d"])]), lake.config)
    assert "fan-out" in run(defs, "reader").failures["reader"]
