"""The expected values are Spark's, by its documentation."""

from decimal import Decimal

import duckdb
import pytest

from sentry_dagster.errors import RefusedError
from sentry_dagster.model.names import TableName
from sentry_dagster.preview.guard import guard
from sentry_dagster.preview.meaning import keep_meaning
from sentry_dagster.preview.write import spell

ROW = """SELECT DATE '2024-01-06' AS saturday, TIMESTAMPTZ '2024-01-06 23:30:15.5+00' AS late,
    late + INTERVAL 1 HOUR AS early, late AS day, 'a_b' AS s, [10, 20] AS a, MAP {1: 5} AS m,
    1 AS one, '{"k": "x"}' AS j"""
VALUES = {
    "dayofweek(saturday)": 7,
    "dayofweek(early) * 2": 2,
    "weekday(saturday)": 5,
    "extract(DOW FROM saturday)": 7,
    "date_part('dayofweek', saturday)": 7,
    "date_part('year', saturday)": 2024,
    "extract(SECOND FROM late)": Decimal("15.5"),
    "datediff(early, late)": 1,
    "datediff(early, day) + datediff(coalesce(day, late, early), early)": 0,
    "datediff(DAY, late, early)": 0,
    "timestampdiff(MINUTE, late, early)": 60,
    "timestampdiff(MONTH, '2024-01-31', '2024-02-01')": 0,
    "hour(from_utc_timestamp(late, 'Asia/Tokyo'))": 8,
    "hour(to_utc_timestamp(late, 'Asia/Tokyo'))": 14,
    "day(trunc(saturday, 'MM')) + day(date_trunc('yyyy', late))": 2,
    "a[0]": 10,
    "a[one]": 20,
    "array(a)[0][one - 1]": 10,
    "element_at(a, one)": 10,
    "m[1]": 5,
    "map('k', 2)['k']": 2,
    "array_position(a, 5)": 0,
    "array_position(a, 20)": 2,
    r"s LIKE 'a\_b'": True,
    r"'axb' LIKE 'a\_b'": False,
    r"s NOT ILIKE 'A\_b'": False,
    r"s LIKE ANY ('x', 'a\_b')": True,
    "s LIKE 'a!_b' ESCAPE '!'": True,
    r"regexp_replace(s, '(a)', '$1$1\\$')": "aa$_b",
    "substring(s, 0, 2)": "a_",
    "substring(s, one - 1, 2)": "a_",
    "substring(s, -1)": "b",
    "j:k": "x",
    "j:k = 'x'": True,
    "pmod(-8 + one, 3)": 2,
    "isnull(s) OR NOT isnotnull(s)": False,
    "CAST(1.5 AS decimal)": 2,
    "(SELECT sum(id) FROM range(3))": 3,
}


def checked(expression, **options):
    sql = f"UPDATE {{{{target}}}} SET x = ({expression})"
    return guard(sql, TableName("main.sales.orders"), **options).tree


@pytest.fixture(scope="module")
def engine():
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        connection.execute(f"SET TimeZone = 'UTC'; CREATE TABLE one_row AS {ROW}")
        yield connection


@pytest.mark.parametrize(("expression", "expected"), VALUES.items())
def test_duckdb_computes_what_spark_would(engine, expression, expected):
    tree = checked(expression, locked=True)
    keep_meaning(tree)
    value = spell(tree.expressions[0].expression, "duckdb")
    assert engine.sql(f"SELECT {value} FROM one_row").fetchall() == [(expected,)]


@pytest.mark.parametrize(
    ("expression", "sent"),
    [
        ("datediff(a, b)", "DATEDIFF(a, b)"),
        ("date_diff(a, date_add(b, datediff(c, d)))", "DATEDIFF(a, DATE_ADD(b, DATEDIFF(c, d)))"),
        ("datediff(DAY, a, b)", "TIMESTAMPDIFF(DAY, a, b)"),
    ],
)
def test_a_warehouse_is_sent_the_datediff_that_was_written(expression, sent):
    assert spell(checked(expression), "databricks").endswith(f"({sent})")


def test_nesting_that_would_multiply_the_statement_is_refused():
    with pytest.raises(RefusedError, match="nested too deeply"):
        keep_meaning(checked("a" + "[one]" * 40, locked=True))
