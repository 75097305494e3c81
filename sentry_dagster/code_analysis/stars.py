"""Finds each `SELECT *` that takes every column of a table."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import takewhile

from sentry_dagster.code_analysis.session import Frame, Session
from sentry_dagster.code_analysis.sql_words import Word
from sentry_dagster.code_analysis.values import Call, Column, Value

_ENDS_SELECT = ("SELECT", "UNION", "INTERSECT", "WHERE", "GROUP_BY", "ORDER_BY", "LATERAL")
_TABLE_FUNCTIONS = ("IDENTIFIER", "TABLE_CHANGES")
_RAW_FILES = re.compile(r"(parquet|csv|json|text|orc|avro|binaryfile)\.`", re.I)


def star_lines(words: Iterable[Word], common_tables: Collection[str]) -> Iterator[int]:
    """Yield the line of each `*` that takes all of a table's columns. `words` follow a SELECT.

    A star is not reported over a subquery or a WITH table, whose columns are chosen elsewhere; over
    raw files, which are loaded whole on purpose; or after a struct's name.
    """
    query = list(takewhile(lambda word: word.key not in _ENDS_SELECT, words))
    keys = [word.key for word in query]
    if "FROM" not in keys:
        return
    start = keys.index("FROM")
    starts = [i for i in range(start, len(keys)) if keys[i] in ("FROM", "JOIN", ",")]
    tables = {name for i in starts for name in _table_names(query[i + 1 : i + 6], common_tables)}
    for index in (i for i in range(start) if keys[i] == "*"):
        before = keys[index - 1] if index else ","
        if before == "." and index > 1:
            over_table = _last_part(query[index - 2]) in tables
        else:
            over_table = before in (",", "DISTINCT", "ALL") and bool(tables)
        if over_table:
            yield query[index].line


def follow_columns(result: Value, call: Call, session: Session) -> Value:
    """Note a DataFrame's `.select("*")`, and mark whether a call's result has every column."""
    keeps = any(frame.all_columns for frame in call.frames)
    if call.name in ("select", "selectExpr"):
        items = (
            item for given in call.args for item in (given if isinstance(given, list) else [given])
        )
        names = (item.name if isinstance(item, Column) else item for item in items)
        stars = {"*", *(f"{alias}.*" for frame in call.frames for alias in frame.aliases)}
        keeps = keeps and any(isinstance(name, str) and name in stars for name in names)
        session.stars += [call.line] * keeps
    if not isinstance(result, Frame) or call.name in ("groupBy", "groupby"):
        return result
    aliases = [alias for frame in call.frames for alias in frame.aliases]
    aliases += [call.text(0)] if keeps and call.name == "alias" else []
    return replace(result, all_columns=keeps, aliases=frozenset(aliases))


def _table_names(words: list[Word], common_tables: Collection[str]) -> list[str]:
    """Return the name and alias of one source in a FROM clause, or nothing if it is not a table."""
    if words[1:] and words[0].key == "STREAM":
        words = [*words[1].inside, *words[2:]] if words[1].kind == "group" else words[1:]
    if not words or words[0].kind != "name" or words[0].key == "VALUES":
        return []
    first, *rest = words
    if rest and rest[0].kind == "group" and first.key not in _TABLE_FUNCTIONS:
        return []
    if first.text.strip("`").lower() in common_tables or _RAW_FILES.match(first.text):
        return []
    aliases = [word for word in rest if word.kind != "group" and word.key != "AS"]
    return [_last_part(word) for word in (first, *aliases[:1])]


def _last_part(word: Word) -> str:
    return word.text.rpartition(".")[2].strip("`").lower()
