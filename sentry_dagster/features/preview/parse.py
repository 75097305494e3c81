"""Parses SQL text into the syntax tree of exactly one write, within limits on size and nesting."""

import logging
from collections.abc import Container, Iterator
from contextlib import contextmanager
from itertools import groupby, pairwise
from typing import Literal

from sqlglot import Dialect, exp
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

from sentry_dagster.config.sql_parser import BRACKETS, TooDeepError, bracket_depth, parse_sql
from sentry_dagster.errors import RefusedError
from sentry_dagster.model.names import TableName

Language = Literal["databricks", "duckdb"]

MAX_LENGTH = 100_000
MAX_NESTING = 32
WRITES = "INSERT, MERGE, UPDATE, DELETE or CREATE OR REPLACE TABLE"

_FIRST_WORDS = ("INSERT", "MERGE", "UPDATE", "DELETE", "CREATE", "WITH")
_NAMES_TOO = (TokenType.DROP, TokenType.ALTER, TokenType.GRANT, TokenType.REVOKE)
"""Keywords that Databricks allows as column names and sqlglot does not."""
_BEFORE_A_NAME = (".", "AS", "FROM", "JOIN", "INTO", "UPDATE", "TABLE", "USING", "WITH")
_DATEDIFF = ("datediff", "date_diff")
_PLACEHOLDER = ["{", "{", "target", "}", "}"]


def refused(reason: str) -> RefusedError:
    return RefusedError(f"Refused, and nothing was run: {reason}")


def parse_write(
    sql: str, target: TableName, language: Language, *, names: Container[str] | None = None
) -> tuple[exp.Expr, list[str]]:
    """Parse a write, replacing `{{target}}` with the target's name.

    Return the tree, and any double-quoted text that was read as a name. Spark reads it all as text.
    With `names`, it is a name if it is among them in lower case, or stands where only a name can.
    """
    if len(sql) > MAX_LENGTH:
        raise refused(
            f"the statement has {len(sql):,} characters, and the limit is {MAX_LENGTH:,}. "
            "Put its rows in a table, and read them from there."
        )
    if "\0" in sql or any("\ud800" <= character <= "\udfff" for character in sql):
        raise refused("the statement contains a NUL or bytes that are not text. Save it as UTF-8.")
    dialect, sql = Dialect.get_or_raise(language), sql.removeprefix("\ufeff")
    try:
        with quietly():
            tokens = _one_statement(dialect.tokenize(sql))
            quoted = [] if names is None else _quoted_names(tokens, sql, names)
            for token in (*quoted, *(t for t in tokens if t.token_type in _NAMES_TOO)):
                token.token_type = TokenType.IDENTIFIER
            tokens = list(_filled(tokens, target, sql))
            if language == "databricks":
                _rename_datediff_by_unit(tokens)
            (tree,) = parse_sql(sql, language, tokens)
    except TooDeepError:
        raise too_deep() from None
    except (SqlglotError, ValueError) as error:
        raise _unparsed(error, language) from None
    if tree is None or tree.find(exp.Command):
        raise _unparsed(None, language)
    for call in reversed(list(tree.find_all(exp.DateDiff))) if language == "databricks" else ():
        call.replace(exp.Anonymous(this="datediff", expressions=[call.this, call.expression]))
    return tree, [token.text for token in quoted]


def _quoted_names(tokens: list[Token], sql: str, names: Container[str]) -> list[Token]:
    marks = [
        "",
        "",
        *("" if t.token_type == TokenType.STRING else t.text.upper() for t in tokens),
        "",
    ]
    quoted, placed = [], set()
    for at, token in enumerate(tokens):
        if token.token_type == TokenType.STRING and sql[token.start] == '"':
            earlier, before, _, after = marks[at : at + 4]
            quoted.append(token)
            if after == "." or (
                before in _BEFORE_A_NAME and (earlier, before) != ("DISTINCT", "FROM")
            ):
                placed.add(token.text.lower())
    return [t for t in quoted if t.text.lower() in placed or t.text.lower() in names]


def too_deep() -> RefusedError:
    return refused(
        f"the statement is nested too deeply (brackets go at most {MAX_NESTING} deep). "
        "Move its inner parts into WITH clauses."
    )


@contextmanager
def quietly() -> Iterator[None]:
    """Silence sqlglot's log, which quotes SQL that it cannot parse. A refusal reports that
    instead.
    """

    def drop(_: logging.LogRecord) -> bool:
        return False

    log = logging.getLogger("sqlglot")
    log.addFilter(drop)
    try:
        yield
    finally:
        log.removeFilter(drop)


def _one_statement(tokens: list[Token]) -> list[Token]:
    runs = groupby(tokens, lambda token: token.token_type == TokenType.SEMICOLON)
    statements = [list(run) for semicolons, run in runs if not semicolons]
    if not statements:
        raise refused(f"there is no statement. Give one {WRITES}.")
    if len(statements) > 1:
        raise refused(f"there are {len(statements)} statements. Preview one statement at a time.")
    (statement,) = statements
    if (verb := statement[0].text.upper()) not in _FIRST_WORDS:
        raise refused(f"{verb[:40]} cannot be previewed. Give one {WRITES}.")
    if bracket_depth(statement) > MAX_NESTING:
        raise too_deep()
    return statement


def _filled(tokens: list[Token], target: TableName, sql: str) -> Iterator[Token]:
    """Replace the tokens of `{{target}}` with the target's name, leaving strings and comments
    alone.
    """
    index = 0
    while index < len(tokens):
        first = tokens[index]
        ahead = tokens[index : index + 5] if first.token_type == TokenType.L_BRACE else []
        if [sql[token.start : token.end + 1].lower() for token in ahead] != _PLACEHOLDER:
            yield first
            index += 1
            continue
        where = first.line, first.col, first.start, ahead[-1].end
        for number, part in enumerate(target.parts):
            if number:
                yield Token(TokenType.DOT, ".", *where)
            yield Token(TokenType.IDENTIFIER, part, *where)
        index += 5


def _rename_datediff_by_unit(tokens: list[Token]) -> None:
    """Rename the three-argument `datediff` to its synonym `timestampdiff`.

    `datediff(DAY, a, b)` counts whole days and `datediff(b, a)` counts midnights crossed, but
    sqlglot parses both to the same node. Renaming the first keeps them apart.
    """
    opened: list[tuple[Token, int]] = []
    for before, token in pairwise(tokens):
        if (step := BRACKETS.get(token.token_type, 0)) > 0:
            opened.append((before, 0))
        elif opened and token.token_type == TokenType.COMMA:
            opened[-1] = opened[-1][0], opened[-1][1] + 1
        elif opened and step:
            name, commas = opened.pop()
            if commas == 2 and name.token_type == TokenType.VAR and name.text.lower() in _DATEDIFF:
                name.text = "timestampdiff"


def _unparsed(error: Exception | None, language: Language) -> RefusedError:
    detail = error.errors[0] if isinstance(error, ParseError) and error.errors else {}
    near = f" near {detail['highlight'][:60]!r} on line {detail['line']}" if detail else ""
    name = "DuckDB" if language == "duckdb" else "Databricks"
    return refused(
        f"the statement cannot be parsed as {name} SQL{near}, so what it writes is unknown. "
        "Correct it, or write it more plainly."
    )
