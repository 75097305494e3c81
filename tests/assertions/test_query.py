"""What a `query` may read, and which of the table's columns it is known to need."""

import pytest

from sentry_dagster.config.query import parse_query
from sentry_dagster.errors import ConfigError


@pytest.mark.parametrize(
    "query",
    [
        "select exists(summarize 'notes.csv')",
        "select len(array(summarize 'notes.csv'))",
        "select count(*) from {table} where 1 = any(summarize 'notes.csv')",
        "select (describe {table}) is null",
        "select exists('notes.csv')",
        "select json_serialize_plan('select 1') is null",
    ],
)
def test_a_query_reads_nothing_but_its_table(query):
    with pytest.raises(ConfigError, match="reads more than its own table"):
        parse_query(query, "duckdb")


@pytest.mark.parametrize(
    ("query", "columns"),
    [
        ("select max(n) from (select count(*) n from {table} group by a)", "a"),
        ("select max(s.a) from (select sum(a) as a from {table} group by b) s", "ab"),
        ("with w(n) as (select a from {table}) select max(n) from w", "a"),
        ("select max(a) from (select * from {table})", "a"),
        ("select count(*) from {table} x join {table} y using (a) where x.b > y.c", "abc"),
        ("select exists(select 1 from {table} where a > 0)", "a"),
        ("select max(field) from (select unnest(a) from {table})", "a"),
        ("select max(field) from (select a.* from {table})", "a"),
        ('select min("max(a)") from (select max(a) from {table})', "a"),
        ("select max(col0) from (values (1)), {table}", ""),
    ],
)
def test_its_columns_are_the_names_that_can_only_be_the_tables(query, columns):
    assert sorted(parse_query(query, "duckdb").columns) == list(columns)
