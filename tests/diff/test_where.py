import pytest

from sentry_dagster.config.where import parse_where
from sentry_dagster.errors import ConfigError


@pytest.mark.parametrize(
    ("text", "sql"),
    [
        ("status <> 'test' -- why", "\"STATUS\" <> 'test'"),
        ("`row id` > 1", '"ROW ID" > 1'),
        ("\"row id\" = '`'", "\"ROW ID\" = '`'"),
        ("address.zip like '1!%' escape '!'", "(\"ADDRESS\").zip LIKE '1!%' ESCAPE '!'"),
        ("active", '"ACTIVE"'),
    ],
)
def test_a_condition_is_rewritten_with_the_engines_column_names(text, sql):
    assert parse_where(text, "duckdb").sql("duckdb", str.upper) == f"({sql}) IS NOT FALSE"


@pytest.mark.parametrize(
    "text",
    [
        "",
        "a >",
        "'text'",
        "a = 1; select 1",
        "true) or (true",
        "select true",
        "a as b",
        "a in (select 1)",
        "a in other_table",
        "exists (from 'notes.csv')",
        "exists(summarize 'notes.csv')",
        "1 in (summarize 'notes.csv')",
        "exists('notes.csv')",
        "json_serialize_plan('select 1') is null",
        "'select 1'.json_serialize_sql() is null",
        "query_to_xml('select 1', true, true, '') is null",
        "read_text('notes.csv') is null",
        "getenv('HOME') = a",
        "sum(a) > 1",
        "row_number() over () = 1",
        "columns('a') > 1",
        "random() < 0.5",
        "a = ?",
        pytest.param(f"a in ({'1, ' * 40_000}1)", id="too long"),
        pytest.param(f"{'(' * 5000}a{')' * 5000}", id="too deep"),
    ],
)
def test_anything_but_a_condition_on_one_row_is_refused(text):
    with pytest.raises(ConfigError, match="where: "):
        parse_where(text, "duckdb")


@pytest.mark.parametrize(
    ("text", "reads"),
    [
        ("a > now()", True),
        ("a > current_date - 7", True),
        ("a = today()", True),
        ("a > date '2024-01-01'", False),
    ],
)
def test_a_condition_that_reads_the_clock_is_known(text, reads):
    assert parse_where(text, "duckdb").reads_clock is reads


def test_sparks_exists_tests_an_array_of_the_row():
    assert parse_where("exists(tags, tag -> tag = 'a')", "databricks").columns == ["tags"]
