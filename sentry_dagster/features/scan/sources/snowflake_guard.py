"""Lets through a single SHOW, DESCRIBE or SELECT from the catalog, and nothing else."""

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from sentry_dagster.code_analysis.sql_words import tokenize
from sentry_dagster.errors import RefusedError

_PLAIN_SELECT = (
    *(exp.Select, exp.From, exp.Where, exp.Order, exp.Ordered, exp.Limit, exp.Table, exp.Column),
    *(exp.Identifier, exp.Star, exp.Alias, exp.Literal, exp.Null, exp.Boolean, exp.Paren),
    *(exp.And, exp.Or, exp.Not, exp.EQ, exp.NEQ, exp.Is, exp.In, exp.Like),
)
"""The syntax allowed in a SELECT. It excludes function calls, since SYSTEM$ functions and UDFs can
change things.
"""


def guard(sql: str) -> str:
    """Return the statement if it can only read the catalog, and raise `RefusedError` otherwise."""
    try:
        allowed = _only_reads(sql)
    except (SqlglotError, RecursionError):
        allowed = False
    if not allowed:
        raise RefusedError(
            "The scan only sends Snowflake a single SHOW, DESCRIBE or catalog SELECT. "
            "This statement was not sent."
        )
    return sql


def _only_reads(sql: str) -> bool:
    tokens = tokenize(sql, "snowflake")
    # Tokens are taken with their quotes, so a string is never mistaken for an operator. `->>` is
    # refused because it chains statements.
    words = [sql[token.start : token.end + 1].upper() for token in tokens]
    if not words or any(token.comments for token in tokens) or {";", "->>"} & set(words):
        return False
    if words[0] in ("SHOW", "DESCRIBE", "DESC"):
        return all(word[0].isalnum() or word[0] in "\"'_.,()" for word in words)
    if words[0] != "SELECT" or "NEXTVAL" in (token.text.upper() for token in tokens):
        return False
    tree = sqlglot.parse_one(sql, dialect="snowflake")
    tables = list(tree.find_all(exp.Table))
    plain = all(type(node) in _PLAIN_SELECT for node in tree.walk())
    return plain and bool(tables) and all(map(_in_catalog, tables))


def _in_catalog(table: exp.Table) -> bool:
    parts = [part.name if part.args.get("quoted") else part.name.upper() for part in table.parts]
    return parts[-2:-1] == ["INFORMATION_SCHEMA"] or parts[:-1] == ["SNOWFLAKE", "ACCOUNT_USAGE"]
