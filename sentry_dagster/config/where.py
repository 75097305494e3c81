"""Parses a setting such as `where`, and checks that it is one condition on one row."""

from collections.abc import Callable
from dataclasses import dataclass

from sqlglot import exp
from sqlglot.errors import ParseError, SqlglotError

from sentry_dagster.config.sql_parser import TooDeepError, parse_sql
from sentry_dagster.errors import ConfigError, abridged

_MOST_CHARACTERS = 100_000
_CLOCK = ("now", "today", "curdate", "localtime", "localtimestamp", "age", "ago", "unix_timestamp")
_CLOCK_PREFIXES = ("current_", "get_current_", "transaction_timestamp")
_UNSTABLE = ("rand", "randn", "random", "uuid", "uuidv4", "uuidv7", "gen_random_uuid", "nextval")
_OUTSIDE = (
    *("getenv", "getvariable", "current_setting", "reflect", "try_reflect", "java_method"),
    *("summarize", "describe", "show", "get_block_size"),
    # These take SQL, or a table's name, as text.
    *("query", "query_table", "remote_query", "ts_stat", "ts_rewrite"),
    *("json_serialize_plan", "json_serialize_sql", "json_deserialize_sql"),
)
_OUTSIDE_PREFIXES = (
    *("read_", "secret", "try_secret", "http_", "ai_", "identifier", "write_log", "json_execute_"),
    *("pg_get_", "pg_read_", "pg_ls_", "pg_stat_", "dblink"),
    *(f"{source}_to_xml" for source in ("query", "table", "cursor", "schema", "database")),
)
_STATEMENTS = (
    *(exp.Summarize, exp.Describe, exp.Show, exp.Pragma, exp.Stream, exp.TableFromRows),
    *(exp.Command, exp.DML, exp.Create),
)
"""What can read a table or a file with no `exp.Table` to name it."""
_NOT_ONE_ROW = (exp.Query, exp.Table, exp.AggFunc, exp.Window, exp.Star, exp.Columns, exp.Explode)
NOT_WRITTEN_OUT = (exp.Placeholder, exp.Parameter, exp.PositionalColumn)


@dataclass(frozen=True)
class Where:
    """A `where` condition that passed the checks.

    It leaves out the rows for which it is false, and keeps those for which it is NULL.
    """

    tree: exp.Expr

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(c.parts[0].name for c in self.tree.find_all(exp.Column)))

    @property
    def reads_clock(self) -> bool:
        """Whether it uses the current time, and so may select other rows of the same
        version later.
        """
        return reads_clock(self.tree)

    @property
    def parts(self) -> list["Where"]:
        """The conditions that AND joins in it. A row is kept if each of them keeps it."""
        tree = self.tree.unnest()
        return [Where(part) for part in tree.flatten()] if isinstance(tree, exp.And) else [self]

    def sql(self, dialect: str, column: Callable[[str], str | None]) -> str:
        """Write the test for the rows that a table's `where` keeps. See `expression`."""
        return f"{self.expression(dialect, column)} IS NOT FALSE"

    def expression(self, dialect: str, column: Callable[[str], str | None]) -> str:
        """Write the condition in a dialect, in parentheses.

        `column` maps a column's name to its alias in the statement, or to None if this side lacks
        it, in which case it is read as NULL.
        """

        def bind(node: exp.Expr) -> exp.Expr:
            if not isinstance(node, exp.Column):
                return node
            first, *fields = node.parts
            if (name := column(first.name)) is None:
                return exp.Null()
            bound: exp.Expr = exp.column(name, quoted=True)
            for field in fields:
                bound = exp.Dot(this=exp.Paren(this=bound), expression=field.copy())
            return bound

        return f"({self.tree.transform(bind).sql(dialect, comments=False)})"


@dataclass(frozen=True)
class Guard:
    """The checks on any SQL in the settings. Errors name the `setting`, and end with `advice`."""

    text: str
    dialect: str
    setting: str
    advice: str

    def refused(self, reason: str) -> ConfigError:
        return ConfigError(f"{self.setting}: {abridged(self.text)!r} {reason}. {self.advice}")

    def parse(self, sql: str) -> exp.Expr | None:
        """Return the tree of the one statement, or None if there is not exactly one.

        It is read in the engine's dialect, or in that of Databricks if it has backticks.
        """
        if len(sql) > _MOST_CHARACTERS:
            raise ConfigError(
                f"{self.setting}: it has {len(sql):,} characters, and the limit is "
                f"{_MOST_CHARACTERS:,}. Mark those rows in a column, and test that."
            )
        try:
            trees = parse_sql(sql, "databricks" if _has_backticks(sql) else self.dialect)
        except TooDeepError:
            raise self.refused("is nested too deeply") from None
        except SqlglotError as error:
            near = error.errors[0].get("highlight") if isinstance(error, ParseError) else None
            raise self.refused("cannot be parsed" + (f" near '{near}'" if near else "")) from None
        return trees[0] if len(trees) == 1 else None

    def check_calls(self, tree: exp.Expr, scope: str, write: Callable[[], str]) -> None:
        """Refuse what is random or reads beyond `scope`, and SQL that `write` fails on."""
        if tree.find(*_STATEMENTS) or not all(map(_is_plain_exists, tree.find_all(exp.Exists))):
            raise self.refused(f"reads more than {scope}")
        for name in _functions(tree):
            if name in _UNSTABLE:
                raise self.refused(f"calls {name}(), which would pick other rows on each side")
            if name in _OUTSIDE or name.startswith(_OUTSIDE_PREFIXES):
                raise self.refused(f"calls {name}(), which reads more than {scope}")
        try:
            write()
        except (SqlglotError, RecursionError, ValueError, TypeError, LookupError, AttributeError):
            raise self.refused("cannot be written in the engine's SQL") from None


def parse_where(text: str, dialect: str, setting: str = "where") -> Where:
    """Parse a condition, or raise `ConfigError` if it is unsafe or not repeatable."""
    guard = Guard(text, dialect, setting, "Write a condition like status <> 'test'.")
    tree = guard.parse(text)
    if not isinstance(tree, exp.Condition | exp.Escape) or isinstance(tree, exp.Literal):
        raise guard.refused("is not one condition")
    if tree.find(*_NOT_ONE_ROW, *NOT_WRITTEN_OUT) or any(
        node.args.get("field") for node in tree.find_all(exp.In)
    ):
        raise guard.refused("reads more than the columns of one row")
    where = Where(tree)
    guard.check_calls(tree, "the row", lambda: where.sql(dialect, str))
    return where


def reads_clock(tree: exp.Expr) -> bool:
    return any(name in _CLOCK or name.startswith(_CLOCK_PREFIXES) for name in _functions(tree))


def _is_plain_exists(test: exp.Exists) -> bool:
    """Whether it is on a query, which the caller checks, or is Spark's test of an array."""
    return isinstance(test.this, exp.Query) or isinstance(test.expression, exp.Lambda)


def _has_backticks(text: str) -> bool:
    return any("`" in outside_strings for outside_strings in text.split("'")[::2])


def _functions(tree: exp.Expr) -> list[str]:
    calls = tree.find_all(exp.Func)
    return [(f.name if isinstance(f, exp.Anonymous) else f.sql_name()).lower() for f in calls]
