"""A whole incident: Dagster, the real connector and SDK, and Delta Lake behind them."""

import dagster as dg
import pytest

from sentry_dagster import protect
from tests.support.lake import ORDERS
from tests.support.runs import T, blank_instance, run
from tests.support.standin.server import TABLES

pytestmark = [pytest.mark.spark, pytest.mark.slow]


def test_a_bad_write_is_held_and_rolled_back_and_its_reader_is_rebuilt(warehouse):
    warehouse.sql(
        f"CREATE TABLE {ORDERS} (order_id bigint NOT NULL, PRIMARY KEY (order_id))",
        f"INSERT INTO {ORDERS} FROM range(100)",
    )
    warehouse.sentry(tables={ORDERS: {}}, max_samples=0).check()
    read, instance = [], blank_instance()

    @dg.asset(key=T)
    def orders():
        warehouse.sql(f"INSERT INTO {ORDERS} FROM range(40)")

    @dg.asset(deps=[T])
    def revenue():
        read.extend(warehouse.sql(f"SELECT count(*) FROM {ORDERS}"))

    defs = protect(dg.Definitions(assets=[orders, revenue]), warehouse.config)

    def launch(name):
        config = {"ops": {name: {"config": {"table": ORDERS}}}}
        return defs.resolve_job_def(f"sentry_{name}").execute_in_process(config, instance)

    held = run(defs, instance=instance)
    assert (held.made, read) == ({"orders"}, [])
    assert "40 new duplicate keys" in held.checks["policy"].description
    assert TABLES + ORDERS in warehouse.server.requests  # The key came through the SDK.
    assert run(defs, ["revenue"], instance).made == set()

    checks = launch("rollback").get_asset_check_evaluations()
    assert {check.passed for check in checks} == {True}
    assert [row[4] for row in warehouse.sql(f"DESCRIBE HISTORY {ORDERS} LIMIT 1")] == ["RESTORE"]

    assert launch("rebuild").success
    assert read == [(100,)]
