import json
import shutil
import threading

import dagster as dg
import pytest

from sentry_dagster.acceptance.polling import Entry, Memory, short
from sentry_dagster.backends.delta import DeltaBackend
from sentry_dagster.errors import ConfigError, ReadError
from sentry_dagster.orchestration.sensors.version import _Cursor
from tests.support.lake import FAN_OUT, ORDERS, orders
from tests.support.runs import T, chain, run, writer
from tests.support.sensors import Clock, Ticks
from tests.support.webhook import webhook_server

pytestmark = pytest.mark.slow

MORE = orders(1000, 1010)


def drift(lake, assets=(), **settings):
    lake.write(orders())
    return Ticks("sentry_drift", lake.configure(**settings), assets)


def caught_up(lake, assets=(), **settings):
    ticks = drift(lake, assets, **settings)
    assert ticks.step().success
    assert ticks.tick() == []
    return ticks


def several(lake, number, **settings):
    names = [f"main.sales.t{n:04}" for n in range(number)]
    lake.write(orders(0, 10), names[0])
    for name in names[1:]:
        shutil.copytree(lake.path(names[0]), lake.path(name))
    return Ticks("sentry_drift", lake.configure(tables={name: {} for name in names}, **settings))


def asked(requests):
    return sorted({key.asset_key.path[-1] for r in requests for key in r.asset_check_keys})


def test_an_outside_write_is_reported_and_only_its_checks_run(lake):
    ticks = caught_up(lake, chain())
    lake.append(FAN_OUT)
    result = ticks.step()
    [reported] = ticks.reported
    assert (reported.asset_key, reported.metadata["table version"].value) == (T, "1")
    assert result.get_asset_materialization_events() == []
    failed = {e.check_name for e in result.get_asset_check_evaluations() if not e.passed}
    assert (result.success, "policy" in failed) == (False, True)
    assert (ticks.tick(), ticks.tick(), ticks.reported) == ([], [], [])


def test_upkeep_starts_and_reports_nothing_even_after_the_cursor_is_lost(lake):
    ticks = caught_up(lake)
    lake.append(MORE)
    ticks.step()
    lake.delta().optimize.compact()
    assert (ticks.tick(), ticks.reported, ticks.said) == ([], [], "Nothing new in 1 table.")
    ticks.cursor = None
    assert (ticks.tick(), ticks.reported) == ([], [])


def test_a_table_created_again_at_the_same_version_is_a_change(lake):
    ticks = caught_up(lake)
    lake.drop()
    lake.write(orders())
    assert (len(ticks.tick()), len(ticks.reported)) == (1, 1)


def test_a_write_during_a_run_is_not_missed(lake):
    ticks = drift(lake)
    ticks.step()
    lake.append(FAN_OUT)
    assert not ticks.step().success
    assert [event.metadata["table version"].value for event in ticks.reported] == ["1"]


def test_a_write_that_a_check_saw_first_is_still_reported_with_checks_after_it(lake):
    ticks = drift(lake)
    [request] = ticks.tick()
    lake.append(MORE)
    ticks.execute(request)
    assert (ticks.step().success, len(ticks.reported)) == (True, 1)
    assert (ticks.tick(), ticks.reported) == ([], [])


def test_a_crashed_run_is_tried_again_and_its_write_is_reported_once(lake, monkeypatch):
    clock, ticks = Clock(monkeypatch), drift(lake)
    [first] = ticks.tick()
    queued = ticks.leave(first, "NOT_STARTED")
    assert (ticks.tick(), queued.run_id[:8] in ticks.said) == ([], True)
    ticks.instance.report_run_failed(queued)
    [second] = ticks.tick()
    assert (second.run_key != first.run_key, ticks.reported) == (True, [])
    ticks.leave(second, "CANCELED")
    assert (ticks.tick(), "will be tried again" in ticks.said) == ([], True)
    clock.ahead = 61
    assert ticks.step().success
    assert ticks.tick() == []


def test_what_dagster_wrote_and_checked_is_neither_reported_nor_checked_again(lake):
    ticks = drift(lake, [writer(lake, MORE)])
    ticks.step()
    assert ticks.reported == [], "an earlier write may have been the asset's own"
    assert run(ticks.defs, instance=ticks.instance).success
    assert (ticks.tick(), ticks.reported) == ([], [])
    lake.append(orders(2000, 2010))
    assert (len(ticks.tick()), len(ticks.reported)) == (1, 1)


def test_it_waits_while_a_run_writes_the_table_but_not_for_ever(lake, monkeypatch):
    clock, ticks = Clock(monkeypatch), caught_up(lake, [writer(lake)])
    job = ticks.defs.resolve_implicit_global_asset_job_def()
    active = ticks.instance.create_run_for_job(job, status=dg.DagsterRunStatus.STARTED)
    lake.delta().delete("order_id < 500")
    assert (ticks.tick(), ticks.reported) == ([], [])
    assert ticks.said == f"{ORDERS} waits: run {active.run_id[:8]} is writing or checking it."
    clock.ahead = 2 * 3600 + 1
    assert len(ticks.tick()) == 1


