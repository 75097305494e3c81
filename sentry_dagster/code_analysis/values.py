"""The values that the Python analysis works with, each describing what is known without running."""

import ast
import posixpath
import re
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from sentry_dagster.code_analysis.session import HOLE, Frame, hole, joined

MAX_TEXT = 200_000
OTHER_KEYS = hole("key")
"""A dict has this key when it may also contain keys that are not known."""

Value = object
"""Text, a list, a dict, a boolean or number, a `Frame`, or one of the classes here."""

Scope = ChainMap[str, Value]


@dataclass(frozen=True)
class Unknown:
    """A value that could not be worked out. `path` is its dotted name, such as `spark.conf`."""

    path: str = "value"


@dataclass(frozen=True, eq=False)
class Function:
    node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
    scope: Scope
    lines: tuple[int, ...]


@dataclass(frozen=True)
class Column:
    name: str


@dataclass(frozen=True)
class RowTest:
    """A Spark column expression that is true or false for a row, written as SQL."""

    sql: str


@dataclass(frozen=True)
class Measure:
    """A property of a DataFrame that a check may test.

    It is the list of columns, or a count of rows, distinct values or repeated values.
    """

    of: Literal["rows", "distinct", "repeats", "columns"]
    frame: Frame
    columns: tuple[str, ...] = ()
    negated: bool = False
    """Whether the expression is true when the count is zero, as `isEmpty()` is."""
    filtered: tuple[Frame, str] | None = None
    """If `frame` is the result of a filter: the frame that was filtered, and the condition."""


@dataclass(frozen=True)
class Writer:
    """The result of `frame.write` or `frame.writeStream`, with the options set on it so far."""

    frame: Frame
    path: str | None = None
    format: str = "delta"
    table: str | None = None
    """The table in another database that the `dbtable` option names."""


@dataclass(frozen=True, eq=False)
class DeltaTable(Frame):
    name: str = ""


@dataclass(frozen=True)
class Call:
    """A call `owner.name(*args, **keywords)`. A plain function's owner is its module, if known."""

    owner: Value
    name: str
    line: int
    args: list[Value] = field(default_factory=list)
    keywords: dict[str, Value] = field(default_factory=dict)

    @property
    def path(self) -> str:
        return f"{self.owner.path if isinstance(self.owner, Unknown) else ''}.{self.name}"

    def argument(self, index: int, *names: str) -> Value:
        named = (self.keywords[name] for name in names if name in self.keywords)
        return next(named, self.args[index] if index < len(self.args) else None)

    def text(self, index: int, *names: str) -> str:
        return text_of(self.argument(index, *names))

    @property
    def frames(self) -> list[Frame]:
        values = [self.owner, *self.args, *self.keywords.values()]
        flat = (item for v in values for item in (v if isinstance(v, list) else [v]))
        return [value for value in flat if isinstance(value, Frame)]


class Written(str):
    """Text that remembers the lines of the file where it was written."""

    lines: tuple[int, ...]


def written(text: str, lines: tuple[int, ...]) -> Value:
    if len(text) > MAX_TEXT:
        return Unknown("text")
    value = Written(text)
    value.lines = lines
    return value


def text_of(value: Value) -> str:
    """The value as text, with a hole for what is not known."""
    if isinstance(value, str):
        return value
    if isinstance(value, int) and value.bit_length() < 128:
        return str(value)
    return hole(value.path.rpartition(".")[2] if isinstance(value, Unknown) else "value")


def owner_and_name(callee: Value) -> tuple[Unknown, str]:
    """Split a called value's dotted path into its owner and its name, as `spark` and `sql`."""
    module, _, name = (callee.path if isinstance(callee, Unknown) else "").rpartition(".")
    return Unknown(module), name


def columns_of(value: Value) -> tuple[str, ...]:
    """Return the column names in a string, a `Column` or a list of them, or () if any is
    unknown.
    """
    items = value if isinstance(value, list) else [value]
    if len(items) == 1 and isinstance(items[0], list):
        items = items[0]
    names = [item.name if isinstance(item, Column) else text_of(item) for item in items]
    known = not any(HOLE.search(name) or name == "*" for name in names)
    return tuple(name.lower() for name in names) if known else ()


