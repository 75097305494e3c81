"""DuckDB stands in for Spark in a preview, so Spark itself says here what is right."""

from pathlib import Path

import pytest

from sentry_dagster.backends.local.session import open_session
from sentry_dagster.errors import RefusedError
from sentry_dagster.features.preview import semantics as meaning
from sentry_dagster.features.preview.embedded import translate
from sentry_dagster.features.preview.functions import ALIKE, name_of
from sentry_dagster.features.preview.guard import guard
from sentry_dagster.features.preview.macros import definitions
from sentry_dagster.features.preview.semantics import rewrite_for_duckdb
from sentry_dagster.features.preview.write import to_sql
from sentry_dagster.model.names import TableName
from sentry_dagster.model.schema import Column, DataType, TableSchema

T = TableName("main.sales.orders")
LINES = Path(__file__).with_name("semantics.txt").read_text(encoding="utf-8").splitlines()
EXPRESSIONS = [line for line in LINES if line and not line.startswith("#")]
ROW = """SELECT *, late + INTERVAL 1 HOUR AS early, late AS day FROM (
    SELECT DATE '2024-01-06' AS saturday, TIMESTAMP '2024-01-06 23:30:15.5' AS late, 'a_b' AS s,
      array(10, 20) AS a, map(1, 5) AS m, 1 AS one, '{"k": "x"}' AS j, double(1.75) AS d,
      2.75 AS n, float(0.1) AS f, string(NULL) AS nothing)"""
MERGE = "MERGE INTO {{target}} USING (SELECT 1.9 AS n, late AS t) s ON "


def checked(expression, **options):
    """The tree of an expression that the guard has passed."""
    tree = guard(f"UPDATE {{{{target}}}} SET x = ({expression})", T, **options).tree
    return tree.expressions[0].expression


def for_duckdb(expression, allowed=()):
    tree = checked(expression, locked=True)
    rewrite_for_duckdb(tree, allowed)
    return to_sql(tree, "duckdb")


def on_duckdb(*expressions):
    query = f"SELECT {', '.join(map(for_duckdb, expressions))} FROM {for_duckdb(ROW)}"
    with open_session() as session:
        for macro in definitions([query]):
            session.rows(macro)
        return [column[0].as_py() for column in session.connection.sql(query).to_arrow_table()]


@pytest.mark.spark
@pytest.mark.exhaustive
def test_duckdb_and_a_warehouse_both_compute_what_was_written(spark_session):
    def on_spark(expressions):
        named = ", ".join(f"{sql} AS c{n}" for n, sql in enumerate(expressions))
        found = spark_session.sql(f"SELECT {named} FROM ({ROW})").toArrow()
        return by_expression(column[0].as_py() for column in found)

    def by_expression(values):
        return dict(zip(EXPRESSIONS, values, strict=True))

    right = on_spark(EXPRESSIONS)
    assert by_expression(on_duckdb(*EXPRESSIONS)) == right
    assert on_spark(to_sql(checked(sql), "databricks") for sql in EXPRESSIONS) == right


def test_every_function_that_passes_as_alike_is_among_those_compared(monkeypatch):
    met = set()
    monkeypatch.setattr(meaning, "check_alike", lambda call, _: met.add(name_of(call)))
    for expression in EXPRESSIONS:
        rewrite_for_duckdb(checked(expression, locked=True))
    assert met == ALIKE


@pytest.mark.parametrize(
    ("expression", "said"),
    [
        ("hash(s)", r"its hash\(\) may differ"),
        ("sequence(3, 1)", r"its sequence\(\) may differ"),
        ("collect_list(s) OVER ()", r"its collect_list\(\) may differ"),
        ("spark_text(s)", r"its spark_text\(\) may differ"),
        ("transform(a, (x, i) -> i)", "a lambda with an index"),
        ("date_format(late, 'EEE')", "a time format"),
        ("regexp_replace(s, 'a', s)", "a computed replacement"),
        ("trunc(late, 'DD')", "less than a week"),
        ("SELECT 1 FROM t LATERAL VIEW OUTER explode(a) v AS x", "LATERAL VIEW OUTER"),
        ("a" + "[one]" * 40, "nested too deeply"),
    ],
)
def test_what_duckdb_would_compute_another_way_is_refused_by_name(expression, said):
    with pytest.raises(RefusedError, match=said):
        for_duckdb(expression)


def test_a_path_into_json_text_gives_text_as_on_databricks():
    assert on_duckdb("j:k", "j:k = 'x'") == ["x", True]


def test_a_listed_function_is_left_to_duckdb():
    assert for_duckdb("hash(s)", ["HASH"]) == "(HASH(s))"


@pytest.mark.parametrize("expression", ["string(1e7)", "concat_ws('-', a)", "date('2024-01')"])
def test_a_conversion_that_only_spark_has_fails_when_it_is_met(expression):
    with pytest.raises(Exception, match="a warehouse"):
        on_duckdb(expression)


@pytest.mark.parametrize(
    "write",
    [
        "UPDATE {{target}} SET n = 1.9, t = late",
        "INSERT OVERWRITE {{target}} VALUES (1.9, late)",
        "INSERT OVERWRITE {{target}} (t, n) SELECT late, 19 / 10",
        "INSERT INTO {{target}} BY NAME SELECT * FROM (SELECT late AS T, 1.9 AS n)",
        "WITH c AS (SELECT 1.9 AS n, late AS t) INSERT INTO {{target}} TABLE c",
        MERGE + "true WHEN MATCHED THEN UPDATE SET *",
        MERGE + "false WHEN NOT MATCHED THEN INSERT *",
    ],
)
def test_a_value_is_stored_as_spark_would_cast_it(write):
    write = guard(write.replace("late", "TIMESTAMP '2024-01-06 10:00:00'"), T, locked=True)
    tree = write.redirected(TableName("main.box"), lambda read: read)
    rewrite_for_duckdb(tree)
    schema = TableSchema((Column("n", DataType("int")), Column("t", DataType("string"))))
    with open_session() as session:
        session.rows("CREATE TABLE box AS SELECT 0 AS n, '' AS t")
        for step in translate(tree, schema):
            session.rows(step.sql)
        assert session.rows("FROM box WHERE n <> 0") == [(1, "2024-01-06 10:00:00")]
