"""Assertions on real Spark and Delta Lake, through the `databricks` and `spark` backends."""

import pytest

from sentry_dagster.errors import ConfigError
from tests.support.assertions import (
    ALL_FAILED,
    BAD,
    CUSTOMERS,
    EVERY_KIND,
    NEW,
    ROWS,
    failures,
    row,
)
from tests.support.lake import ORDERS, arrow

pytestmark = [pytest.mark.spark, pytest.mark.slow]

NO_RULES = {"policy": {"rules": []}, "defaults": {"learn": False}}


def fill(site, catalog="main"):
    """Write the orders and the customers. Return their names, and every kind of assertion."""
    orders, customers = (name.replace("main", catalog) for name in (ORDERS, CUSTOMERS))
    site.write(customers, arrow("select range as customer_id from range(50)"))
    site.write(orders, arrow(ROWS))
    parent = {"references": f"{customers}.customer_id"}
    return orders, customers, [a | parent if "references" in a else a for a in EVERY_KIND]


def of_assertions(site):
    return [sql for sql in site.statements if "sentry_values_" in sql or "flag_0" in sql]


def test_every_kind_fails_on_a_warehouse_and_masked_values_stay_there(warehouse):
    _, _, assertions = fill(warehouse)
    warehouse.write(ORDERS, arrow(f"{ROWS} union all {BAD}"))
    sentry = warehouse.sentry(
        tables={ORDERS: {"keys": ["order_id"], "assert": assertions}},
        lineage={"type": "static", "column_tags": {ORDERS: {"email": ["pii"]}}},
        **NO_RULES,
    )
    (found,) = sentry.check().tables
    assert failures(found) == ALL_FAILED
    examples = {result.name: result.examples for result in found.assertions}
    assert examples["positive"] == ({"order_id": "2000", "amount": "-1.00"},)
    assert examples["email"] == ({"order_id": "2004", "email": "***"},)
    counts, details = of_assertions(warehouse)
    assert "cell_" not in counts
    assert "cell_2" in details
    assert "cell_4" not in details, "the masked column is not selected"


@pytest.mark.exhaustive
def test_fifty_assertions_are_one_statement_on_the_change_data_feed(warehouse, monkeypatch):
    # The search for the write to revert assesses again, which is not what is counted here.
    monkeypatch.setattr("sentry_dagster.acceptance.check.clearing_reverts", lambda *_: ())
    fill(warehouse)
    warehouse.write("main.sales.new", arrow(f"{NEW} union all {row(2000, amount=-100)}"))
    warehouse.sql(
        f"ALTER TABLE {ORDERS} SET TBLPROPERTIES (delta.enableChangeDataFeed = true)",
        f"UPDATE {ORDERS} SET amount = -100 WHERE order_id = 901",
        f"UPDATE {ORDERS} SET region = 'NA' WHERE order_id = 901",
    )
    assertions = [{"sql": f"amount >= -{n}"} for n in range(48)] + EVERY_KIND[5:8:2]
    orders = {"keys": ["order_id"], "assert": assertions, "max_samples": 0}
    sentry = warehouse.sentry(tables={ORDERS: orders}, lineage={"type": "static"}, **NO_RULES)
    assert sentry.check().verdict == "pass"

    warehouse.sql(
        f"INSERT INTO {ORDERS} SELECT * FROM main.sales.new",
        f"UPDATE {ORDERS} SET amount = 1, code = 'c1' WHERE order_id = 2000",
    )
    warehouse.statements.clear()
    (found,) = sentry.check().tables
    assert failures(found) == {"one-code": 1}, "the negative amount was mended before the check"
    assert found.assertions[0].old_rows == 1
    (statement,) = of_assertions(warehouse)
    assert "table_changes" in statement