def either(name: str, first: Value, second: Value) -> Value:
    """Merge the two values that the variable `name` may have after a branch into one that covers
    both.
    """
    if first is second or (isinstance(first, str) and first == second):
        return first
    if tables := [value for value in (first, second) if isinstance(value, DeltaTable)]:
        agreed = len({table.name for table in tables}) == 1
        sure = agreed and (len(tables) == 2 or first is None or second is None)
        return tables[0] if sure else DeltaTable(name=hole(name))
    if isinstance(first, Writer) and isinstance(second, Writer):
        same = (first.path, first.table) == (second.path, second.table)
        both = replace(first, frame=joined([first.frame, second.frame]))
        return both if same else replace(both, path=hole("path"), table=None)
    frames = [value for value in (first, second) if isinstance(value, Frame)]
    return joined(frames) if frames else Unknown(name)


def update(items: dict[str, Value], other: Value) -> None:
    """Apply `items.update(other)`. If `other` has unknown keys, every existing value becomes
    unknown.
    """
    if not isinstance(other, dict) or OTHER_KEYS in other:
        items |= {key: Unknown(key) for key in (*items, OTHER_KEYS)}
    if isinstance(other, dict):
        items |= other


def formatted(template: str, values: Mapping[str, Value]) -> str:
    """Imitate `str.format`, ignoring format specifications. Positional values have the keys "0",
    "1"...
    """
    position = iter(range(len(template)))

    def fill(match: re.Match[str]) -> str:
        if match[1] is None:
            return match[0][0]
        name = match[1] or str(next(position))
        return text_of(values.get(name, Unknown(name)))

    return re.sub(r"\{\{|\}\}|\{([^{}:!]*)[^{}]*\}", fill, template)


def interpolated(template: str, right: Value) -> str:
    """Imitate `template % right` for `%s` and `%d`."""
    items = iter(right if isinstance(right, list) else [right])
    named = right if isinstance(right, dict) else {}
    return re.sub(
        r"%(?:\((\w+)\))?[sd]",
        lambda match: text_of(named.get(match[1]) if match[1] else next(items, None)),
        template,
    )


def plain_call(call: Call) -> Value | None:
    """Evaluate a call on a string, list or dict, or a simple function such as `dedent`.

    Return None if the call is not one of those that are imitated here.
    """
    owner, name, first = call.owner, call.name, call.argument(0)
    if isinstance(owner, str):
        result = _text_method(owner, call)
        lines = owner.lines if isinstance(owner, Written) else (call.line,)
        return written(result, lines) if isinstance(result, str) else result
    if isinstance(owner, dict):
        if name == "get" and not HOLE.search(call.text(0)):
            default = Unknown(call.text(0)) if OTHER_KEYS in owner else call.argument(1)
            found: Value = owner.get(call.text(0), default)
            return found
        pairs = [[key, value] for key, value in owner.items()]
        return {"items": pairs, "keys": list(owner), "values": list(owner.values())}.get(name)
    if name in ("dedent", "str", "list", "sorted", "tuple") and isinstance(first, str | list):
        return first
    if name == "text" and call.path.startswith("sqlalchemy."):
        return first
    if call.path == "os.path.join" and call.args:
        return posixpath.join(*map(text_of, call.args))
    return dict(call.keywords) if call.path == ".dict" and not call.args else None


def _text_method(text: str, call: Call) -> Value | None:
    first = call.argument(0)
    if call.name == "format":
        return formatted(text, {str(i): arg for i, arg in enumerate(call.args)} | call.keywords)
    if call.name == "join" and isinstance(first, list):
        return text.join(map(text_of, first))
    if call.name in ("lower", "upper") or (call.name == "strip" and not call.args):
        # Leading newlines stay, so that lines of SQL keep their numbers.
        return {"lower": text.lower(), "upper": text.upper(), "strip": text.strip(" ")}[call.name]
    if call.name == "replace" and len(call.args) == 2:
        old, new = call.text(0), call.text(1)
        fits = len(new) * text.count(old) < MAX_TEXT
        return text.replace(old, new) if fits and not HOLE.search(old) else None
    if call.name == "split" and len(call.args) == 1 and first and not HOLE.search(text):
        return list(text.split(call.text(0)))
    return None
