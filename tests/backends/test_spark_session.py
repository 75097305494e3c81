"""The `spark` backend on open-source Delta Lake, with nothing imitated."""

import pytest

from sentry_dagster.backends.spark.lengths import lengths_of
from sentry_dagster.errors import ReadError
from sentry_dagster.model.diff import DiffOptions
from sentry_dagster.model.names import TableName

pytestmark = [pytest.mark.spark, pytest.mark.slow]

T, STAGED = TableName("spark_catalog.sales.orders"), TableName("spark_catalog.staging.orders")
COUNTS = DiffOptions(keys=("id",), max_samples=0)


@pytest.fixture
def backend(spark_lake):
    return spark_lake.backend()


def test_a_parquet_table_is_read_and_the_session_is_left_as_found(spark_lake, backend):
    zone = "spark.sql.session.timeZone"
    spark_lake.sql(
        f"CREATE TABLE {T} (id int, t map<string, struct<char: varchar(4)>>) USING parquet"
    )
    spark_lake.set({zone: "Asia/Tokyo"})
    profile = backend.profile(backend.snapshot(T), COUNTS)
    texts = [str(text) for text in lengths_of(profile.schema)["t"]]
    assert (profile.rows, texts) == (0, ["string", "varchar(4)"])
    assert backend.runner.rows("SELECT current_timezone() AS z") == [{"z": "UTC"}]
    assert backend.snapshot(STAGED) is None
    assert spark_lake.spark.conf.get(zone) == "Asia/Tokyo"


def test_parameters_are_bound_and_what_only_looks_like_one_is_not(backend):
    text = "it's :n \\ ${x}\n"
    query = """SELECT :text AS a, :n AS `:n`, ':n\\'' || ":n" AS b, CAST(NULL AS struct<a:int>) c"""
    assert backend.runner.rows(query, {"text": text, "n": -7, "int": 1}) == [
        {"a": text, ":n": -7, "b": ":n':n", "c": None}
    ]


def test_a_failure_while_rows_are_read_keeps_its_class_and_hides_the_value(backend):
    with pytest.raises(ReadError, match="CAST_INVALID_INPUT") as raised:
        backend.runner.rows("SELECT int('secret' || id) FROM range(1)")
    assert "secret" not in str(raised.value)


@pytest.mark.exhaustive
def test_rows_spread_over_partitions_pair_as_in_one(spark_lake, backend):
    """With the shuffles, adaptive plans and generated code that other tests do without."""
    edited = "SELECT id % 90 + 5 AS id, IF(id < 7, -1, (id % 90 + 5) * 10) AS v FROM range(93)"
    spark_lake.sql(
        f"CREATE TABLE {T} AS SELECT id, id * 10 AS v FROM range(100)",
        f"CREATE TABLE {STAGED} AS {edited}",
    )
    spark_lake.set(
        {
            "spark.sql.shuffle.partitions": "3",
            "spark.sql.adaptive.enabled": "true",
            "spark.sql.adaptive.coalescePartitions.enabled": "false",
            "spark.sql.codegen.wholeStage": "true",
        }
    )
    diff = backend.compare(backend.snapshot(T), backend.snapshot(STAGED), COUNTS).diff
    rows = diff.rows
    assert (rows.added, rows.removed, rows.changed, rows.unchanged) == (3, 10, 4, 86)
    assert diff.keys.duplicate.new == 3


def test_a_wide_table_is_planned_under_sparks_default_optimizer(spark_lake, backend):
    """Other tests switch constraint propagation off. With it, SQL of the wrong shape doubles the
    planning time with each column, and this test would never end.
    """
    columns = ", ".join(f"id + {n} AS c{n}" for n in range(30))
    for table, size in ((T, 2), (STAGED, 3)):
        spark_lake.sql(
            f"CREATE TABLE {table} USING parquet AS SELECT id, {columns} FROM range({size})"
        )
    spark_lake.set({"spark.sql.constraintPropagation.enabled": "true"})
    diff = backend.compare(backend.snapshot(T), backend.snapshot(STAGED), DiffOptions(("id",))).diff
    assert (diff.rows.added, diff.samples[0].after["c29"]) == (1, "31")
