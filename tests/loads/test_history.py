"""What a table's history holds, and what moves its limits."""

import sqlite3
import zlib
from contextlib import closing
from datetime import timedelta

import duckdb
import pytest

from sentry_dagster.assessment.learned import learned as what_is_usual
from sentry_dagster.errors import RefusedError
from sentry_dagster.ledger import loads as stored
from tests.support.cli import run
from tests.support.daily import SETTINGS, checked, days, edited, extremes, in_cents, learned, load
from tests.support.lake import ORDERS, arrow, orders

STAGING = "main.sales_staging.orders"


def approve(sentry, table, **options):
    assert table.held
    sentry.approve(table.id, by="sales", reason="It is right", **options)


def history(sentry, source="check"):
    return [load for load in sentry.project.ledger.loads.history(ORDERS) if load.source == source]


def sql(lake, statement):
    with closing(sqlite3.connect(lake.folder / ".sentry/ledger.db")) as connection, connection:
        return connection.execute(statement).fetchall()


def test_one_approved_oddity_does_not_move_the_limits(lake):
    sentry = learned(lake)
    approve(sentry, load(lake, sentry, in_cents(days(40))))
    assert load(lake, sentry, days(41)).verdict == "pass"
    assert load(lake, sentry, in_cents(days(42))).held


def test_a_lasting_change_stops_holding_after_at_most_three_approvals(lake):
    sentry, holds = learned(lake), []
    for day in range(40, 46):
        rows = edited(in_cents(days(day, rows=600)), region="lower(region)", coupon="null")
        if (table := load(lake, sentry, rows)).held:
            holds.append(day)
            approve(sentry, table)
    assert (holds[0], holds[-1] <= 42, table.verdict) == (40, True, "pass")


def test_a_new_normal_moves_the_limits_at_once(lake):
    sentry = learned(lake)
    held = load(lake, sentry, edited(in_cents(days(40, rows=600)), region="lower(region)"))
    run("approve", held.id, "--new-normal", "--by", "sales", "--reason", "Cents", "-c", lake.config)
    for day in (41, 42):
        rows = edited(in_cents(days(day, rows=600)), region="lower(region)")
        assert load(lake, sentry, rows).load.findings == ()
    back = edited(days(43, rows=600), region="lower(region)")
    assert extremes(load(lake, sentry, back)) == {("values", "amount")}


def test_a_new_normal_needs_a_load(lake):
    sentry = learned(lake, table={"learn": False})
    lake.write(days(0, 10))
    with pytest.raises(RefusedError, match="judged no load"):
        approve(sentry, checked(sentry), new_normal=True)


def test_what_observe_mode_would_have_held_is_not_learned(lake):
    sentry = learned(lake, table={"mode": "observe"})
    for day in range(40, 44):
        table = load(lake, sentry, in_cents(days(day)))
        assert (table.would_hold, table.load.history) == (True, 40)
    assert load(lake, sentry, days(44)).verdict == "pass"


def test_a_load_that_was_undone_is_forgotten(lake):
    sentry = learned(lake)
    load(lake, sentry, days(40))
    approve(sentry, load(lake, sentry, in_cents(days(41))), new_normal=True)
    sentry.rollback(ORDERS, to=1, execute=True)
    assert [load.version for load in history(sentry)] == [1]
    assert load(lake, sentry, days(41)).verdict == "pass"
    sentry.project.ledger.loads.forget(ORDERS, 1)
    assert [load.version for load in history(sentry)] == [4]


def test_an_audit_judges_the_staged_load_and_publishing_learns_it(lake):
    sentry = learned(lake)
    lake.write(f"{days(0, 39)} union all {in_cents(days(40))}", STAGING)
    assert ("values", "amount") in extremes(sentry.audit(ORDERS).tables[0])
    lake.write(days(0, 40), STAGING)
    audit = sentry.audit(ORDERS)
    assert (audit.verdict, history(sentry)) == ("pass", [])
    sentry.publish(audit.id)
    assert [load.version for load in history(sentry)] == [1]


def test_a_backtest_finds_the_bad_load_and_records_nothing(lake):
    lake.write(days(0, 39))
    for rows in (days(40), in_cents(days(41)), days(42)):
        lake.append(rows)
    sentry = lake.sentry(tables={ORDERS: SETTINGS})
    replays = sentry.backtest(ORDERS).commits
    assert [(r.verdict.holds, r.held_since) for r in replays] == [
        *((False, None), (False, None), (True, None), (True, 2))
    ]
    assert sentry.project.ledger.loads.history(ORDERS) == []


def test_a_table_with_no_event_time_learns_from_its_versions(lake):
    for start in range(0, 1000, 100):
        lake.append(orders(start, start + 100))
    table = load(lake, lake.sentry(), orders(1000, 1020))
    assert (table.load.history, extremes(table)) == (9, {("volume", None)})


def test_a_ledger_with_no_loads_learns_from_the_versions_that_it_accepted(lake):
    sentry = learned(lake)
    load(lake, sentry, days(40))
    assert load(lake, sentry, in_cents(days(41))).held
    sentry.rollback(ORDERS, execute=True)
    load(lake, sentry, days(41))
    sql(lake, "delete from sentry_loads")
    table = load(lake, sentry, in_cents(days(42)))
    assert (table.held, table.load.history) == (True, 42)


