"""Publishing and restoring on open-source Delta Lake, with nothing imitated."""

import shutil
import threading
import time
from functools import partial

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from sentry_dagster.errors import ReadError, RefusedError, VersionUnavailableError
from sentry_dagster.model.names import TableName

pytestmark = [pytest.mark.spark, pytest.mark.slow]

T, STAGED = TableName("spark_catalog.sales.orders"), TableName("spark_catalog.staging.orders")


@pytest.fixture
def backend(spark_lake):
    return spark_lake.backend()


def publish(backend):
    return backend.publish(backend.snapshot(STAGED), T, backend.snapshot(T), "a1")


def folder(spark_lake, table=T):
    return spark_lake.root.joinpath(*table.parts)


def test_a_publish_leaves_no_old_partition_in_a_session_that_overwrites_dynamically(
    spark_lake, backend
):
    spark_lake.sql(
        f"CREATE TABLE {T} PARTITIONED BY (day) AS SELECT id, id AS day FROM range(2)",
        f"CREATE TABLE {STAGED} PARTITIONED BY (day) AS SELECT 7L AS id, 1L AS day",
    )
    spark_lake.set({"spark.sql.sources.partitionOverwriteMode": "dynamic"})
    publish(backend)
    assert spark_lake.sql(f"FROM {T}") == [(7, 1)]


@pytest.mark.exhaustive
def test_other_columns_are_published_in_one_commit_that_outlives_the_staging_table(
    spark_lake, backend
):
    kept = {"delta.logRetentionDuration": "interval 90 days", "team": "sales"}
    listed = ", ".join(f"'{name}' = '{value}'" for name, value in kept.items())
    spark_lake.sql(
        f"CREATE TABLE {T} PARTITIONED BY (day) TBLPROPERTIES ({listed}) "
        "AS SELECT id, id AS day FROM range(2)",
        f"CREATE TABLE {STAGED} PARTITIONED BY (day) COMMENT 'New' "
        "TBLPROPERTIES ('delta.columnMapping.mode' = 'name') AS SELECT 'x' AS `the id`, 1L AS day",
    )
    spark_lake.set({"spark.sql.sources.partitionOverwriteMode": "dynamic"})
    published = publish(backend)
    shutil.rmtree(folder(spark_lake, STAGED))
    described = backend.describe(T)
    assert (published.version, described.partition_by, described.comment) == (1, ("day",), "New")
    assert kept.items() <= described.properties.items()
    assert spark_lake.sql(f"SELECT `the id`, day FROM {T}") == [("x", 1)]
    spark_lake.sql(f"INSERT INTO {T} VALUES ('y', 2)")
    assert [c.assessment for c in backend.history(backend.snapshot(T), 3)] == [None, "a1", None]


@pytest.mark.exhaustive
def test_not_null_is_kept_or_the_publish_is_refused_with_a_remedy_that_works(spark_lake, backend):
    spark_lake.sql(f"CREATE TABLE {STAGED} (id int NOT NULL)", f"INSERT INTO {STAGED} VALUES (1)")
    with pytest.raises(RefusedError, match="losing NOT NULL on id") as refusal:
        publish(backend)
    assert backend.snapshot(T) is None
    spark_lake.sql(str(refusal.value).split("`")[1], f"ALTER TABLE {STAGED} ADD COLUMN note string")
    columns = backend.schema(publish(backend)).columns
    assert [(c.name, c.nullable) for c in columns] == [("id", False), ("note", True)]
    assert spark_lake.sql(f"FROM {T}") == [(1, None)]


@pytest.mark.exhaustive
def test_a_mapped_column_is_dropped_beside_a_change_feed_only_in_two_steps(spark_lake, backend):
    spark_lake.sql(
        f"CREATE TABLE {T} (id bigint, gone int) TBLPROPERTIES "
        "('delta.columnMapping.mode' = 'name', 'delta.enableChangeDataFeed' = 'true')",
        f"CREATE TABLE {STAGED} AS FROM range(1)",
    )
    with pytest.raises(RefusedError, match=r"Nothing was written.*with ALTER TABLE"):
        publish(backend)
    spark_lake.sql(f"ALTER TABLE {T} DROP COLUMN gone")
    assert (publish(backend).version, spark_lake.sql(f"FROM {T}")) == (2, [(0,)])


