"""The sensors behind the real Databricks clients, on the loopback warehouse."""

import threading

import pytest

from tests.support.lake import ORDERS
from tests.support.sensors import Clock, Ticks

pytestmark = [pytest.mark.slow, pytest.mark.spark]

YEAR = 365 * 24 * 3600


def test_a_cold_warehouse_holds_up_no_tick_and_an_idle_one_gets_no_statement(
    warehouse, monkeypatch
):
    def configure(budget):
        sensors = {"time_budget": budget, "drift": {"costly_interval": "365d"}}
        return warehouse.configure(tables={ORDERS: {"keys": "id"}}, sensors=sensors)

    warehouse.sql(f"CREATE TABLE {ORDERS} AS SELECT id FROM range(10)")
    clock, started = Clock(monkeypatch), threading.Event()
    ticks = Ticks("sentry_drift", configure("2s"))
    warehouse.before("", started.wait)
    try:
        assert (ticks.tick(), "gave no answer within 2 s" in ticks.said) == ([], True)
    finally:
        started.set()
    configure("25s")
    assert ticks.step().success

    warehouse.sql(f"INSERT INTO {ORDERS} VALUES (1)")
    warehouse.statements.clear()
    assert (ticks.tick(), ticks.tick(), warehouse.statements) == ([], [], [])
    clock.ahead = YEAR
    assert (len(ticks.tick()), len(ticks.reported)) == (1, 1)


def test_unity_catalog_s_consumers_are_copied_and_loaded_with_no_statement(warehouse):
    warehouse.record_lineage(ORDERS, "main.finance.export")
    config = warehouse.configure(tables={ORDERS: {}}, lineage={"type": "databricks"})
    ticks = Ticks("sentry_lineage", config)
    [request] = ticks.tick()
    assert warehouse.statements == []
    assert ticks.execute(request).success
    warehouse.statements.clear()
    ticks.reload()
    keys = {spec.key.to_user_string() for spec in ticks.defs.resolve_all_asset_specs()}
    assert ("outside/table/main/finance/export" in keys, warehouse.statements) == (True, [])