def test_a_duckdb_view_learns_from_its_profiles(lake):
    def write(statement, rows):
        with duckdb.connect(lake.folder / "shop.duckdb") as connection:
            connection.register("arrived", arrow(rows)).execute(statement)

    view = "create schema sales; create view sales.orders as from main.raw"
    write(f"create table raw as from arrived; {view}", days(0, 4))
    sentry = lake.sentry(backend={"type": "duckdb", "path": "shop.duckdb"})
    for day in (7, 8, 9, 10, 11, 14, 15, 16, 17):
        assert not (table := checked(sentry)).held
        write("insert into raw from arrived", days(day))
    assert (table.rules, checked(sentry).load.history) == ((), 8)
    wrong = edited(days(18), amount="amount * 10", email="if(items = 1, null, email)")
    write("insert into raw from arrived", wrong)
    assert extremes(checked(sentry)) == {("values", "amount"), ("nulls", "email")}


def test_a_full_refresh_with_new_keys_and_no_new_rows_is_no_repeat(lake):
    sentry = learned(lake, table={"full_refresh": True})
    for day in range(40, 50):
        lake.write(edited(days(0, day), order_id=f"order_id + {day * 10**8}"))
        assert checked(sentry).load.findings == ()


def test_a_warning_that_every_load_raises_stops(lake):
    lake.write(orders())
    sentry, verdicts = lake.sentry(), []
    sentry.check()
    for share in (15, 15, 15, 15, 15, 90):
        lake.delta().update({"amount": "amount + 1"}, predicate=f"order_id % 100 < {share}")
        verdicts.append(checked(sentry).verdict)
    assert verdicts == ["warn", "warn", "warn", "pass", "pass", "warn"]
    own = {"rules": [{"name": "rows-changed", "when": {"changed_pct_gt": 12}}]}
    lake.delta().update({"amount": "amount + 1"}, predicate="order_id % 100 < 15")
    assert checked(lake.sentry(policy=own)).verdict == "warn"


@pytest.mark.parametrize(
    "settings",
    [
        {"max_samples": 0},
        {"lineage": {"column_tags": {ORDERS: {"region": "pii", "email": "pii"}}}},
    ],
    ids=["no samples", "tagged"],
)
def test_masked_values_are_judged_but_never_stored_or_shown(lake, settings):
    sentry = learned(lake, **settings)
    table = load(lake, sentry, edited(days(40), region="replace(region, 'EMEA', 'Europe')"))
    assert ("categories", "region") in extremes(table)
    bodies = b"".join(
        zlib.decompress(body) for (body,) in sql(lake, "select body from sentry_loads")
    )
    kept = bodies.decode() + str(sql(lake, "select body from sentry_assessments"))
    assert "region" in bodies.decode()
    assert [value for value in ("EMEA", "Europe", "APAC", "@example") if value in kept] == []


def test_a_column_that_is_masked_later_keeps_its_history(lake):
    learned(lake)
    sentry = lake.sentry(tables={ORDERS: SETTINGS}, max_samples=0)
    assert "EMEA" not in str(sentry.learned(ORDERS))
    for day in (40, 41):
        assert load(lake, sentry, days(day)).load.findings == ()
    assert "EMEA" not in str(sentry.project.ledger.loads.history(ORDERS))
    table = load(lake, sentry, f"{days(42, 44)} and region <> 'EMEA'")
    assert ("categories", "region") in extremes(table)
    assert "EMEA" not in str(table.load)


def test_one_masked_date_is_not_stored(lake):
    sentry = learned(lake, lineage={"column_tags": {ORDERS: {"placed_at": "pii"}}})
    assert not load(lake, sentry, f"{days(39, rows=400)} and i = 300").held
    assert history(sentry)[-1].summary.new["placed_at"].size is None


def test_a_gross_update_that_is_the_new_normal_passes(lake):
    def locked(rows):
        return (
            f"select *, if(order_id >= {rows - 30}, 'w', null) as worker from ({orders(0, rows)})"
        )

    lake.write(locked(1000))
    sentry = lake.sentry()
    checked(sentry)
    lake.write(locked(1030))
    approve(sentry, checked(sentry), new_normal=True)
    lake.write(locked(1060))
    assert not checked(sentry).held


def test_the_history_is_bounded_and_pruning_keeps_it(lake, monkeypatch):
    monkeypatch.setattr(stored, "KEPT_LOADS", 30)
    sentry = learned(lake)
    for day in (40, 41):
        assert load(lake, sentry, days(day)).verdict == "pass"
    lake.append(days(42, rows=20_000))
    approve(sentry, checked(sentry))
    assert sentry.prune(timedelta(0)) > 0
    ((entries, largest),) = sql(lake, "select count(*), max(length(body)) from sentry_loads")
    assert (entries, largest < 2000) == (30, True)
    assert len(history(sentry, "count")[0].summary.added_periods) == 14
    assert load(lake, sentry, in_cents(days(43))).held


def test_what_was_learned_can_be_read(lake):
    sentry = learned(lake)
    found = what_is_usual(sentry.project, ORDERS)
    bands = {statistic.band.statistic: statistic.band for statistic in found.statistics}
    assert (found.loads, found.event_time, found.note) == (40, "order_date", None)
    assert 180 < bands["The number of rows for 2024-02-09"].value < 220
    amount, coupons = bands["The typical `amount`"], bands["The share of NULLs in `coupon`"]
    assert amount.low < 80 < amount.value < 95 < amount.high
    assert coupons.value == pytest.approx(0.75, abs=0.05)
    assert (
        "turned off" in what_is_usual(lake.sentry(defaults={"learn": False}).project, ORDERS).note
    )
