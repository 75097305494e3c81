"""Observe mode, backtests, bypasses, alerts and pruning."""

import logging
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from sentry_dagster import ConfigError, LedgerError, TableHeldError
from sentry_dagster.acceptance.bypass import VARIABLE, parse_bypass
from sentry_dagster.project import Caller
from tests.support.lake import FAN_OUT, ORDERS, orders
from tests.support.webhook import webhook_server

DEAD_LEDGER = "sqlite:///sentry.yml/ledger.db"


@pytest.fixture
def bad(lake):
    lake.write(orders())
    lake.append(FAN_OUT)
    return lake


def in_hours(hours):
    return (datetime.now(UTC) + timedelta(hours=hours)).isoformat()


def test_observe_mode_records_the_verdict_halts_nothing_and_moves_the_base(bad):
    sentry = bad.sentry(mode="observe")
    clearance = sentry.gate(ORDERS)
    assert "would have been held (block) by fan-out" in clearance.message
    assert not sentry.check().reaches("warn")
    bad.append(orders(1000, 1001))
    assert (sentry.check().verdict, sentry.check().tables[0].base.version) == ("pass", 1)
    assert bad.sentry(mode="observe", ledger=DEAD_LEDGER).gate(ORDERS).open


def test_one_table_can_be_enforced_while_the_rest_are_observed(bad):
    tables = {ORDERS: {"keys": "order_id", "mode": "enforce"}, "main.sales.absent": {}}
    sentry = bad.sentry(mode="observe", tables=tables)
    assert [table.held for table in sentry.check().tables] == [True, False]


def test_an_unreachable_ledger_shuts_the_gate_and_is_named(lake):
    lake.write(orders())
    with pytest.raises(TableHeldError, match=r"ledger at .* cannot be used"):
        lake.sentry(ledger=DEAD_LEDGER).gate(ORDERS)


def test_a_backtest_tells_new_faults_from_standing_ones_and_changes_nothing(bad):
    bad.append(orders(1000, 1010))
    bad.delta().optimize.compact()
    bad.write(orders(0, 1010))
    bad.delta().delete("order_id < 100")
    sentry = bad.sentry()
    found = [
        (r.commit.version, [rule.name for rule in r.rules], r.held_since)
        for r in sentry.backtest(ORDERS).commits
    ]
    assert found == [
        (0, [], None),
        (1, ["fan-out"], None),
        (2, ["fan-out"], 1),
        (4, [], None),
        (5, ["rows-removed"], None),
    ]
    assert [r.commit.version for r in sentry.backtest(ORDERS, limit=1).commits] == [5]
    assert not (bad.folder / ".sentry").exists()
    assert bad.delta().version() == 5


def test_a_backtest_says_what_it_could_not_read(bad):
    bad.write(orders())
    bad.vacuum()
    bad.append(FAN_OUT)
    result = bad.sentry().backtest(ORDERS)
    assert [replay.held for replay in result.commits] == [True]
    assert "2 earlier commits" in result.notes[0]


@pytest.mark.parametrize("table", [ORDERS, None])
def test_a_bypass_opens_the_gate_loudly_and_accepts_nothing(bad, table):
    sentry = bad.sentry()
    sentry.check()
    sentry.bypass(table, reason="month end", by="finance")
    assert "BYPASS" in sentry.gate(ORDERS).message
    status = sentry.status().tables[0]
    assert (status.state, status.accepted, status.bypass.reason) == ("held", None, "month end")
    assert len(sentry.end_bypass(table)) == 1
    with pytest.raises(TableHeldError):
        sentry.gate(ORDERS)
    assert "bypassed" in [event.kind for event in sentry.history(ORDERS)]


def test_a_bypass_in_the_environment_needs_no_ledger(bad, monkeypatch):
    sentry = bad.sentry(ledger=DEAD_LEDGER)
    with pytest.raises(LedgerError) as refusal:
        sentry.bypass(ORDERS, reason="a=b; c")
    monkeypatch.setenv(VARIABLE, str(refusal.value).splitlines()[-1])
    assert sentry.gate(ORDERS).bypass.reason == "a=b; c"


