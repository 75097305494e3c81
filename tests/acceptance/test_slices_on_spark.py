"""A slice's condition, as Spark runs it on real Delta tables."""

from datetime import UTC, datetime

import pytest

from sentry_dagster.acceptance.slices.gate import named_clearance
from sentry_dagster.acceptance.slices.judge import judge_slice
from sentry_dagster.model.slice import Partitions, Slice

pytestmark = [pytest.mark.spark, pytest.mark.slow, pytest.mark.exhaustive]
ORDERS = "main.sales.orders"
TIMES = {"day": "date", "instant": "timestamp", "wall clock": "timestamp_ntz", "text": "string"}


def rows(first, last, day):
    times = (f"CAST('2026-03-0{day}' AS {kind}) AS `{name}`" for name, kind in TIMES.items())
    shop = "IF(id % 2 = 0, 'Bob\\'s', 'b') AS shop"
    return f"SELECT id AS order_id, {shop}, {', '.join(times)} FROM range({first}, {last})"


def test_partitions_of_every_type_are_judged_on_a_warehouse(warehouse):
    mapped = "TBLPROPERTIES ('delta.columnMapping.mode' = 'name')"
    warehouse.sql(f"CREATE TABLE {ORDERS} PARTITIONED BY (day) {mapped} AS {rows(0, 10, 1)}")
    settings = {"keys": "order_id", "hold": "affected", "where": "order_id >= 0", "learn": False}
    sentry = warehouse.sentry(tables={ORDERS: settings}, max_samples=0)
    sentry.check()
    warehouse.sql(f"INSERT INTO {ORDERS} {rows(10, 20, 2)} UNION ALL {rows(0, 1, 3)}")
    [held] = sentry.check().tables

    def on(column, day):
        window = tuple(datetime(2026, 3, number, tzinfo=UTC) for number in (day, day + 1))
        return judge_slice(sentry.project, held, Slice((Partitions(column, (), (window,)),)))

    assert on("day", 2) == (True, "its change passes the policy on its own")
    assert on("instant", 3) == (
        False,
        "that has changed, and some of its keys are in other partitions too",
    )
    assert [on(column, 1)[0] for column in ("wall clock", "text")] == [True, True]
    assert "fan-out" in named_clearance(sentry.project, ORDERS, {"shop": "Bob's"}).slices[0].reason
