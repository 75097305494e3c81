"""The workflows from end to end, on the stand-in warehouse."""

import pytest
import yaml

from sentry_dagster.acceptance.live_table import read_live_table
from sentry_dagster.acceptance.published import inherit_publication
from sentry_dagster.errors import ReadError, TableHeldError
from sentry_dagster.model.names import TableName
from tests.support.cli import run
from tests.support.manual import DOCS, commands

pytestmark = [pytest.mark.spark, pytest.mark.slow]

ORDERS = "main.sales.orders"
CREATE = f"CREATE TABLE {ORDERS} AS SELECT id AS order_id, id % 50 AS amount FROM range(100)"
SETTINGS = {"tables": {ORDERS: {"keys": "order_id"}}, "max_samples": 0}


@pytest.mark.exhaustive
def test_a_bad_load_is_held_through_upkeep_and_a_rollback_clears_it(warehouse):
    warehouse.sql(CREATE)
    sentry = warehouse.sentry(**SETTINGS)
    assert sentry.check().verdict == "pass"
    warehouse.sql(f"INSERT INTO {ORDERS} VALUES (1, 1)", f"OPTIMIZE {ORDERS}")
    with pytest.raises(TableHeldError):
        sentry.gate(ORDERS)
    (held,) = sentry.check().tables
    assert (held.verdict, held.rollback.version) == ("block", 0)
    assert 0 < held.cost.statements <= 8
    assert sentry.rollback(ORDERS, execute=True).restored.version == 3
    warehouse.sql(f"ALTER TABLE {ORDERS} SET TBLPROPERTIES ('tidied' = 'yes')")
    warehouse.deny("sentry_new")
    sentry.gate(ORDERS)
    assert warehouse.sql(f"SELECT count(*) FROM {ORDERS}") == [(100,)]


@pytest.mark.exhaustive
def test_a_write_just_before_a_rollback_or_a_publish_is_named_and_nothing_is_inherited(warehouse):
    warehouse.sql(CREATE, CREATE.replace(ORDERS, "dev.sales.orders"))
    sentry = warehouse.sentry(**SETTINGS)
    sentry.check()
    audit = sentry.audit(ORDERS, "dev.sales.orders")
    late = f"INSERT INTO {ORDERS} VALUES (500, 1)"
    warehouse.before("REPLACE WHERE|RESTORE", lambda: warehouse.sql(late), times=2)
    lost = r"version {} \(WRITE by deployer@example.com\) landed just before"
    with pytest.raises(ReadError, match=lost.format(1)):
        sentry.publish(audit.id)
    assert (
        inherit_publication(sentry.project, read_live_table(sentry.project, TableName(ORDERS)))
        is None
    )
    with pytest.raises(ReadError, match=lost.format(3)) as raised:
        sentry.rollback(ORDERS, to=0, execute=True)
    assert sentry.status().tables[0].accepted.version == 0
    warehouse.sql(str(raised.value).rpartition(": ")[2])
    assert warehouse.sql(f"SELECT max(order_id) FROM {ORDERS}") == [(500,)]


@pytest.mark.exhaustive
def test_an_expired_base_is_compared_with_its_stored_profile(warehouse):
    warehouse.sql(CREATE)
    sentry = warehouse.sentry(**SETTINGS)
    sentry.check()
    warehouse.sql(f"DELETE FROM {ORDERS} WHERE order_id < 10")
    warehouse.expire(ORDERS, before=1)
    (held,) = sentry.check().tables
    assert (held.verdict, held.diff.method, held.diff.rows.removed) == (
        "needs_human",
        "profile",
        10,
    )
    assert held.rollback is None


@pytest.mark.exhaustive
def test_failed_expectations_reach_the_verdict(warehouse):
    warehouse.sql(CREATE)
    warehouse.describe(ORDERS, type="MATERIALIZED_VIEW")
    warehouse.record_expectations(ORDERS, "update", {"orders": 3})
    rule = {"name": "quality", "when": {"expectation_failures_gt": 2}, "then": "block"}
    assert warehouse.sentry(**SETTINGS, policy={"rules": [rule]}).check().verdict == "block"


@pytest.mark.exhaustive
def test_the_manuals_set_up_lists_a_schema_and_proposes_keys(warehouse, tmp_path, monkeypatch):
    warehouse.sql(CREATE, "CREATE TABLE main.sales.lines (n int NOT NULL, PRIMARY KEY (n))")
    monkeypatch.setenv("DATABRICKS_WAREHOUSE_ID", "test")
    codes = [run(*words, cwd=tmp_path).code for words in commands(DOCS / "databricks.md")]
    tables = yaml.safe_load((tmp_path / "sentry.yml").read_text())["tables"]
    assert codes == [0, 0]
    assert tables == {"main.sales.lines": {"keys": ["n"]}, ORDERS: {"keys": ["order_id"]}}
