"""Replaced tables, vacuumed bases and overtaken loads, on Spark with Delta Lake's own library."""

import pytest

from sentry_dagster.errors import RefusedError

pytestmark = [pytest.mark.spark, pytest.mark.slow]

ORDERS, STAGING = "spark_catalog.sales.orders", "spark_catalog.staging.orders"
SETTINGS = {"tables": {ORDERS: {"keys": "id", "staging": STAGING}}, "max_samples": 0}


def replacing(start, stop, table=ORDERS):
    return f"CREATE OR REPLACE TABLE {table} USING delta AS SELECT id FROM range({start}, {stop})"


@pytest.mark.exhaustive
def test_a_replace_is_diffed_by_rows_and_then_by_sampled_keys(spark_lake):
    spark_lake.sql(replacing(0, 100))
    spark_lake.sentry(**SETTINGS).check()
    spark_lake.sql(replacing(50, 150))
    (held,) = spark_lake.sentry(**SETTINGS).check().tables
    assert (held.diff.method, held.diff.rows.removed, held.rollback.version) == ("keyed", 50, 0)
    spark_lake.expire(ORDERS, before=1)
    spark_lake.sql(f"INSERT INTO {ORDERS} VALUES (0)")
    (held,) = spark_lake.sentry(**SETTINGS).check().tables
    assert (held.diff.method, held.diff.rows.removed) == ("profile", 49)


@pytest.mark.exhaustive
def test_a_replace_is_rolled_back_but_a_table_created_again_is_not(spark_lake):
    spark_lake.sql(replacing(0, 100))
    sentry = spark_lake.sentry(**SETTINGS)
    sentry.check()
    spark_lake.sql(replacing(50, 150))
    assert sentry.rollback(ORDERS, execute=True).restored.version == 2
    spark_lake.sql(f"ALTER TABLE {ORDERS} SET TBLPROPERTIES ('team' = 'sales')")
    assert "no data was read" in sentry.check().tables[0].summary
    spark_lake.sql(f"DROP TABLE {ORDERS}", *[replacing(500, 600)] * 5)
    (held,) = sentry.check().tables
    assert (held.held, held.diff.method, held.diff.rows.removed) == (True, "profile", 100)
    with pytest.raises(RefusedError, match="created again"):
        sentry.rollback(ORDERS)


@pytest.mark.exhaustive
def test_a_load_staged_before_a_write_is_refused_until_it_is_staged_again(spark_lake):
    spark_lake.sql(replacing(0, 1000), replacing(0, 1010, STAGING))
    spark_lake.sql(f"INSERT INTO {ORDERS} VALUES (5000)")
    sentry = spark_lake.sentry(**SETTINGS)
    with pytest.raises(RefusedError, match="would undo 1 row change"):
        sentry.publish(sentry.audit(ORDERS).id)
    spark_lake.sql(f"INSERT OVERWRITE {STAGING} SELECT id FROM range(1020)")
    assert sentry.publish(sentry.audit(ORDERS).id).accepted


@pytest.mark.exhaustive
def test_a_compaction_that_doubles_the_rows_is_held(spark_lake):
    spark_lake.sql(replacing(0, 100))
    sentry = spark_lake.sentry(**SETTINGS)
    sentry.check()
    spark_lake.sql(f"INSERT INTO {ORDERS} SELECT id FROM range(100)")
    (commit,) = spark_lake.root.glob(f"**/sales/orders/_delta_log/{1:020}.json")
    commit.write_text(commit.read_text().replace('"WRITE"', '"OPTIMIZE"'))
    for checksum in commit.parent.glob(f".{commit.name}.crc"):
        checksum.unlink()
    (held,) = sentry.check().tables
    assert (held.verdict, [w.operation for w in held.writes]) == ("block", ["OPTIMIZE"])
