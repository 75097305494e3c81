"""Finds each `SELECT *` that takes every column of a table."""

import re
from collections.abc import Collection, Iterable, Iterator
from itertools import takewhile

from sentry_dagster.code_analysis.sql_words import Word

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
