"""Undoing one write with a MERGE, on real Delta Lake."""

import threading
from collections import Counter

import pytest

from sentry_dagster import RefusedError

pytestmark = [pytest.mark.spark, pytest.mark.slow]

TABLE, QUARANTINE = "spark_catalog.sales.orders", "spark_catalog.sales_quarantine.orders"
MERGE = "MERGE INTO"


@pytest.fixture(autouse=True)
def _unchecked(request, monkeypatch):
    """The check after a revert is the same on every backend, and costs seconds on this one."""
    if "assessed" not in request.node.name:
        monkeypatch.setattr("sentry_dagster.acceptance.revert.check_table", lambda *_: None)


def rows(site, table=TABLE, version=None):
    at = "" if version is None else f" VERSION AS OF {version}"
    other = " EXCEPT (_revert_id, _reverted_version, _quarantined_at)" * ("quarantine" in table)
    return Counter(map(repr, site.sql(f"SELECT *{other} FROM {table}{at}")))


def create(site, table=TABLE, clauses=""):
    site.sql(
        f"CREATE TABLE {table} USING delta {clauses} AS "
        "SELECT id, int(id % 2) AS day, double(id) AS x FROM range(6)"
    )
    return site.sentry(tables={table: {"keys": ["id"]}})


def test_a_fan_out_is_undone_through_a_warehouse_beside_an_append(warehouse):
    table = "main.sales.orders"
    sentry = create(warehouse, table)
    warehouse.sql(f"INSERT INTO {table} VALUES (1, 1, 1), (9, NULL, double('NaN'))")
    warehouse.before(MERGE, lambda: warehouse.sql(f"INSERT INTO {table} VALUES (5000, 0, 0)"))
    done = sentry.revert(table, version=1, execute=True)
    assert (done.takes_out, done.reverted.version, len(done.keeps)) == (2, 3, 1)
    assert sorted(row[0] for row in warehouse.sql(f"FROM {table}")) == [*range(6), 5000]
    assert rows(warehouse, "main.sales_quarantine.orders") == {
        "(1, 1, 1.0)": 1,
        "(9, None, nan)": 1,
    }


@pytest.mark.exhaustive
def test_odd_values_and_repeated_rows_without_a_key(spark_lake):
    def odd(start, stop):
        return f"""
            SELECT nullif(id % 3, 0) AS id, double(IF(id % 2 = 0, 'NaN', NULL)) AS `a number`,
                map('b', array(id % 2, NULL), 'a', NULL) AS map, X'00FF' AS bytes,
                named_struct('x', IF(id < 3, NULL, 'it\\'s')) AS struct, parse_json('[1]') AS v
            FROM range({start}, {stop})"""

    properties = "'delta.columnMapping.mode' = 'name', 'delta.enableDeletionVectors' = 'true'"
    spark_lake.sql(
        f"CREATE TABLE {TABLE} USING delta TBLPROPERTIES ({properties}) AS {odd(0, 12)}",
        f"DELETE FROM {TABLE} WHERE id IS NULL",
        f"INSERT INTO {TABLE} {odd(4, 6)}",
        f"INSERT INTO {TABLE} {odd(4, 5)}",
        f"OPTIMIZE {TABLE}",
    )
    first, deleted, doubled, last = (rows(spark_lake, version=n) for n in range(4))
    sentry = spark_lake.sentry(tables={TABLE: {}})
    sentry.revert(TABLE, version=2, execute=True)
    sentry.revert(TABLE, version=1, execute=True)
    assert rows(spark_lake) == first + (last - doubled)
    assert rows(spark_lake, QUARANTINE) == doubled - deleted
    with pytest.raises(RefusedError, match="already had version 2 reverted, in version 5"):
        sentry.revert(TABLE, version=2, execute=True)


@pytest.mark.exhaustive
def test_a_partition_is_put_back_and_assessed(spark_lake):
    sentry = create(spark_lake, clauses="PARTITIONED BY (day)")
    sentry.check()
    spark_lake.sql(
        f"INSERT INTO {TABLE} REPLACE WHERE day = 1 VALUES (1, 1, -1)",
        f"INSERT INTO {TABLE} REPLACE WHERE day = 2 VALUES (7, 2, 7)",
    )
    done = sentry.revert(TABLE, partition={"day": 1}, execute=True)
    assert (done.takes_out, done.puts_back, done.assessment.held) == (1, 3, False)
    assert rows(spark_lake) == rows(spark_lake, version=0) + Counter(["(7, 2, 7.0)"])


@pytest.mark.exhaustive
def test_a_write_to_the_same_rows_just_before_the_merge_is_kept(spark_lake):
    sentry = create(spark_lake)
    spark_lake.sql(f"UPDATE {TABLE} SET x = -1 WHERE id < 2")
    spark_lake.before(MERGE, lambda: spark_lake.sql(f"UPDATE {TABLE} SET x = 50 WHERE id = 1"))
    with pytest.raises(RefusedError, match=r"also touched 1\.\n  id = 1\n"):
        sentry.revert(TABLE, version=1, execute=True)
    assert rows(spark_lake) == rows(spark_lake, version=2)


@pytest.mark.exhaustive
def test_a_copy_appended_just_before_the_merge_is_kept(spark_lake):
    create(spark_lake)
    append = f"INSERT INTO {TABLE} VALUES (1, 1, 1)"
    spark_lake.sql(append)
    spark_lake.before(MERGE, lambda: spark_lake.sql(append))
    spark_lake.sentry(tables={TABLE: {}}).revert(TABLE, version=1, execute=True)
    assert (rows(spark_lake)["(1, 1, 1.0)"], rows(spark_lake, QUARANTINE).total()) == (2, 1)


@pytest.mark.exhaustive
def test_refusals(spark_lake):
    sentry = create(spark_lake, clauses="PARTITIONED BY (day)")
    spark_lake.sql(
        f"INSERT INTO {TABLE} VALUES (7, 2, 7)",
        f"INSERT INTO {TABLE} REPLACE WHERE day = 2 VALUES (7, 2, 7), (8, 2, 8)",
        f"ALTER TABLE {TABLE} ADD COLUMN note string",
    )
    assert sentry.revert(TABLE, version=1).conflicts.examples == ({"id": "7"},)
    with pytest.raises(RefusedError, match="undoes only rows"):
        sentry.revert(TABLE, version=3)
    spark_lake.sql(f"ALTER TABLE {TABLE} SET TBLPROPERTIES ('delta.appendOnly' = 'true')")
    with pytest.raises(RefusedError, match="append-only"):
        sentry.revert(TABLE, version=2)


@pytest.mark.exhaustive
def test_beside_a_writer_that_appends_every_second(spark_lake):
    sentry = create(spark_lake, clauses="PARTITIONED BY (day)")
    spark_lake.sql(f"INSERT INTO {TABLE} VALUES (1, 1, 1)")
    stop, appended = threading.Event(), []

    def write():
        while not stop.wait(1):
            spark_lake.sql(f"INSERT INTO {TABLE} VALUES ({100 + len(appended)}, 2, 0)")
            appended.append(100 + len(appended))

    writer = threading.Thread(target=write)
    writer.start()
    try:
        sentry.revert(TABLE, version=1, execute=True)
    finally:
        stop.set()
        writer.join()
    assert sorted(row[0] for row in spark_lake.sql(f"FROM {TABLE}")) == [*range(6), *appended]
