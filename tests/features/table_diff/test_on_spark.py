"""Rows out of Spark: exported, and copied to be compared with another engine's."""

from collections import Counter

import pyarrow.parquet as pq
import pytest

from sentry_dagster.errors import RefusedError
from tests.support import column_changes
from tests.support.cli import run
from tests.support.lake import ORDERS, arrow, orders
from tests.support.schemas import migrate

pytestmark = [pytest.mark.spark, pytest.mark.slow]

VIEW = "CREATE VIEW {} AS SELECT * FROM VALUES {} AS t(id, status, email)"


def test_a_warehouse_exports_its_rows_and_meets_a_file(warehouse, tmp_path):
    old, new = "main.sales.old", "main.sales.new"
    warehouse.sql(
        VIEW.format(old, "(1, 'paid', 'a@x'), (2, 'paid', 'b@x'), (3, 'new', 'c@x')"),
        VIEW.format(new, "(1, 'void', 'a@x'), (2, 'void', 'B@x'), (4, 'new', 'd@x')"),
    )
    lineage = {"type": "static", "column_tags": {new: {"email": "pii"}}}
    sentry = warehouse.sentry(tables={new: {"keys": "id"}}, lineage=lineage)
    found = sentry.diff(old, new, rows=tmp_path / "rows.parquet")
    rows = pq.read_table(tmp_path / "rows.parquet").to_pydict()
    assert rows["_change"] == ["changed", "changed", "removed", "added"]
    assert rows["_columns"] == [["status"], ["status", "email"], [], []]
    assert rows["status_after"] == ["void", "void", None, "new"]
    assert rows["email_after"] == ["***", "***", None, "***"]
    assert [(c.before, c.after, c.rows) for c in found.columns["status"].frequent] == [
        ("paid", "void", 2)
    ]

    (file := tmp_path / "new.csv").write_text(
        "ID;Status;Email\n1;void;a@x\n2;void;B@x\n4;new;d@x\n"
    )
    assert not sentry.diff(file, new).moved
    with pytest.raises(RefusedError, match=r"limit for that is 10 bytes\. Raise --transfer-limit"):
        sentry.diff(file, new, transfer_limit=10)


@pytest.mark.exhaustive
def test_a_check_describes_changes_only_if_there_are_some(warehouse, tmp_path):
    warehouse.write(ORDERS, arrow(f"{column_changes.BEFORE} where id > 0"))
    sentry = warehouse.sentry(tables={ORDERS: {"keys": "id", "learn": False}})
    first = sentry.check()
    assert sentry.export_rows(first.id, tmp_path / "rows.csv") == 11
    arrow_rows = warehouse.spark.createDataFrame(arrow(f"{column_changes.BEFORE} where id = 0"))
    arrow_rows.createOrReplaceTempView("more")
    warehouse.sql(f"INSERT INTO {ORDERS} FROM more SELECT *")
    assert sentry.check().tables[0].diff.rows.added == 1
    assert not any("least_offset" in statement for statement in warehouse.statements)
    warehouse.spark.createDataFrame(arrow(column_changes.AFTER)).createOrReplaceTempView("more")
    warehouse.sql(f"INSERT OVERWRITE {ORDERS} FROM more SELECT *")
    checked = sentry.check()
    column_changes.check(checked.tables[0].diff)
    ran = run("show", checked.id, "--rows", "rows.parquet", cwd=warehouse.config.parent)
    assert "Wrote 12 rows" in ran.err
    assert pq.read_table(warehouse.config.parent / "rows.parquet")["tags_after"][0].as_py() == [
        2,
        3,
    ]


@pytest.mark.exhaustive
@pytest.mark.postgres
def test_a_spark_session_streams_beside_postgres_and_the_lake(spark_lake, postgres_url):
    table = "spark_catalog.sales.orders"
    spark_lake.write(table, arrow(orders()))
    spark_lake.sql(f"UPDATE {table} SET amount = amount * 2 WHERE order_id < 10")
    sentry = spark_lake.sentry(tables={table: {"keys": "order_id"}})
    rows = sentry.diff_rows(f"{table}@v0", table).read_all()
    assert Counter(rows["_change"].to_pylist()) == {"changed": 10}
    folder = spark_lake.root.joinpath(*table.split("."))
    assert sentry.diff_rows(f"{folder}@v0", table).read_all().to_pylist() == rows.to_pylist()
    with pytest.raises(RefusedError, match=r"@v1 has [\d,]+ bytes\. To be compared"):
        sentry.diff(folder, table, transfer_limit=100)

    odd = "spark_catalog.sales.odd"
    spark_lake.sql(
        f"""CREATE VIEW {odd} AS SELECT 1 AS id, parse_json('{{"a": 1}}') AS doc, map('k', 1) AS m,
              array(parse_json('[1]')) AS docs, timestamp'2026-01-01 10:00:00+02:00' AS seen"""
    )
    migrate(
        postgres_url,
        """CREATE TABLE odd AS SELECT 1 AS id, '{"a": 1.0}'::jsonb AS doc, '{"k": 1}'::json AS m,
             ARRAY['[1]'::jsonb] AS docs, '2026-01-01 08:00Z'::timestamptz AS seen""",
    )
    found = sentry.diff(f"{postgres_url}#odd", odd, keys="id")
    assert (found.moved, found.rows.unchanged) == (False, 1), found