@pytest.mark.parametrize(("table", "hours"), [("main.sales.other", 1), ("*", -1)])
def test_a_bypass_that_has_ended_or_is_for_another_table_opens_nothing(
    bad, monkeypatch, table, hours
):
    monkeypatch.setenv(VARIABLE, f"table={table}; until={in_hours(hours)}; reason=x")
    with pytest.raises(TableHeldError, match="fan-out"):
        bad.sentry().gate(ORDERS)


@pytest.mark.parametrize(
    "text",
    [
        "1",
        "table=*; reason=x",
        "table=*; until=soon; reason=x",
        "table=*; until=2999-01-01; reason=x",
        "table=*; until=2020-01-01; reason= ",
    ],
)
def test_a_bypass_needs_a_table_a_near_end_and_a_reason(text):
    with pytest.raises(ConfigError, match="the tag"):
        parse_bypass(text, "the tag")


class TestAlerts:
    @pytest.fixture
    def server(self):
        with webhook_server() as server:
            yield server

    def open(self, lake, *alerts):
        lineage = {"edges": {ORDERS: ["revenue"]}, "owners": {"revenue": "finance"}}
        caller = Caller(run_url=lambda: "https://dagster.example/runs/1")
        return lake.sentry(caller, alerts=list(alerts), lineage=lineage)

    def test_one_goes_to_the_owners_for_each_hold_and_then_an_all_clear(self, bad, server):
        sentry = self.open(
            bad,
            {"url": f"{server.url}/finance", "owners": "Finance"},
            {"url": f"{server.url}/hr", "owners": "hr"},
        )
        for start in (1000, 1001):
            sentry.check()
            bad.append(orders(start, start + 1))
        sentry.rollback(ORDERS, execute=True)
        bad.append(FAN_OUT)
        sentry.approve(sentry.check().id, by="sales", reason="meant", force=True)
        assert [(path, body["event"]) for path, body in server.received] == [
            ("/finance", event) for event in ("held", "cleared", "held", "cleared")
        ]
        first = server.received[0][1]
        assert (first["link"], first["notify"]) == ("https://dagster.example/runs/1", ["finance"])
        assert "sentry-dagster rollback" in first["next_step"]

    def test_a_failed_delivery_changes_no_verdict_and_is_sent_later(self, bad, server, caplog):
        caplog.set_level(logging.INFO)
        sentry = self.open(bad, {"url": f"{server.url}/s3cret"})
        server.status = 404
        assert sentry.check().verdict == "block"
        server.status = 200
        sentry.check()
        sentry.check()
        assert len(server.received) == 1
        assert "HTTP 404" in caplog.text
        assert "s3cret" not in caplog.text
        assert b"s3cret" not in (bad.folder / ".sentry/ledger.db").read_bytes()


def test_status_lists_what_is_not_covered(bad):
    sentry = bad.sentry(lineage={"edges": {ORDERS: ["main.sales.revenue", "job:export"]}})
    assert sentry.status().not_covered == ("main.sales.revenue",)


def test_pruning_keeps_accepted_versions_approvals_and_the_hold(lake):
    lake.write(orders())
    sentry = lake.sentry()
    sentry.check()
    lake.delta().delete("order_id < 100")
    approved = sentry.approve(sentry.check().id, by="sales", reason="archived")
    for query in (orders(1000, 1001), orders(1001, 1002), orders(1000, 1001)):
        lake.append(query)
        held = sentry.check()
    assert sentry.prune(timedelta(days=1)) == 0
    assert sentry.prune(timedelta(0)) == 2
    (kept,) = sentry.assessment(approved.id).tables
    assert kept == replace(approved.tables[0], rollback=None, reverts=())
    assert sentry.check().id == held.id
    sentry.rollback(ORDERS, to=0, execute=True)
    assert sentry.gate(ORDERS).assessment.diff.rows.candidate == 1000