@pytest.mark.exhaustive
def test_a_first_publish_takes_the_staged_layout_features_and_constraints(spark_lake, backend):
    spark_lake.sql(
        f"CREATE TABLE {STAGED} CLUSTER BY (id) TBLPROPERTIES ('delta.enableRowTracking' = 'true', "
        "'delta.enableInCommitTimestamps' = 'true') AS FROM range(3)",
        f"ALTER TABLE {STAGED} ADD CONSTRAINT small CHECK (id < 5)",
    )
    published = publish(backend)
    assert backend.history(published, 1)[0].assessment == "a1"
    assert (published.version, backend.describe(T).cluster_by) == (0, ("id",))
    with pytest.raises(Exception, match="CHECK constraint small"):
        spark_lake.sql(f"INSERT INTO {T} VALUES (7)")


@pytest.mark.exhaustive
def test_an_audit_of_other_columns_is_inherited_and_can_be_rolled_back(spark_lake):
    spark_lake.sql(
        f"CREATE TABLE {T} AS SELECT int(id) AS id FROM range(10)",
        f"CREATE TABLE {STAGED} AS FROM range(10)",
    )
    sentry = spark_lake.sentry(tables={str(T): {"keys": "id"}}, max_samples=0)
    sentry.check()
    publication = sentry.publish(sentry.audit(T, STAGED).id)
    assert (publication.accepted, spark_lake.sql(f"DESCRIBE {T}")[0][1]) == (True, "bigint")
    spark_lake.sql(f"CREATE OR REPLACE TABLE {T} AS FROM range(2)")
    (held,) = sentry.check().tables
    assert (held.held, held.diff.method, held.diff.rows.removed) == (True, "keyed", 8)
    assert sentry.rollback(T, execute=True).restored.version == 3
    sentry.gate(T)
    assert spark_lake.sql(f"SELECT count(*) FROM {T}") == [(10,)]


@pytest.mark.exhaustive
def test_a_version_with_one_vacuumed_file_is_not_said_to_be_restorable(spark_lake, backend):
    spark_lake.sql(f"CREATE TABLE {T} PARTITIONED BY (day) AS SELECT id, id AS day FROM range(9)")
    whole = backend.snapshot(T)
    spark_lake.sql(f"DELETE FROM {T} WHERE day = 4")
    assert backend.snapshot(T).follows(whole)
    assert backend.verify_restorable(whole)
    spark_lake.vacuum(T)
    with pytest.raises(VersionUnavailableError, match="@v0 can no longer be read"):
        backend.verify_restorable(whole)


@pytest.mark.exhaustive
def test_a_vacuumed_base_is_compared_with_its_stored_profile_and_not_restored(spark_lake, backend):
    spark_lake.sql(f"CREATE TABLE {T} AS FROM range(100)")
    sentry, first = spark_lake.sentry(tables={str(T): {"keys": "id"}}), backend.snapshot(T)
    sentry.check()
    spark_lake.sql(f"DELETE FROM {T} WHERE id < 10")
    spark_lake.vacuum(T)
    (held,) = sentry.check().tables
    assert (held.held, held.diff.method, held.diff.rows.removed) == (True, "profile", 10)
    assert held.rollback is None
    with pytest.raises(RefusedError, match="Could not write"):
        backend.restore(first, backend.snapshot(T))
    assert spark_lake.sql(f"SELECT count(*) FROM {T}") == [(90,)]


@pytest.mark.exhaustive
@pytest.mark.parametrize("delay", [0, 0.5, 1.5])
@pytest.mark.parametrize("statement", ["RESTORE", "REPLACE WHERE"])
def test_a_rival_commit_while_the_write_runs_is_kept_or_named(
    spark_lake, backend, statement, delay
):
    """Another library commits while Spark works. Whichever wins, no row goes without a word."""
    spark_lake.sql(f"CREATE TABLE {T} AS FROM range(2)", f"CREATE TABLE {STAGED} AS FROM range(3)")
    first = backend.snapshot(T)
    spark_lake.sql(f"INSERT INTO {T} VALUES (50)")
    restore = partial(backend.restore, first, backend.snapshot(T))

    def append():
        time.sleep(delay)
        write_deltalake(folder(spark_lake), pa.table({"id": [99]}), mode="append")

    rival, outcome = threading.Thread(target=append), "written"
    spark_lake.before(statement, rival.start)
    try:
        restore() if statement == "RESTORE" else publish(backend)
    except (RefusedError, ReadError) as error:
        outcome = str(error)
    rival.join()
    rows = sorted(DeltaTable(folder(spark_lake)).to_pyarrow_table()["id"].to_pylist())
    if outcome == "written":
        assert (99 in rows, 50 in rows) == (True, False)
    elif "Could not write" in outcome:
        assert ("CONCURRENT" in outcome, rows) == (True, [0, 1, 50, 99])
    else:
        assert "version 2 (WRITE) landed just before" in outcome
