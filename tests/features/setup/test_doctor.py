import duckdb
import pytest

from tests.support.cli import run
from tests.support.datahub import hub  # noqa: F401
from tests.support.lake import FAN_OUT, ORDERS, orders
from tests.support.standin.catalog import GROUP, USER

pytestmark = pytest.mark.slow


def doctor(config, *tables):
    """The exit code, and the probes by subject and name."""
    ran = run("doctor", *tables, "--config", config, "--format", "json")
    return ran.code, {(probe["subject"], probe["name"]): probe for probe in ran.json["probes"]}


def unwell(probes):
    return {key: probe["health"] for key, probe in probes.items() if probe["health"] != "ok"}


def test_a_sound_lake_passes_and_is_not_written(lake):
    lake.write(orders())
    code, probes = doctor(lake.configure())
    assert (code, unwell(probes), lake.delta().version()) == (0, {}, 0)
    assert {name for _, name in probes} == {"connection", "read", "settings", "retention", "write"}
    assert "All 6 tests passed" in run("doctor", cwd=lake.folder).out


def test_a_missing_root_fails_and_a_missing_table_warns(lake):
    code, probes = doctor(lake.configure())
    assert (code, unwell(probes)["delta", "connection"]) == (1, "fail")
    lake.write(orders(), "main.sales.other")
    code, probes = doctor(lake.config)
    assert (code, unwell(probes)) == (0, {(ORDERS, "read"): "warn"})


def test_a_dead_ledger_and_a_misspelt_key_are_both_reported(lake):
    lake.write(orders())
    config = lake.configure(ledger="sqlite:///sentry.yml/db", tables={ORDERS: {"keys": "orderid"}})
    code, probes = doctor(config)
    assert (code, unwell(probes)) == (
        1,
        {("ledger", "write"): "fail", (ORDERS, "settings"): "fail"},
    )
    assert "Did you mean 'order_id'" in probes[ORDERS, "settings"]["detail"]


def test_a_held_table_whose_accepted_version_was_vacuumed_has_no_way_back(lake):
    lake.write(orders())
    sentry = lake.sentry()
    sentry.check()
    lake.write(f"{orders()} union all {FAN_OUT}")
    lake.vacuum()
    probe = doctor(lake.config)[1][ORDERS, "retention"]
    assert (probe["health"], "nothing to roll back to" in probe["detail"]) == ("warn", True)


def test_a_duckdb_file_has_no_retention_to_test(lake):
    with duckdb.connect(lake.folder / "shop.duckdb") as connection:
        connection.execute("create table orders as select 1 id")
    backend = {"type": "duckdb", "path": "shop.duckdb"}
    code, probes = doctor(lake.configure(backend=backend, tables={"orders": {"keys": "id"}}))
    assert (code, unwell(probes)) == (0, {})
    assert probes["orders", "read"]["detail"] == "1 column, no versions."


def test_a_table_that_datahub_does_not_know_is_named(lake, hub):  # noqa: F811
    lake.write(orders())
    lake.write(orders(), "main.sales.unlisted")
    config = lake.configure(lineage=hub.lineage, tables={ORDERS: {}, "main.sales.unlisted": {}})
    code, probes = doctor(config)
    assert (code, unwell(probes)) == (0, {("datahub", "lineage"): "warn"})
    assert "does not know main.sales.unlisted." in probes["datahub", "lineage"]["detail"]


@pytest.mark.postgres
def test_a_postgres_source_is_connected_to_and_read(lake, postgres_url):
    source = {"backend": {"type": "postgres", "url": postgres_url}}
    code, probes = doctor(lake.configure(tables={"public.absent": source}))
    assert (code, unwell(probes)) == (0, {("public.absent", "read"): "warn"})
    source["backend"]["url"] += "_gone"
    code, probes = doctor(lake.configure(tables={"public.absent": source}))
    assert (code, unwell(probes)) == (1, {("postgres", "connection"): "fail"})


@pytest.mark.spark
class TestDatabricks:
    def test_each_missing_grant_and_setting_is_printed(self, warehouse):
        hidden = "main.hr.salaries"
        warehouse.sql(
            f"CREATE TABLE {ORDERS} (id int) TBLPROPERTIES ('delta.columnMapping.mode' = 'name')",
            f"CREATE TABLE {hidden} (id int)",
        )
        warehouse.describe(ORDERS, owner="platform", policies={})
        warehouse.age(ORDERS, before=1, days=8)
        warehouse.deny(r"FROM `main`.`hr`|system\.access|SHOW EFFECTIVE")
        config = warehouse.configure(
            tables={ORDERS: {}, hidden: {}}, lineage={"type": "databricks"}
        )
        ran = run("doctor", "--config", config)
        assert ran.code == 1
        for statement in [
            "GRANT USE SCHEMA ON SCHEMA `main`.`hr`",
            "GRANT SELECT ON TABLE `main`.`hr`.`salaries`",
            "GRANT MODIFY ON TABLE `main`.`sales`.`orders`",
            "GRANT READ METADATA ON TABLE `main`.`sales`.`orders`",
            "GRANT CREATE TABLE ON SCHEMA `main`.`sentry_sandbox`",
            "GRANT USE CATALOG ON CATALOG `system`",
            "GRANT SELECT ON TABLE `system`.`access`.`table_lineage`",
            "GRANT SELECT ON TABLE `system`.`access`.`column_lineage`",
        ]:
            assert ran.out.count(f"{statement} TO `{USER}`;") == 1
        for kept in ("deletedFile", "log"):
            assert f"'delta.{kept}RetentionDuration' = 'interval 38 days'" in ran.out

    @pytest.mark.exhaustive
    def test_grants_to_a_group_count_and_empty_lineage_is_no_comfort(self, warehouse):
        warehouse.sql(f"CREATE TABLE {ORDERS} (id int)", "CREATE TABLE main.sales.unseen (id int)")
        warehouse.describe(ORDERS, owner="platform")
        warehouse.record_lineage(None, ORDERS)
        rows = warehouse.catalog.rows
        rows["table_privileges"].append(("main", "sales", "orders", GROUP, "ALL_PRIVILEGES"))
        rows["schema_privileges"].append(("main", "sentry_sandbox", USER, "CREATE_TABLE"))
        tables = {ORDERS: {}, "main.sales.unseen": {}}
        code, probes = doctor(warehouse.configure(tables=tables, lineage={"type": "databricks"}))
        lineage = "system.access.table_lineage", "read"
        assert (code, unwell(probes)) == (0, {lineage: "warn"})
        assert "no record of main.sales.unseen in" in probes[lineage]["detail"]

    def test_a_refused_token_stops_at_the_connection(self, warehouse, monkeypatch):
        monkeypatch.setenv("DATABRICKS_TOKEN", "dummy-expired")
        code, probes = doctor(warehouse.configure(tables={ORDERS: {}}))
        assert (code, unwell(probes)) == (1, {("databricks", "connection"): "fail"})
        assert "dummy-expired" not in str(probes)
