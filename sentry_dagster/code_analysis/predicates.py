"""Reads conditions on a row, in PySpark or in SQL, as the assertions that they amount to."""

import ast
from collections.abc import Iterator

from sqlglot import exp
from sqlglot.errors import SqlglotError

from sentry_dagster.code_analysis.facts import Assertion, AssertionKind
from sentry_dagster.code_analysis.session import HOLE
from sentry_dagster.code_analysis.values import Call, Column, RowTest, Value
from sentry_dagster.config.where import parse_where
from sentry_dagster.errors import ConfigError
from sentry_dagster.model.spark_sql import identifier, literal

_SIGNS: dict[type, str] = {
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Eq: "=",
    ast.NotEq: "<>",
}
_CONNECTIVES: dict[type, str] = {ast.BitAnd: "AND", ast.BitOr: "OR"}
_METHODS = {
    "isNull": "{} IS NULL",
    "isNotNull": "{} IS NOT NULL",
    "between": "{} BETWEEN {} AND {}",
    "like": "{} LIKE {}",
    "rlike": "{} RLIKE {}",
}
_OPPOSITES: dict[type[exp.Expr], type[exp.Expr]] = {
    exp.LT: exp.GTE,
    exp.GT: exp.LTE,
    exp.EQ: exp.NEQ,
}
_OPPOSITES |= {second: first for first, second in _OPPOSITES.items()}


def combined(left: Value, operator: ast.AST, right: Value) -> RowTest | None:
    """Evaluate `col("a") < 0` or `test | test`. Return None if it is neither, or is not known."""
    if isinstance(left, RowTest) and isinstance(right, RowTest) and type(operator) in _CONNECTIVES:
        return RowTest(f"({left.sql}) {_CONNECTIVES[type(operator)]} ({right.sql})")
    operands = _operand(left), _operand(right)
    on_column = isinstance(left, Column) or isinstance(right, Column)
    if on_column and all(operands) and type(operator) in _SIGNS:
        return RowTest(f"{operands[0]} {_SIGNS[type(operator)]} {operands[1]}")
    return None


def column_test(call: Call) -> RowTest | None:
    """Evaluate a method of a column that tests its value, such as `isNull` or `isin`."""
    listed = call.args[0] if len(call.args) == 1 and isinstance(call.args[0], list) else call.args
    operands = [_operand(value) or "" for value in (call.owner, *listed)]
    if not (isinstance(call.owner, Column) and all(operands)):
        return None
    if call.name == "isin" and listed:
        return RowTest(f"{operands[0]} IN ({', '.join(operands[1:])})")
    template = _METHODS.get(call.name, "")
    return RowTest(template.format(*operands)) if template.count("{}") == len(operands) else None


def _operand(value: Value) -> str | None:
    if isinstance(value, Column):
        return ".".join(map(identifier, value.name.split(".")))
    if isinstance(value, str):
        return literal(value)
    return str(value) if isinstance(value, int | float) and abs(value) < 1e38 else None


def assertions_in(condition: str, is_true: bool, line: int, origin: str) -> Iterator[Assertion]:
    """Yield what is asserted of every row if a SQL condition is always true, or never.

    Nothing is yielded for a condition that is partly unknown, or that `assert:` would refuse.
    """
    if HOLE.search(condition):
        return
    try:
        tree = exp.condition(condition, dialect="databricks")
        parse_where(condition, "databricks")
        terms = list(_terms(tree, is_true))
    except (ConfigError, SqlglotError, RecursionError):
        return
    for term in terms:
        kind, settings = _as_settings(term)
        columns = tuple(dict.fromkeys(c.parts[0].name.lower() for c in term.find_all(exp.Column)))
        if columns:
            yield Assertion(kind, columns, line, origin, settings=settings)


def _terms(tree: exp.Expr, is_true: bool) -> Iterator[exp.Expr]:
    """Split a condition into parts that must each be true."""
    tree = tree.unnest()
    if isinstance(tree, exp.Not):
        yield from _terms(tree.this, not is_true)
    elif isinstance(tree, exp.And if is_true else exp.Or):
        for part in tree.flatten():
            yield from _terms(part, is_true)
    elif is_true:
        yield tree
    elif opposite := _OPPOSITES.get(type(tree)):
        yield opposite(this=tree.this, expression=tree.expression)
    else:
        yield exp.not_(tree)


def _as_settings(term: exp.Expr) -> tuple[AssertionKind, tuple[tuple[str, object], ...]]:
    """Choose the plainest entry of `assert:` that says what a term does."""
    test = term.this.unnest() if isinstance(term, exp.Not) else term
    negated = (test is not term) != bool(test.args.get("negate"))
    if isinstance(test.this, exp.Column) and not test.this.table:
        if isinstance(test, exp.Is) and isinstance(test.expression, exp.Null) and negated:
            return "not_null", ()
        listed = tuple(map(_constant, test.expressions))
        if isinstance(test, exp.In) and listed and None not in listed and not negated:
            return "one_of", (("in", listed),)
        ranges: dict[type, dict[str, str]] = {
            exp.GTE: {"min": "expression"},
            exp.LTE: {"max": "expression"},
            exp.Between: {"min": "low", "max": "high"},
        }
        ends = ranges.get(type(test), {})
        bounds = {key: _constant(test.args[part]) for key, part in ends.items()}
        if bounds and None not in bounds.values() and not negated:
            return "range", tuple(bounds.items())
    term = term.copy()
    for name in term.find_all(exp.Identifier):
        name.set("quoted", not name.name.isidentifier())
    # Backticks make every backend read it as Databricks SQL, which matters where dialects differ.
    portable = term.sql("databricks") == term.sql("duckdb")
    return "condition", (("sql", term.sql("databricks", identify=not portable)),)


def _constant(node: exp.Expr) -> str | int | float | None:
    if node.is_string:
        return node.name
    if not node.is_number:
        return None
    number = node.to_py()
    return number if isinstance(number, int) else float(number)