@pytest.mark.parametrize("fails", [False, True])
def test_a_run_that_wrote_without_checks_is_checked_and_its_record_left_alone(lake, fails):
    @dg.asset(key=T)
    def load():
        lake.append(MORE)
        assert not fails

    ticks = caught_up(lake, [load])
    run(ticks.defs, dg.AssetSelection.assets(T).without_checks(), ticks.instance)
    assert (len(ticks.tick()), ticks.reported) == (1, [])


def test_a_partitioned_asset_is_checked_with_no_partition(lake):
    days = dg.DailyPartitionsDefinition("2024-01-01", end_date="2024-01-03")
    ticks = caught_up(lake, [dg.asset(key=T, partitions_def=days)(lambda: None)])
    lake.append(MORE)
    assert (ticks.step().success, ticks.reported) == (True, [])


def test_an_approval_turns_the_checks_green_and_a_failed_alert_is_sent_again(lake):
    with webhook_server() as server:
        ticks = caught_up(lake, alerts=[{"url": server.url}])
        lake.append(FAN_OUT)
        server.status = 500
        policy = ticks.step().get_asset_check_evaluations()[-1]
        server.status = 200
        assert (ticks.tick(), len(server.received)) == ([], 1)
    assessment = policy.metadata["assessment"].value
    lake.sentry().approve(assessment, by="data-team", reason="Expected", force=True)
    assert ticks.step().success
    assert ticks.tick() == []


def test_an_unreadable_table_stops_no_other_but_all_of_them_fail_the_tick(lake):
    ticks = several(lake, 2)
    logs = sorted(lake.folder.glob("lake/*/*/*/_delta_log/*.json"))
    logs[0].write_text("{")
    assert asked(ticks.tick()) == ["t0001"]
    ticks.cursor = None
    logs[1].write_text("{")
    with pytest.raises(ReadError, match=r"No table can be read.*damaged"):
        ticks.tick()


def test_a_table_that_hangs_costs_one_tick_and_the_next_goes_on(lake, monkeypatch):
    ticks = several(lake, 3, sensors={"time_budget": "1s"})
    released, snapshot = threading.Event(), DeltaBackend.snapshot

    def hang(backend, table):
        if table.endswith("t0000"):
            released.wait()
        return snapshot(backend, table)

    monkeypatch.setattr(DeltaBackend, "snapshot", hang)
    monkeypatch.setattr(DeltaBackend, "close", lambda _: None)
    try:
        assert ticks.tick() == []
        assert "t0000 cannot be read: Its backend gave no answer within 1 s." in ticks.said
        lake.config.write_text(lake.config.read_text().replace("1s", "25s"))
        assert asked(ticks.tick()) == ["t0001", "t0002"]
    finally:
        released.set()


def test_a_round_is_spread_over_runs_and_only_so_many_wait_at_once(lake):
    ticks = several(lake, 5, sensors={"drift": {"max_tables": 2, "max_runs": 2}})
    runs = []
    for names in (["t0000", "t0001"], ["t0002", "t0003"]):
        requests = ticks.tick()
        assert asked(requests) == names
        runs.append(ticks.leave(requests[0], "STARTED"))
    assert (ticks.tick(), "max_runs" in ticks.said) == ([], True)
    ticks.instance.report_run_failed(runs[0])
    assert asked(ticks.tick()) == ["t0004"]
    assert asked(ticks.tick()) == ["t0000", "t0001"]


def test_the_cursor_of_a_thousand_tables_is_small_and_loses_nothing():
    entries = {short(n): Entry("v" + short(n, "mark")) for n in range(1000)}
    memory = Memory({**entries, short(0): Entry("", True, 1.5, 2.5, 3)}, "main.sales.t", 2, 1)
    cursor = _Cursor().next(memory)
    assert cursor.memory() == memory
    assert len(json.dumps(vars(cursor))) < 13_500


def test_a_cursor_of_format_1_still_opens(lake):
    """Its held table has no check in this instance, so it is checked."""
    ticks = drift(lake)
    ticks.cursor = (
        '{"format":1,"started":1.0,"began":3.0,"began_before":2.0,"after":null,'
        '"quiet":"AAAAAAvBBBBBB","pending":{"KEY":["vCCCCCC",true,0,0,0]}}'
    ).replace("KEY", short(ORDERS))
    assert len(ticks.tick()) == 1
    assert json.loads(ticks.cursor)["started"] == 1.0


@pytest.mark.parametrize(
    ("cursor", "error"),
    [('{"format": 2}', "newer release"), ("7", "not one that it wrote"), ("{", "Clear it")],
)
def test_a_cursor_that_cannot_be_read_fails_the_tick(lake, cursor, error):
    ticks = drift(lake)
    ticks.cursor = cursor
    with pytest.raises(ConfigError, match=error):
        ticks.tick()
