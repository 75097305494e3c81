from dataclasses import replace

import duckdb
import pytest

from sentry_dagster.acceptance import polling
from sentry_dagster.acceptance.check import check_table
from sentry_dagster.acceptance.watch import Watch
from sentry_dagster.errors import ReadError
from sentry_dagster.project import Caller
from tests.support.lake import FAN_OUT, ORDERS, orders
from tests.support.outage import failing_diffs
from tests.support.sensors import Clock
from tests.support.webhook import webhook_server

REFUNDS = "main.sales.refunds"
HOUR = 3600


@pytest.fixture
def clock(monkeypatch):
    return Clock(monkeypatch)


def watching(lake, table=None, **settings):
    lake.write(orders())
    settings.setdefault("tables", {ORDERS: {"keys": "order_id", **(table or {})}})
    said = []
    sentry = lake.sentry(Caller(said.append), **settings)
    watch = Watch(sentry.project)
    watch.said, watch.sentry = said, sentry
    return watch


def news(watch):
    return [(t.candidate and t.candidate.version, t.verdict, t.held) for t in watch.round()]


def counted(monkeypatch, backend):
    """The tables whose version is asked for, which is what wakes a warehouse."""
    asked, snapshot = [], backend.snapshot
    monkeypatch.setattr(backend, "snapshot", lambda t, *v: asked.append(t) or snapshot(t, *v))
    return asked


def test_each_data_version_is_checked_once_and_upkeep_is_not(lake):
    watch = watching(lake)
    assert news(watch) == [(0, "pass", False)]
    assert news(watch) == []
    lake.append(orders(1000, 1010))
    assert news(watch) == [(1, "pass", False)]
    lake.delta().optimize.compact()
    lake.vacuum()
    assert lake.delta().version() > 1
    assert news(watch) == []


def test_a_hold_is_shown_once_and_so_is_its_approval(lake):
    watch = watching(lake)
    news(watch)
    lake.append(FAN_OUT)
    [held] = watch.round()
    assert (held.held, news(watch), news(watch)) == (True, [], [])
    watch.sentry.approve(held.id, by="data-team", reason="Expected", force=True)
    assert news(watch) == [(1, "block", False)]
    assert news(watch) == []


def test_a_dropped_table_is_checked_but_one_not_yet_created_is_waited_for(lake):
    watch = watching(lake, tables={ORDERS: {}, REFUNDS: {}})
    assert len(news(watch)) == 1
    assert watch.said == [f"{REFUNDS} waits: it has not been created yet"]
    lake.drop()
    assert news(watch) == [(None, "needs_human", True)]
    assert news(watch) == news(watch) == []
    lake.write(orders())
    assert news(watch) == [(0, "pass", False)]


def test_an_unreadable_table_is_named_once_and_stops_no_other(lake):
    lake.write(orders(), REFUNDS)
    watch = watching(lake, tables={ORDERS: {}, REFUNDS: {}})
    commit = next(lake.path().glob("_delta_log/*.json"))
    good = commit.read_bytes()
    commit.write_text("{")
    assert [t.table for t in watch.round()] == [REFUNDS]
    assert news(watch) == []
    [said] = watch.said
    assert said.startswith(f"{ORDERS} cannot be read: The log of {ORDERS} is damaged")
    commit.write_bytes(good)
    assert [t.table for t in watch.round()] == [ORDERS]


def test_a_load_is_not_judged_between_its_delete_and_its_insert(lake, clock):
    watch = watching(lake, {"settle_for": "1h"})
    assert news(watch) == []
    assert "yet to settle" in watch.said[0]
    lake.delta().delete("order_id < 500")
    assert news(watch) == []
    lake.append(orders(0, 500))
    clock.ahead = 2 * HOUR
    assert news(watch) == []
    # The commits' times cannot be moved, so to the poller this table is never quiet.
    clock.ahead = 3 * HOUR + 1
    assert [(version, held) for version, _, held in news(watch)] == [(2, False)]


def test_a_table_is_not_looked_at_within_its_check_interval(lake, clock, monkeypatch):
    watch = watching(lake, {"check_interval": "365d"})
    news(watch)
    asked = counted(monkeypatch, watch.sentry.project.backend())
    lake.append(orders(1000, 1010))
    assert (news(watch), news(watch), asked) == ([], [], [])
    clock.ahead = 365 * 24 * HOUR
    assert news(watch) == [(1, "pass", False)]


