import json
import time
from datetime import timedelta

import duckdb
import pytest

from sentry_dagster.acceptance import polling
from sentry_dagster.acceptance.watch import Watch
from sentry_dagster.errors import ConfigError, ReadError, TableHeldError
from sentry_dagster.project import Caller
from tests.support.dated import DAY, HOUR, backdate, load, load_daily
from tests.support.lake import FAN_OUT, ORDERS, arrow, orders
from tests.support.sensors import Clock
from tests.support.webhook import webhook_server

HOLD = {"age": "26h", "hold": True}


@pytest.fixture
def clock(monkeypatch):
    return Clock(monkeypatch)


@pytest.fixture
def hook():
    with webhook_server() as server:
        server.settings = [{"type": "webhook", "url": server.url}]
        server.events = lambda: [body["event"] for _, body in server.received]
        yield server


def opened(lake, fresh_within=None, **settings):
    table = {"keys": "order_id", "fresh_within": fresh_within}
    return lake.sentry(Caller(lambda _: None), tables={ORDERS: table}, **settings)


def checked(sentry):
    return sentry.check().tables[0].freshness


def test_a_table_that_stops_loading_is_late_and_holds_nothing(lake, clock):
    load(lake, 2 * HOUR)
    sentry = opened(lake, "26h")
    before = checked(sentry)
    assert (before.late, before.due - before.last_write) == (False, timedelta(hours=26))
    assert before.last_write.timestamp() == pytest.approx(time.time() - 2 * HOUR, abs=60)
    clock.ahead = DAY + 60
    result = sentry.check()
    [table] = json.loads(json.dumps(result.to_dict()))["tables"]
    assert (table["freshness"]["late"], table["held"], table["verdict"]) == (True, False, "pass")
    assert sentry.gate(ORDERS).open
    [status] = sentry.status().tables
    assert (status.state, status.freshness.late, status.freshness.due) == (
        "accepted",
        True,
        before.due,
    )
    assert sentry.assessment(result.id).tables[0].freshness is None


def merge_nothing(lake):
    merge = lake.delta().merge(arrow(orders(0, 5)), "s.order_id = t.order_id", "s", "t")
    merge.when_not_matched_insert_all().execute()


NOT_FRESH = {
    "optimize": lambda lake: lake.delta().optimize.compact(),
    "vacuum": lambda lake: (lake.delta().optimize.compact(), lake.vacuum()),
    "empty append": lambda lake: lake.append(orders(0, 0)),
    "empty merge": merge_nothing,
    "delete": lambda lake: lake.delta().delete("order_id = 3"),
    "property": lambda lake: lake.delta().alter.set_table_properties({"delta.appendOnly": "false"}),
}


@pytest.mark.parametrize("checked_before", [False, True])
@pytest.mark.parametrize("commit", NOT_FRESH.values(), ids=NOT_FRESH)
def test_upkeep_and_empty_commits_are_not_fresh_data(lake, commit, checked_before):
    load_daily(lake, 2, last=30 * HOUR)
    sentry = opened(lake, "26h")
    if checked_before:
        sentry.check()
    commit(lake)
    assert checked(sentry).late
    assert time.time() - checked(sentry).last_write.timestamp() == pytest.approx(30 * HOUR, abs=60)


def test_an_update_is_fresh_data(lake):
    load(lake, 30 * HOUR)
    lake.delta().update({"amount": "amount + 1"}, predicate="order_id = 3")
    assert not checked(opened(lake, "26h")).late


def test_a_load_that_is_rolled_back_no_longer_counts(lake):
    load(lake, 30 * HOUR)
    sentry = opened(lake, "26h")
    sentry.check()
    lake.append(FAN_OUT)
    assert not checked(sentry).late
    sentry.rollback(ORDERS, execute=True)
    assert time.time() - checked(sentry).last_write.timestamp() == pytest.approx(30 * HOUR, abs=60)


def test_hold_shuts_the_gate_until_the_next_load(lake, clock):
    load(lake)
    sentry = opened(lake, HOLD)
    assert sentry.gate(ORDERS).open
    clock.ahead = 27 * HOUR
    with pytest.raises(TableHeldError, match=r"held \(late\).*`fresh_within` is 26h"):
        sentry.gate(ORDERS)
    result = sentry.check()
    assert result.to_dict()["tables"][0]["held"]
    assert result.reaches(type(result.verdict).NEEDS_HUMAN)
    assert sentry.status().tables[0].state == "held"
    lake.append(orders(0, 0))
    with pytest.raises(TableHeldError):
        sentry.gate(ORDERS)
    load(lake)
    assert sentry.gate(ORDERS).open
    assert sentry.status().tables[0].state == "accepted"


def test_a_bypass_and_observe_mode_open_a_late_tables_gate(lake):
    load(lake, 30 * HOUR)
    assert opened(lake, HOLD, mode="observe").gate(ORDERS).assessment.freshness.late
    sentry = opened(lake, HOLD)
    sentry.bypass(ORDERS, reason="The source is down", by="data-team")
    assert sentry.gate(ORDERS).bypass


def test_a_history_that_cannot_be_read_shuts_the_gate_only_with_hold(lake, monkeypatch):
    def denied(*_):
        raise ReadError("Denied.")

    load(lake)
    opened(lake, False).check()
    for setting, failed, held in [(None, False, False), ("26h", True, False), (HOLD, True, True)]:
        sentry = opened(lake, setting)
        monkeypatch.setattr(sentry.project.backend(ORDERS), "history", denied)
        found = checked(sentry)
        assert (found.late, found.failed, found.held) == (False, failed, held)


