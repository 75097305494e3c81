"""A PostgreSQL table protected beside the lakehouse, in real Dagster runs."""

import dagster as dg
import pytest

from sentry_dagster import protect
from tests.support import cli
from tests.support.lake import ORDERS, orders
from tests.support.runs import T, asset, run
from tests.support.schemas import migrate

pytestmark = [pytest.mark.postgres, pytest.mark.slow]

SOURCE = "shop.public.orders"


@pytest.fixture
def protected(lake, postgres_url):
    """The source feeds an ingestion into the lake, which feeds a report."""
    migrate(postgres_url, 'CREATE TABLE "Orders" (id int PRIMARY KEY, "Id" int, amount numeric)')

    @dg.asset(key=T, deps=[dg.AssetKey(SOURCE.split("."))])
    def ingest():
        lake.write(orders(0, 10))

    def protected(**settings):
        source = {"backend": {"type": "postgres", "url": postgres_url}, **settings}
        config = lake.configure(tables={SOURCE: source, ORDERS: {"keys": "order_id"}})
        assets = [ingest, asset("report", T), asset("other")]
        return protect(dg.Definitions(assets=assets), config=config)

    return protected


def test_a_breaking_migration_holds_the_ingestion_until_the_contract_is_updated(
    lake, postgres_url, protected
):
    defs = protected(contract="schema.lock.json")
    assert cli.run("contract", "init", "--schemas", "public", cwd=lake.folder).code == 0
    migrate(postgres_url, 'ALTER TABLE "Orders" ADD note text; INSERT INTO "Orders" VALUES (1)')
    ordinary = run(defs)
    assert (ordinary.success, ordinary.failed_checks) == (True, set()), ordinary.failures

    migrate(postgres_url, 'ALTER TABLE "Orders" DROP amount')
    held = run(defs)
    assert held.failed_checks == {"schema_drift", "policy"}
    assert ("other" in held.made, "report" in held.made) == (True, False)
    alone = run(defs, dg.AssetSelection.assets(T).without_checks())
    assert "amount (numeric) was removed" in "".join(alone.failures.values())
    assert lake.delta().version() == 0

    assert cli.run("contract", "update", cwd=lake.folder).code == 0
    released = run(defs)
    assert (released.success, lake.delta().version()) == (True, 1), released.failures


def test_with_no_contract_the_accepted_schema_is_the_base(lake, postgres_url, protected):
    protected()

    def verdict(migration="SELECT 1"):
        migrate(postgres_url, migration)
        return cli.run("check", SOURCE, "-f", "json", cwd=lake.folder).json["verdict"]

    assert verdict() == "pass"
    assert verdict('ALTER TABLE "Orders" DROP "Id"') == "needs_human"
    assert verdict('ALTER TABLE "Orders" ADD note text') == "needs_human"
    assert verdict('ALTER TABLE "Orders" ADD "Id" int') == "warn"
    assert verdict('DROP TABLE "Orders"') == "needs_human"


def test_a_contract_that_cannot_be_read_is_a_mistake_and_shuts_the_gate(lake, protected):
    protected(contract="missing.json")
    ran = cli.run("check", SOURCE, cwd=lake.folder)
    assert (ran.code, "There is no contract at" in ran.err) == (2, True)
    assert cli.run("gate", SOURCE, cwd=lake.folder).code != 0


def test_a_rule_on_rows_is_listed_as_not_evaluated(lake, postgres_url, protected):
    on_rows = {
        "lost": {"removed_pct_gt": 0},
        "totals": {"sum_change_pct_gt": 0},
        "repeats": {"duplicate_keys": True},
        "copies": {"duplicate_rows": True},
        "unkeyed": {"null_keys": True},
    }
    others = {"anything": {"any_change": True}, "elsewhere": {"table": "x.*", "null_keys": True}}
    rules = [{"name": n, "when": when, "then": "block"} for n, when in (on_rows | others).items()]
    source = {"backend": {"type": "postgres", "url": postgres_url}}
    lake.configure(tables={SOURCE: source}, policy={"rules": rules})

    def check(migration="SELECT 1"):
        migrate(postgres_url, migration)
        (table,) = cli.run("check", SOURCE, "-f", "json", cwd=lake.folder).json["tables"]
        return table["verdict"], {rule["name"]: rule["reason"] for rule in table["not_evaluated"]}

    why = "it needs rows, and this backend reads only the schema"
    assert check() == ("pass", dict.fromkeys([*on_rows, "anything"], why))
    assert check('ALTER TABLE "Orders" ADD note text') == ("block", dict.fromkeys(on_rows, why))
    assert check('ALTER TABLE "Orders" DROP note')[0] == "pass"