@pytest.fixture
def billed(lake, monkeypatch):
    """Delta files, polled as a warehouse is."""
    monkeypatch.setattr(polling, "wakes_warehouse", lambda *_: True)
    return watching(lake, sensors={"drift": {"costly_interval": "365d"}})


def test_a_warehouse_is_left_idle_until_the_catalog_s_marker_moves(lake, billed, monkeypatch):
    backend, markers = billed.sentry.project.backend(), ["first"]
    monkeypatch.setattr(backend, "marker", lambda _: markers[-1])
    news(billed)
    asked = counted(monkeypatch, backend)
    assert (news(billed), news(billed), asked) == ([], [], [])
    lake.append(orders(1000, 1010))
    markers.append("second")
    assert news(billed) == [(1, "pass", False)]


def test_with_no_marker_a_warehouse_is_woken_once_an_interval(lake, billed, clock, monkeypatch):
    news(billed)
    asked = counted(monkeypatch, billed.sentry.project.backend())
    assert (news(billed), news(billed), asked) == ([], [], [])
    clock.ahead = 365 * 24 * HOUR
    assert (news(billed), news(billed), asked) == ([], [], [ORDERS])


def test_a_failing_warehouse_is_given_time_to_start_and_then_left_alone(billed, clock, monkeypatch):
    asked = []

    def refuse(table):
        asked.append(table)
        raise ReadError("The warehouse is starting.")

    monkeypatch.setattr(billed.sentry.project.backend(), "snapshot", refuse)
    for clock.ahead in (0, 300, 601, 700, 800):
        assert news(billed) == []
    assert len(asked) == 3


def test_a_failed_diff_is_tried_again_at_growing_intervals(lake, clock):
    watch = watching(lake, {"keys": "order_id"})
    rounds = []
    for clock.ahead in (0, 1, 30, 62, 150, 183):
        with failing_diffs():
            rounds.append(len(news(watch)))
    assert rounds == [1, 1, 0, 1, 0, 1]


@pytest.mark.slow
def test_a_mistake_in_the_settings_is_said_once_and_tried_at_growing_intervals(
    lake, clock, monkeypatch
):
    watch, tried = watching(lake, {"keys": "order_no"}), []
    monkeypatch.setattr(
        "sentry_dagster.acceptance.watch.check_table",
        lambda *a, **k: tried.append(clock.ahead) or check_table(*a, **k),
    )
    for seconds in range(0, 560, 35):
        clock.ahead = seconds
        assert news(watch) == []
    assert tried == [0, 35, 105, 245, 490]
    [said] = watch.said
    assert "no column 'order_no'" in said
    assert "start `watch` again" in said


def test_a_table_without_versions_is_checked_once_an_interval(lake, clock):
    with duckdb.connect(lake.folder / "shop.duckdb") as connection:
        connection.sql(f"create schema sales; create table sales.orders as {orders()}")
    backend = {"type": "duckdb", "path": "shop.duckdb"}
    watch = watching(lake, {"check_interval": "365d"}, backend=backend)
    assert [len(news(watch)) for _ in range(3)] == [1, 0, 0]
    clock.ahead = 365 * 24 * HOUR
    assert [len(news(watch)) for _ in range(3)] == [1, 0, 0]


@pytest.mark.slow
def test_an_alert_that_failed_is_sent_at_a_later_round(lake):
    with webhook_server() as server:
        watch = watching(lake, {"check_interval": "365d"}, alerts=[{"url": server.url}])
        lake.append(FAN_OUT)
        server.status = 500
        assert news(watch) == [(1, "block", True)]
        server.status = 200
        assert server.received == []
        assert news(watch) == news(watch) == []
    assert len(server.received) == 1


def test_a_check_of_a_staged_load_or_one_since_pruned_covers_nothing(lake):
    watch = watching(lake)
    [first] = watch.round()
    staged = watch.sentry.project.ledger.assessments.add(replace(first, id="0" * 12, staged=True))

    class Shown:
        def last(self, table):
            return polling.Checked(self.id, False, 0)

        def running(self, table):
            return None

    states = []
    for Shown.id in (first.id, staged.id, "pruned"):
        poller = polling.Poller(watch.sentry.project, polling.Memory(), Shown())
        states.append(poller.visit(watch.tables[0]).state)
    assert states == ["current", "changed", "changed"]
