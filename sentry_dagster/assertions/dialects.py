"""The few things that the assertions' SQL spells differently in DuckDB and in Spark."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sentry_dagster.diff.duckdb import spelling as duckdb_spelling
from sentry_dagster.diff.duckdb import values as duckdb_values
from sentry_dagster.diff.spark import values as spark_values
from sentry_dagster.diff.spark.rows import DIALECT, kept
from sentry_dagster.model import spark_sql
from sentry_dagster.model.schema import DataType

if TYPE_CHECKING:
    from sentry_dagster.config.where import Where


@dataclass(frozen=True)
class Dialect:
    """One engine's spelling. The fields that are text are templates for `str.format`."""

    name: str
    """The dialect's name in sqlglot."""
    identifier: Callable[[str], str]
    literal: Callable[[str], str]
    type_sql: Callable[[DataType], str]
    comparable: Callable[[str, DataType, DataType], str]
    hashed: Callable[[Iterable[tuple[str, DataType]]], str]
    text: Callable[[str, DataType], str]
    """Converts a value to the text that a report shows."""
    struct: Callable[[Iterable[str]], str]
    """Packs expressions into the fields `f0`, `f1`, and so on."""
    explode: str
    """Makes one row for each of a list of expressions."""
    remainder: str
    """The remainder of a hash, as a bigint that is not negative."""
    matches: str
    whole_pattern: str
    """Makes a regular expression match only a whole text."""
    kept: Callable[[str, "Where | None", Callable[[str], str | None]], str]
    """Selects the rows of a query that a table's `where` keeps, given its columns' names there."""
    parameter: str | None = None
    """The marker of a named parameter. Without one, values are written as literals."""
    opaque: str = "{}"
    """Keeps a filter on many columns out of what the optimizer infers about the rows."""


def _duckdb_text(sql: str, kind: DataType) -> str:
    if kind.name == "binary":
        return f"'0x' || lower(hex({sql}))"
    return f"CAST({sql} AS VARCHAR)" + (" || ':00'" if kind.name == "timestamp" else "")


def _duckdb_kept(rows: str, where: "Where | None", name: Callable[[str], str | None]) -> str:
    return f"SELECT * FROM ({rows}) WHERE {where.sql('duckdb', name) if where else 'true'}"


def _duckdb_struct(fields: Iterable[str]) -> str:
    return f"struct_pack({', '.join(f'f{i} := {sql}' for i, sql in enumerate(fields))})"


DUCKDB = Dialect(
    name="duckdb",
    identifier=duckdb_spelling.identifier,
    literal=duckdb_spelling.literal,
    type_sql=duckdb_spelling.type_sql,
    comparable=duckdb_values.comparable,
    hashed=duckdb_values.hashed,
    text=_duckdb_text,
    struct=_duckdb_struct,
    explode="unnest([{}])",
    remainder="CAST({} % {} AS BIGINT)",
    matches="regexp_full_match({}, {})",
    whole_pattern="{}",
    kept=_duckdb_kept,
)
SPARK = Dialect(
    name=DIALECT,
    identifier=spark_sql.identifier,
    literal=spark_sql.literal,
    type_sql=spark_sql.type_sql,
    comparable=spark_values.comparable,
    hashed=spark_values.hashed,
    text=spark_values.text,
    struct=spark_values.struct,
    explode="explode(array({}))",
    remainder="pmod({}, {})",
    matches="regexp_like({}, {})",
    whole_pattern=r"\A(?:{})\z",
    kept=kept,
    parameter=":{}",
    # Spark restates a filter for each alias of an expression in it, which doubles the planning time
    # per alias. It leaves alone one that is not deterministic. The added test is never true.
    opaque="{} OR spark_partition_id() < 0",
)