@pytest.mark.exhaustive
def test_every_workflow_on_the_spark_backend(spark_lake):
    orders, customers, assertions = fill(spark_lake, "spark_catalog")
    staging = "spark_catalog.staging.orders"
    spark_lake.write(staging, arrow(f"{ROWS} union all {BAD}"))
    table = {"keys": ["order_id"], "assert": assertions, "staging": staging, "max_samples": 0}
    sentry = spark_lake.sentry(
        tables={orders: table, customers: {}},
        sandbox_schema="spark_catalog.sentry_sandbox",
        **NO_RULES,
    )
    assert sentry.check().verdict == "pass"
    assert failures(sentry.audit(orders).tables[0]) == ALL_FAILED
    assert failures(sentry.assess(candidates={orders: staging}).tables[0]) == ALL_FAILED
    insert = f"INSERT INTO {orders} SELECT * FROM {staging} WHERE order_id >= 2000"
    assert failures(sentry.preview_write(insert, orders).tables[0]) == ALL_FAILED
    spark_lake.sql(insert)
    assert {rule.name for rule in sentry.backtest(orders, 1).commits[0].rules} == set(ALL_FAILED)
    spark_lake.sql(f"DELETE FROM {customers} WHERE customer_id > 38")
    assert failures(sentry.check([customers]).tables[0]) == {f"{orders}: known-customer": 1}


@pytest.mark.exhaustive
def test_segments_faulty_sql_removed_parents_and_proposals_on_a_warehouse(warehouse):
    _, _, every_kind = fill(warehouse)
    assertions = [
        {"name": "positive", "column": "amount", "min": 0},
        {"name": "cast", "sql": "CAST(if(order_id < 1000, '1', email) AS int) > 0"},
        every_kind[6],
    ]
    tables = {ORDERS: {"keys": ["order_id"], "assert": assertions}, CUSTOMERS: {}}
    sentry = warehouse.sentry(tables=tables, lineage={"type": "static"}, **NO_RULES)
    assert "{column: status, not_null: true, in: [new, paid]}" in sentry.propose([ORDERS]).yaml

    bad = "if(region = 'EMEA', -order_id, amount)::decimal(10, 2) as amount"
    warehouse.write(ORDERS, arrow(f"{ROWS} union all select * replace ({bad}) from ({NEW})"))
    positive, cast, known = sentry.check([ORDERS]).tables[0].assertions
    assert [(s.column, s.value, s.affected) for s in positive.segments] == [("region", "EMEA", 50)]
    assert "CAST_INVALID_INPUT" in cast.error
    assert "shop.test" not in cast.error
    assert known.passed

    warehouse.sql(f"DELETE FROM {CUSTOMERS} WHERE customer_id > 38")
    assert sentry.check([CUSTOMERS]).tables[0].assertions[0].examples == ({"customer_id": "39"},)

    tables[ORDERS]["assert"] = [{"sql": "no_such_function(amount)"}]
    with pytest.raises(ConfigError, match=r"sentry.yml:\d+: it does not fit"):
        warehouse.sentry(tables=tables, lineage={"type": "static"}, **NO_RULES).check([ORDERS])


@pytest.mark.exhaustive
def test_undoing_a_parent_on_a_warehouse_finds_its_orphans(warehouse):
    _, _, every_kind = fill(warehouse)
    parent = {"keys": ["customer_id"], "assert": [{"column": "customer_id", "max": 60}]}
    tables = {ORDERS: {"keys": ["order_id"], "assert": every_kind[6:7]}, CUSTOMERS: parent}
    sentry = warehouse.sentry(tables=tables, lineage={"type": "static"}, **NO_RULES)
    sentry.check([CUSTOMERS])
    warehouse.sql(
        f"INSERT INTO {CUSTOMERS} VALUES (70), (71)",
        f"UPDATE {ORDERS} SET customer_id = 70 WHERE order_id = 900",
    )
    (orphans,) = sentry.revert(CUSTOMERS, version=1).orphans
    assert orphans.examples == ({"customer_id": "70"},)
    done = sentry.rollback(CUSTOMERS, execute=True)
    assert failures(done.assessment) == {orphans.name: 1}