def test_a_schedule_is_learned_from_the_log_at_the_first_check(lake, clock):
    load_daily(lake, 15, last=HOUR)
    sentry = opened(lake)
    found = checked(sentry)
    assert (found.late, found.learned) == (False, True)
    assert timedelta(hours=24) < found.due - found.last_write < timedelta(hours=36)
    clock.ahead = 35 * HOUR
    assert checked(sentry).late
    assert sentry.gate(ORDERS).open
    assert checked(opened(lake, False)) is None
    assert not checked(opened(lake, "3d")).late


@pytest.mark.parametrize(("days", "last"), [(5, 3 * DAY), (15, 90 * DAY)])
def test_a_young_table_and_one_that_was_retired_long_ago_are_not_late(lake, days, last):
    load_daily(lake, days, last)
    found = checked(opened(lake))
    assert (found.late, found.due) == (False, None)
    assert found.last_write


def test_a_table_without_versions_is_dated_by_the_check_that_sees_it_change(lake, clock):
    def run(statement):
        with duckdb.connect(lake.folder / "shop.duckdb") as connection:
            connection.execute(statement)

    def late(**table):
        tables = {"orders": {"fresh_within": "26h", **table}}
        with lake.sentry(backend={"type": "duckdb", "path": "shop.duckdb"}, tables=tables) as s:
            return checked(s).late

    run(f"create table orders as {orders()}")
    assert not late()
    clock.ahead = 27 * HOUR
    assert late()
    assert late(ignore="amount")
    run(f"insert into orders {orders(1000, 1010)}")
    assert not late(ignore="amount")


def test_watch_alerts_once_with_no_write_and_then_gives_the_all_clear(lake, clock, hook):
    load(lake)
    sentry = opened(lake, "26h", alerts=hook.settings)
    watch = Watch(sentry.project)

    def news():
        return [table.freshness.late for table in watch.round()]

    assert (news(), news()) == ([False], [])
    clock.ahead = 27 * HOUR
    assert (news(), news()) == ([True], [])
    sentry.check()
    lake.append(orders(0, 0))
    assert (news(), hook.events()) == ([True], ["late"])
    [(_, alert)] = hook.received
    assert (alert["title"], alert["freshness"]["late"]) == (f"Late: {ORDERS}", True)
    load(lake)
    assert (news(), news(), hook.events()) == ([False], [], ["late", "fresh"])


def test_lateness_and_a_hold_each_have_their_own_alert_and_all_clear(lake, hook):
    load(lake, 40 * HOUR)
    sentry = opened(lake, "26h", alerts=hook.settings)
    sentry.check()
    lake.append(FAN_OUT)
    backdate(lake, 30 * HOUR)
    sentry.check()
    sentry.prune(timedelta(0))
    sentry.rollback(ORDERS, execute=True)
    load(lake)
    sentry.check()
    assert hook.events() == ["late", "held", "cleared", "fresh"]


@pytest.mark.parametrize("marker", [None, "unchanged"])
def test_lateness_wakes_no_warehouse(lake, clock, monkeypatch, marker):
    """The backend is asked exactly as often as for a table whose freshness is not watched."""
    monkeypatch.setattr(polling, "wakes_warehouse", lambda *_: True)
    load(lake)

    def day_of_rounds(fresh_within):
        clock.ahead = -(time.time() - clock.ahead) % HOUR + 60
        project, asked = opened(lake, fresh_within).project, []
        backend, watch = project.backend(ORDERS), Watch(project)
        monkeypatch.setattr(backend, "marker", lambda _: marker)
        list(watch.round())
        for name in ("snapshot", "history", "schema"):
            method = getattr(backend, name)
            monkeypatch.setattr(backend, name, lambda *a, m=method: asked.append(m) or m(*a))
        news = []
        for _ in range(48):
            clock.ahead += HOUR / 2
            news += [table.freshness.late for table in watch.round()]
        return news, len(asked)

    news, asked = day_of_rounds("20h")
    assert (news, asked) == ([True], 0 if marker else 24)
    assert day_of_rounds(False) == ([], asked)


def test_fresh_within_outdates_no_stored_assessment(lake):
    load(lake)
    lake.append(FAN_OUT)
    assert opened(lake).check().id == opened(lake, HOLD).check().id


@pytest.mark.parametrize(
    ("setting", "error"),
    [
        ("soon", "'soon' is not a duration"),
        ("0", "should be longer than 0"),
        (True, "should be a duration like 26h, or false"),
        ({"hold": True}, "age: is required"),
        ({"age": "1d", "halt": True}, "unknown key 'halt'"),
    ],
)
def test_a_mistake_in_the_setting_is_named_with_its_line(lake, setting, error):
    with pytest.raises(ConfigError, match=rf"sentry.yml:\d+: .*{error}"):
        opened(lake, setting)


def test_more_empty_commits_than_are_read_at_once_do_not_hide_the_last_write(lake, monkeypatch):
    monkeypatch.setattr("sentry_dagster.acceptance.freshness._MOST_COMMITS_IF_DECLARED", 2)
    load(lake, 2 * DAY)
    sentry = opened(lake, "26h")
    before = checked(sentry)
    for _ in range(3):
        lake.append(orders(0, 0))
    after = checked(sentry)
    assert (after.late, after.last_write) == (True, before.last_write)
