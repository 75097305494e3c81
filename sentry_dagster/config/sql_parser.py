"""Parses SQL that a user wrote, within a bounded time.

Nesting can take exponential time in sqlglot's parser, in its translation, and in DuckDB's planner,
which all run in compiled code that cannot be interrupted. So deeply nested SQL is first put through
all three in a process of its own, which is stopped if it takes too long.
"""

import json
import logging
import os
import signal
import subprocess
import sys
from contextlib import suppress
from functools import lru_cache
from itertools import accumulate
from typing import Any

from sqlglot import Dialect, exp
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

BRACKETS = {
    **dict.fromkeys((TokenType.L_PAREN, TokenType.L_BRACKET, TokenType.L_BRACE), 1),
    **dict.fromkeys((TokenType.R_PAREN, TokenType.R_BRACKET, TokenType.R_BRACE), -1),
}
"""How each bracket changes the depth of nesting."""

_SHALLOW = 6
"""Up to this depth of brackets, parsing is quick however much the parser backtracks."""
_FEW_COPIES = 200
_NEVER_COPIED = (
    *(exp.Connector, exp.Not, exp.Paren, exp.Column, exp.Add, exp.Sub, exp.Mul),
    *(exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE),
)
"""The operators whose operands no translation repeats."""
_OFFLINE = ("enable_external_access", "autoinstall_known_extensions", "autoload_known_extensions")
_CPU_SECONDS = 0.5
_TOKENS_A_SECOND = 10_000
_CLOCK_SECONDS = 60
"""The limit where a process's CPU time cannot be limited, as on Windows."""


class TooDeepError(SqlglotError):
    """The SQL is nested so deeply that it cannot be parsed, translated or planned in time."""


def parse_sql(sql: str, dialect: str, tokens: list[Token] | None = None) -> list[exp.Expr | None]:
    """Return the tree of each statement, or raise a `SqlglotError`.

    `tokens` are those of `sql`, if the caller has made or edited them already.
    """
    tokens = Dialect.get_or_raise(dialect).tokenize(sql) if tokens is None else tokens
    deep = bracket_depth(tokens) > _SHALLOW
    if deep:
        _require_quick(dialect, tokens, sql)
    trees = _parse(dialect, tokens, sql)
    if not deep and any(tree and _may_multiply(tree) for tree in trees):
        _require_quick(dialect, tokens, sql)
    return trees


def parse_expression(sql: str, dialect: str) -> exp.Expr:
    """Return the tree of exactly one expression, or raise a `SqlglotError`."""
    trees = parse_sql(sql, dialect)
    if len(trees) != 1 or trees[0] is None:
        raise SqlglotError("This is not one expression.")
    return trees[0]


def bracket_depth(tokens: list[Token]) -> int:
    steps = (BRACKETS.get(token.token_type, 0) for token in tokens)
    return max(accumulate(steps, lambda depth, step: max(depth + step, 0)), default=0)


def _parse(dialect: str, tokens: list[Token], sql: str) -> list[exp.Expr | None]:
    # `max_nodes` also counts the nodes that are discarded, so it bounds most backtracking.
    parser = Dialect.get_or_raise(dialect).parser(max_nodes=20_000 + 10 * len(tokens))
    try:
        return parser.parse(tokens, sql)
    except (ParseError, RecursionError) as error:
        if isinstance(error, RecursionError) or "Maximum number of AST nodes" in str(error):
            raise TooDeepError from None
        raise
    except (ValueError, TypeError, LookupError, AttributeError, AssertionError) as error:
        raise SqlglotError("A function has arguments that it cannot take.") from error


def _may_multiply(tree: exp.Expr) -> bool:
    """Whether translation or planning could repeat some part of a tree very many times.

    They may repeat an operand a few times, or once for each of its siblings, as in a CASE.
    """
    pending = [(tree, 1)]
    while pending:
        node, copies = pending.pop()
        parts = list(node.iter_expressions())
        if parts and isinstance(node, exp.Condition) and not isinstance(node, _NEVER_COPIED):
            if copies > _FEW_COPIES:
                return True
            copies *= max(len(parts), 4)
        pending += ((part, copies) for part in parts)
    return False


def _require_quick(dialect: str, tokens: list[Token], sql: str) -> None:
    fields = [(t.token_type.name, t.text, t.line, t.col, t.start, t.end) for t in tokens]
    if not _is_quick(json.dumps([dialect, fields, sql])):
        raise TooDeepError


@lru_cache(256)
def _is_quick(request: str) -> bool:
    try:
        trial = subprocess.run(
            [sys.executable, "-P", "-m", __name__],
            input=request.encode(),
            capture_output=True,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
            timeout=_CLOCK_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return False
    if trial.returncode > 0 and b"Traceback" in trial.stderr:
        raise RuntimeError(f"The trial of some SQL failed: {trial.stderr.decode()[-2000:]}")
    return trial.returncode == 0


def _trial(dialect: str, fields: list[list[Any]], sql: str) -> None:
    """Parse, translate and plan, reading and running nothing. Only the time matters.

    Any error but one of depth is left for the real attempt to report.
    """
    import duckdb

    tokens = [Token(TokenType[kind], *rest) for kind, *rest in fields]
    planner = duckdb.connect(config={"threads": 1, **dict.fromkeys(_OFFLINE, False)})
    targets = [Dialect.get_or_raise(name) for name in {"duckdb", "databricks", dialect}]
    if hasattr(signal, "setitimer"):
        signal.setitimer(signal.ITIMER_PROF, _CPU_SECONDS + len(tokens) / _TOKENS_A_SECOND)
    try:
        for tree in filter(None, _parse(dialect, tokens, sql)):
            for target in targets:
                tree.sql(target)
            for node in tree.walk(prune=_is_scalar):
                if _is_scalar(node) and _may_multiply(node):
                    text = node.transform(_one_column).sql("duckdb")
                    with suppress(duckdb.Error):
                        planner.execute(f"EXPLAIN SELECT {text} FROM (SELECT NULL AS c)")
    except (TooDeepError, RecursionError, MemoryError):
        sys.exit(1)
    except Exception:  # noqa: BLE001
        return


def _is_scalar(node: exp.Expr) -> bool:
    return isinstance(node, exp.Condition) and not node.find(exp.Query)


def _one_column(node: exp.Expr) -> exp.Expr:
    return exp.column("c") if isinstance(node, exp.Column) else node


if __name__ == "__main__":
    logging.disable()
    _trial(*json.load(sys.stdin))
