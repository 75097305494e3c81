import pytest

from sentry_dagster.config.where import parse_where
from sentry_dagster.declare import Column
from sentry_dagster.errors import ConfigError, RefusedError
from sentry_dagster.features.preview.parse import parse_write
from sentry_dagster.model.names import TableName

pytestmark = pytest.mark.slow


def nested(shape, depth=25):
    text = "`a`"
    for _ in range(depth):
        text = shape.replace("@", text)
    return text


def exhaustive(shape):
    return pytest.param(shape, marks=pytest.mark.exhaustive)


@pytest.mark.parametrize(
    "shape",
    [
        pytest.param("array[@]", id="slow to parse"),
        pytest.param("@ between symmetric 1 and 2", id="slow to translate"),
        pytest.param("case @ when 1 then 1 when 2 then 2 end", id="slow to plan"),
        *map(
            exhaustive, ["struct(@)", "struct(@", "date(@)", "timestamp(@)", "decode(@, a, 1, b)"]
        ),
        *map(
            exhaustive, ["months_between(@, a)", "try_divide(1, @)", "nullif(@, 1)", "@ in (1, 2)"]
        ),
    ],
)
def test_nesting_that_would_take_for_ever_is_refused(shape):
    with pytest.raises(ConfigError, match=r"where: .* is nested too deeply"):
        parse_where(f"{nested(shape)} = 1", "duckdb")


def test_deep_nesting_that_is_quick_is_allowed():
    where = parse_where(nested("replace(@, 'x', '')") + " = 'y'", "duckdb")
    assert where.sql("duckdb", str).count("REPLACE(") == 25


def test_a_preview_and_a_declared_type_have_the_same_limit():
    sql = f"DELETE FROM {{{{target}}}} WHERE {nested('nullif(@, 1)')} = 1"
    with pytest.raises(RefusedError, match="nested too deeply"):
        parse_write(sql, TableName("a.b.c"), "databricks")
    with pytest.raises(ConfigError, match="is not a type"):
        Column("c", f"array<decimal({nested('array[@]')})>")
