"""Splits SQL into statements, each a list of words nested by their brackets.

This uses sqlglot's tokenizer and not its parser, which rejects much that notebooks contain:
Lakeflow constraints, APPLY CHANGES, RESTORE, scripting and `${...}` inside names.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Literal

from sqlglot import Dialect
from sqlglot.tokenizer_core import Token
from sqlglot.tokens import Tokenizer

from sentry_dagster.code_analysis.session import hole
from sentry_dagster.model.spark_sql import literal

SqlDialect = Literal["databricks", "snowflake"]

PARAMETER = re.compile(r"⟪([\w·]*)⟫")
"""Matches the marker that replaces `${name}` during tokenizing. Its value is looked up only when
its statement is analysed, since an earlier statement may set it.
"""

_TEMPLATE = re.compile(
    r"\$\{([^{}\n]*)\}|\{\{(.{0,2000}?)\}\}|(?<![\w$])\$([A-Za-z_]\w*)|\{([A-Za-z_]\w*)\}"
    r"|(?<!')\{[%#].{0,2000}?[%#]\}",
    re.S,
)
_PART = r"`(?:[^`]|``)+`|[\w⟦⟧⟪⟫·$]+"
_NAMES = {
    "databricks": re.compile(rf"(?:{_PART})(?:\.(?:{_PART}))*"),
    "snowflake": re.compile(rf'(?:"[^"]+"|{_PART})(?:\.(?:"[^"]+"|{_PART}))*'),
}


@dataclass(frozen=True)
class Word:
    """A keyword, a whole dotted name, a string, a sign, or a bracket with what is inside it."""

    kind: Literal["name", "string", "sign", "group"]
    text: str
    line: int
    inside: list["Word"] = field(default_factory=list)

    @property
    def key(self) -> str:
        """The word in upper case, for comparing with keywords. Every string has the key `'`."""
        return "'" if self.kind == "string" else self.text.upper().replace(" ", "_")


def tokenize(sql: str, dialect: SqlDialect) -> list[Token]:
    """Split SQL into tokens, or raise sqlglot's `TokenError`, whose message quotes the SQL."""
    return _tokenizer(dialect)(dialect=dialect).tokenize(sql)


@cache
def _tokenizer(dialect: SqlDialect) -> type[Tokenizer]:
    """A tokenizer that does not take all that follows SHOW, CALL or EXECUTE for one string."""
    base = Dialect.get_or_raise(dialect).tokenizer_class
    return type("EveryWord", (base,), {"COMMANDS": set()})


def statements(sql: str, dialect: SqlDialect, line_of: Callable[[int], int]) -> list[list[Word]]:
    """Split SQL into statements. `line_of` maps a line of `sql`, from 0, to a line of the file."""
    found: list[list[Word]] = [[]]
    open_groups: list[list[Word]] = []
    for word in _words(_TEMPLATE.sub(_untemplated, sql), dialect, line_of):
        words = (open_groups or found)[-1]
        if word.key == ";":
            found.append([])
            open_groups.clear()
        elif word.key == ")":
            del open_groups[-1:]
        elif (
            word.kind == "name" and words[1:2] and (words[-2].kind, words[-1].key) == ("name", ".")
        ):
            words[-2:] = [Word("name", f"{words[-2].text}.{word.text}", words[-2].line)]
        else:
            words.append(word)
            if word.kind == "group":
                open_groups.append(word.inside)
    return [statement for statement in found if statement]


def _untemplated(match: re.Match[str]) -> str:
    name = (match[1] or match[2] or match[3] or match[4] or "").strip()
    newlines = "\n" * match[0].count("\n")
    if re.fullmatch(r"[\w.]+", name):
        return f"⟪{name.replace('.', '·')}⟫{newlines}"
    return (hole("template") if name and not name.startswith("config") else "") + newlines


def _words(sql: str, dialect: SqlDialect, line_of: Callable[[int], int]) -> Iterator[Word]:
    row = counted = done = 0
    for token in tokenize(sql, dialect):
        if token.start < done or token.token_type.name == "HINT":
            continue
        row, counted = row + sql.count("\n", counted, token.start), token.start
        line, done = line_of(row), token.end + 1
        if token.token_type.name.endswith("STRING"):
            yield Word("string", token.text, line)
        elif name := _NAMES[dialect].match(sql, token.start):
            done = max(done, name.end())
            text = sql[token.start : done]
            yield Word("name", text.replace('"', "`") if dialect == "snowflake" else text, line)
        else:
            yield Word("group" if token.text == "(" else "sign", token.text, line)


def spelled(words: list[Word]) -> str:
    """The words as SQL again."""

    def spell(word: Word) -> str:
        if word.kind == "group":
            return f"({spelled(word.inside)})"
        return literal(word.text) if word.kind == "string" else word.text

    return " ".join(map(spell, words))
