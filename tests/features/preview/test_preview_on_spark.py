# ruff: noqa: F811
"""Delta Lake runs each write and makes each shallow clone. Tags and masks are imitated."""

import time
from datetime import timedelta

import pytest

from sentry_dagster.errors import ConfigError, RefusedError
from sentry_dagster.ledger.tables import leases
from tests.support.lake import ORDERS
from tests.support.previews import MERGE, files, scratch  # noqa: F401

pytestmark = [pytest.mark.spark, pytest.mark.slow]
SANDBOXES = "main.sentry_sandbox"


@pytest.fixture
def sentry(warehouse, scratch):
    warehouse.sql(
        f"CREATE TABLE {ORDERS} (order_id BIGINT NOT NULL PRIMARY KEY, region STRING)",
        f"INSERT INTO {ORDERS} SELECT id, 'APAC' FROM range(10)",
        "CREATE TABLE main.sales.updates AS SELECT 'NA' region, id order_id FROM range(9, 12)",
    )
    yield warehouse.sentry(tables={ORDERS: {}}, max_samples=0)
    assert len(warehouse.sql(f"DESCRIBE HISTORY {ORDERS}")) == 2
    assert warehouse.sql(f"SELECT count(*), max(region) FROM {ORDERS}") == [(10, "APAC")]


def sandboxes(warehouse):
    return sorted(row[1] for row in warehouse.sql(f"SHOW TABLES IN {SANDBOXES}") if not row[2])


@pytest.mark.parametrize(
    ("sql", "facts", "made_by", "expected"),
    [
        (MERGE, {}, "SHALLOW CLONE", (2, 0, 1, False)),
        pytest.param(
            "DELETE FROM {{target}} WHERE main.sales.orders.order_id < 3",
            {"type": "MANAGED_SHALLOW_CLONE"},
            "AS SELECT * FROM",
            (0, 3, 0, False),
            marks=pytest.mark.exhaustive,
        ),
        pytest.param(
            "CREATE OR REPLACE TABLE {{target}} AS SELECT order_id FROM {{target}}",
            {},
            "AS SELECT order_id FROM",
            (0, 0, 0, True),
            marks=pytest.mark.exhaustive,
        ),
    ],
)
def test_a_write_runs_on_a_clone_or_a_copy(warehouse, sentry, sql, facts, made_by, expected):
    warehouse.describe(ORDERS, **facts)
    (table,) = sentry.preview_write(sql, ORDERS).tables
    assert table.diff, table.error
    rows = table.diff.rows
    assert (rows.added, rows.removed, rows.changed, bool(table.diff.schema)) == expected
    pinned = f"{made_by} `main`.`sales`.`orders` VERSION AS OF 1"
    assert any(pinned in statement for statement in warehouse.statements)
    assert sandboxes(warehouse) == []


@pytest.mark.exhaustive
def test_on_open_source_delta_a_clone_has_the_constraints_and_no_file_changes(
    spark_lake,
):
    table = "spark_catalog.sales.orders"
    spark_lake.sql(
        f"CREATE TABLE {table} (id bigint NOT NULL) "
        "TBLPROPERTIES ('delta.enableDeletionVectors' = 'true')",
        f"INSERT INTO {table} FROM range(10)",
    )
    tables, before = {table: {"keys": "id"}}, files(spark_lake.root)
    with pytest.raises(ConfigError, match="needs that schema"):
        spark_lake.sentry(tables=tables).preview_write("DELETE FROM {{target}}", table)
    spark_lake.statements.clear()
    sentry = spark_lake.sentry(tables=tables, sandbox_schema="spark_catalog.sentry_sandbox")
    (previewed,) = sentry.preview_write("DELETE FROM {{target}} WHERE id < 3", table).tables
    assert (previewed.diff.rows.removed, previewed.diff.schema) == (3, ())
    with pytest.raises(RefusedError, match="NOT_NULL"):
        sentry.preview_write("INSERT INTO {{target}} VALUES (NULL)", table)
    assert sum("SHALLOW CLONE" in statement for statement in spark_lake.statements) == 2
    assert files(spark_lake.root) == before


@pytest.mark.exhaustive
def test_a_failed_write_quotes_no_value_and_leaves_no_sandbox(warehouse, sentry):
    warehouse.describe(ORDERS, masked=["region"])
    with pytest.raises(RefusedError, match="TASK_WRITE_FAILED") as failure:
        sentry.preview_write("UPDATE {{target}} SET region = raise_error(region)", ORDERS)
    assert "APAC" not in str(failure.value)
    warehouse.describe(ORDERS, masked=[])
    with pytest.raises(RefusedError, match="`regoin` cannot be resolved"):
        sentry.preview_write("DELETE FROM {{target}} WHERE regoin = 'a'", ORDERS)
    warehouse.deny("SHALLOW CLONE")
    with pytest.raises(ConfigError, match="CREATE TABLE on it"):
        sentry.preview_write("DELETE FROM {{target}}", ORDERS)
    assert sandboxes(warehouse) == []


@pytest.mark.exhaustive
def test_cleanup_drops_only_abandoned_sandboxes(warehouse, sentry):
    now = int(time.time())
    ages = {"killed": 0, "running": 10**6, "foreign": 0, "old": 10**6, "unmarked": 10**6}
    names = {k: f"sentry_preview_{now - age}_{n:016x}" for n, (k, age) in enumerate(ages.items())}
    for kind, name in names.items():
        mark = f"'sentry_dagster.sandbox' = '{'' if kind == 'unmarked' else name}'"
        warehouse.sql(f"CREATE TABLE {SANDBOXES}.{name} (a INT) TBLPROPERTIES ({mark})")
    with sentry.project.ledger.database.write() as connection:
        for kind, until in (("killed", now - 1), ("running", now + 3600)):
            lease = {"name": f"sandbox {SANDBOXES}.{names[kind]}", "holder": kind, "until": until}
            connection.execute(leases.insert().values(lease))
    assert len(sentry.cleanup(older_than=timedelta(days=1)).removed) == 2
    assert sandboxes(warehouse) == sorted(names[k] for k in ("running", "foreign", "unmarked"))


def test_write_back_tags_unity_catalog_and_keeps_other_tags(warehouse, sentry):
    reader = "main.sales.updates"
    warehouse.sql(f"ALTER TABLE {reader} SET TAGS ('certified' = 'true')")
    edges = {f"{ORDERS}.region": [f"{reader}.region", "main.sales.gone.region", "job:It's"]}
    sentry = warehouse.sentry(lineage={"column_edges": edges}, write_back={"to": "unity_catalog"})

    def tags():
        view = "system.information_schema.table_tags"
        return dict(warehouse.sql(f"SELECT tag_name, tag_value FROM {view}"))

    done = sentry.write_back(ORDERS, columns=["region"])
    assert [delivery.action for delivery in done.deliveries] == ["absent", "written"]
    assert tags() == {
        "certified": "true",
        "sentry_impact": "breaking",
        "sentry_warning": f"Breaking: region of {ORDERS} will be dropped or retyped. "
        f"It reaches this through {ORDERS}.region -> {reader}.region.",
    }
    sentry.write_back(ORDERS, clear=True)
    assert tags() == {"certified": "true"}
