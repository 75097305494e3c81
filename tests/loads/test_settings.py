"""`event_time`, `learn`, `purge` and the condition `load_anomaly`."""

import pytest

from sentry_dagster.diff.plan import SidePlan
from sentry_dagster.errors import ConfigError
from sentry_dagster.loads.plan import LoadPlan
from sentry_dagster.model.diff import DiffOptions
from sentry_dagster.model.load import LoadOptions
from sentry_dagster.model.schema import Column, DataType, TableSchema
from tests.support.daily import SETTINGS, checked, days, edited, extremes, in_cents, learned, load
from tests.support.lake import ORDERS, orders

PURGE = {"purge": "order_date < date '2024-01-08'"}


@pytest.mark.parametrize(
    ("names", "partition", "chosen"),
    [
        (["_loaded_at", "updated_at", "due_date", "shipped_at", "orderDate"], (), "orderDate"),
        (["created_at", "day"], ("day",), "day"),
        (["birth_date", "ingested_at"], (), "ingested_at"),
        (["valid_to", "last_seen"], (), None),
    ],
)
def test_the_event_time_is_found_by_name(names, partition, chosen):
    schema = TableSchema(tuple(Column(n, DataType("date")) for n in names), partition_by=partition)
    found = LoadPlan(SidePlan(schema, DiffOptions()), LoadOptions()).event_time
    assert (found and found.name) == chosen


def test_another_event_time_is_learned_afresh(lake):
    learned(lake)
    sentry = lake.sentry(tables={ORDERS: {**SETTINGS, "event_time": "PLACED_AT"}})
    table = load(lake, sentry, days(40))
    assert (table.verdict, table.load.event_time, table.load.history) == ("pass", "placed_at", 40)


@pytest.mark.parametrize(
    ("setting", "error"),
    [
        ({"event_time": "order_day"}, "event_time: there is no date or timestamp 'order_day'"),
        ({"learn": {"skip": ["emial"]}}, "learn.skip: there is no column 'emial'"),
        ({"purge": "ordered < 3"}, "purge: there is no column 'ordered'"),
        ({"purge": "select 1"}, "purge: 'select 1' "),
        ({"purge": "nonesuch(order_date)"}, "purge: 'nonesuch(order_date)' does not fit"),
    ],
)
def test_a_setting_that_does_not_fit_is_refused(lake, setting, error):
    lake.write(days(0))
    lake.append(days(1))
    with pytest.raises(ConfigError) as raised:
        lake.sentry(tables={ORDERS: {**SETTINGS, **setting}}).check()
    assert error in str(raised.value)


def test_defaults_may_name_columns_that_a_table_lacks(lake):
    lake.write(orders())
    defaults = {"event_time": "order_date", "learn": {"skip": ["note"]}, **PURGE}
    assert load(lake, lake.sentry(defaults=defaults), orders(1000, 1010)).verdict == "pass"


def test_learning_can_be_turned_off_or_skip_a_column(lake):
    sentry = learned(lake, table={"learn": {"skip": ["amount"]}})
    assert load(lake, sentry, in_cents(days(40))).verdict == "pass"
    sentry = lake.sentry(tables={ORDERS: {**SETTINGS, "learn": False}})
    table = load(lake, sentry, edited(days(41), email="null"))
    assert (table.verdict, table.load) == ("pass", None)


@pytest.mark.parametrize(
    ("sensitivity", "verdict"), [("low", "pass"), ("normal", "warn"), ("high", "needs_human")]
)
def test_sensitivity_moves_the_limits(lake, sensitivity, verdict):
    sentry = learned(lake, table={"learn": {"sensitivity": sensitivity}})
    rows = edited(days(40, 43), items="if(order_id % 23 = 0, null, items)")
    assert load(lake, sentry, rows).verdict == verdict


@pytest.mark.parametrize("learn", [True, False])
def test_a_declared_purge_passes_and_covers_nothing_else(lake, learn):
    sentry = learned(lake, table={**PURGE, "learn": learn})
    lake.delta().delete("order_date < '2024-01-06'")
    assert checked(sentry).verdict == "pass"
    lake.delta().delete("order_date < '2024-01-10'")
    table = checked(sentry)
    assert (table.held, table.rules[0].name) == (True, "rows-removed")
    assert "outside the purge" in table.rules[0].reason
    assert not learn or table.load.removed_periods == ("2024-01-08", "2024-01-09")


def test_a_purge_reads_the_clock_and_does_not_cover_nulls(lake):
    lake.write(edited(days(0, 9), order_date="if(items = 1, null, order_date)"))
    settings = {**SETTINGS, "purge": "order_date < current_date - interval 13 months"}
    sentry = lake.sentry(tables={ORDERS: settings})
    sentry.check()
    lake.delta().delete("items = 2")
    assert checked(sentry).verdict == "pass"
    lake.delta().delete("items = 1")
    assert checked(sentry).held


def test_a_rule_narrows_by_aspect_and_column(lake):
    def rule(name, **when):
        return {"name": name, "when": {"load_anomaly": "unusual", **when}, "then": "block"}

    rules = [
        rule("money", aspect=["values", "nulls"], column="AMOUNT"),
        rule("counts", aspect="volume"),
        rule("places", column="region"),
    ]
    sentry = learned(lake, policy={"rules": rules})
    table = load(lake, sentry, in_cents(days(40)))
    assert ([r.name for r in table.rules], extremes(table)) == (["money"], {("values", "amount")})
    with pytest.raises(ConfigError, match="`aspect` needs `load_anomaly`"):
        lake.sentry(policy={"rules": [{"when": {"aspect": "volume"}}]}).check()
