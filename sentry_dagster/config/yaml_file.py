"""YAML as people save it, read with the line of every key.

Scalars stay text, and the settings models convert them. So a key such as `on` or `no` is a name
and never a boolean, and `007` keeps its zeros.
"""

import codecs
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml

from sentry_dagster.errors import ConfigError

MAX_BYTES = 10_000_000
MAX_CHARACTERS = 100_000
"""The longest key or value in sentry.yml or a policy."""
MAX_DEPTH = 50
_TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep. Flatten it."
MAX_VALUES = 1_000_000
"""The most values that a file may contain once its aliases are expanded."""

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")
_NULLS = {"", "~", "null", "Null", "NULL"}
_VARIABLE = re.compile(r"\$(\$?)\{([A-Za-z_]\w*)(?::-([^}]*))?\}")
_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def decode(data: bytes, source: object) -> str:
    """Text from UTF-8, UTF-16 or UTF-32, with or without a byte-order mark, with plain newlines."""
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), "utf-8-sig")
    if encoding == "utf-8-sig" and b"\0" in data[:2]:
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    try:
        return data.decode(encoding).replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{source}:{line}: not valid text. Save the file as UTF-8.") from None


def read_text(path: Path, max_bytes: int = MAX_BYTES) -> str:
    """A text file that a user wrote."""
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except ValueError:
        raise ConfigError(f"{str(path)!r} is not a path. Retype it.") from None
    if len(data) > max_bytes:
        raise ConfigError(f"{path} is over the limit of {max_bytes:,} bytes. Make it smaller.")
    return decode(data, path)


@dataclass
class Node:
    """A value with its line. `children` go by key or index, and have their key's line."""

    value: Any
    line: int
    children: dict[str | int, "Node"] = field(default_factory=dict)
    size: int = 1
    depth: int = 0
    written: str | None = None
    """A scalar's text in the file, if the environment changed it."""

    def at(self, path: Sequence[str | int]) -> "Node":
        """Return the node at this path or, if the path does not exist, its deepest ancestor that
        does.
        """
        node = self
        for part in path:
            node = node.children.get(part, node)
        return node

    def line_of(self, path: Sequence[str | int]) -> int:
        return self.at(path).line

    def variables(self) -> Iterator[tuple[str, str]]:
        """Yield each value in or below this node that came from the environment, with the text that
        the file has for it.
        """
        if self.written:
            yield self.value, self.written
        for child in self.children.values():
            yield from child.variables()


def parse_yaml(text: str, source: object, *, environment: bool = False) -> Node:
    """Parse one document. With `environment`, `${VAR}` and `${VAR:-default}` are filled in."""
    try:
        return _Reader(yaml.parse(text, Loader=_Loader), source, environment).document()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        if "nesting depth" in str(error.problem):  # The scanner's own limit, met as it looks ahead.
            raise ConfigError(f"{source}:{line}: {_TOO_DEEP}") from None
        remedy = "Indent with spaces, and quote values that start with * or have { } : or #."
        if "\xa0" in text:  # As pasted from a web page.
            first = text.count("\n", 0, text.index("\xa0")) + 1
            remedy = f"Line {first} has a no-break space, which YAML takes for a letter. {remedy}"
        raise ConfigError(f"{source}:{line}: not valid YAML: {error.problem}. {remedy}") from None
    except yaml.reader.ReaderError as error:
        raise ConfigError(f"{source}: {error.reason}. Save the file as plain UTF-8.") from None


class _Reader:
    def __init__(self, events: Iterator[yaml.Event], source: object, environment: bool) -> None:
        self._events = events
        self._source = source
        self._environment = environment
        self._anchors: dict[str, Node] = {}

    def document(self) -> Node:
        found = Node(None, 1)
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                node = self._node(event, 0)
                if found.value is None:
                    found = node
                elif node.value is not None:
                    raise self._error(node.line, "a second document. Remove the `---` above it.")
        return found

    def _node(self, event: Any, depth: int) -> Node:
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._error(line, f"no anchor &{event.anchor} is complete above this line.")
            node = self._anchors[str(event.anchor)]
            self._limit_depth(depth + node.depth, line)
            return node
        self._limit_depth(depth, line)
        if isinstance(event, yaml.ScalarEvent):
            value = self._scalar(event, line)
            node = Node(
                value, line, written=event.value if value and value != event.value else None
            )
        elif isinstance(event, yaml.SequenceStartEvent):
            items = list(self._until_end(depth))
            node = self._parent([item.value for item in items], line, dict(enumerate(items)))
        else:
            node = self._mapping(line, depth)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _until_end(self, depth: int) -> Iterator[Node]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield self._node(event, depth + 1)

    def _mapping(self, line: int, depth: int) -> Node:
        own: dict[str | int, Node] = {}
        merged: dict[str | int, Node] = {}
        nodes = self._until_end(depth)
        for key, value in zip(nodes, nodes, strict=True):
            if key.children or not isinstance(key.value, str):
                raise self._error(key.line, "a key must be a name. Put it in quotes.")
            if key.value == "<<":
                for other in value.children.values() if isinstance(value.value, list) else [value]:
                    if not isinstance(other.value, dict):
                        raise self._error(key.line, "`<<` takes a mapping, such as `<<: *shared`.")
                    merged = other.children | merged
            elif key.value in own:
                first = own[key.value].line
                raise self._error(
                    key.line, f"the key '{key.value}' is repeated from line {first}. Keep one."
                )
            else:
                own[key.value] = replace(value, line=key.line)
        children = merged | own
        return self._parent({name: node.value for name, node in children.items()}, line, children)

    def _parent(self, value: object, line: int, children: dict[Any, Node]) -> Node:
        size = 1 + sum(child.size for child in children.values())
        if size > MAX_VALUES:
            raise self._error(line, f"expands to over {MAX_VALUES:,} values. Use fewer aliases.")
        return Node(
            value, line, children, size, 1 + max((c.depth for c in children.values()), default=0)
        )

    def _scalar(self, event: yaml.ScalarEvent, line: int) -> str | None:
        if self._environment and (event.tag or "").startswith("!"):
            raise self._error(line, "a value that starts with ! is a YAML tag. Put it in quotes.")
        if not event.style and event.value in _NULLS:
            return None

        def fill(match: re.Match[str]) -> str:
            escaped, name, default = match.groups()
            if escaped:
                return match[0][1:]
            value = os.environ.get(name) or default
            if value is None:
                raise self._error(
                    line,
                    f"the environment variable {name} is not set. "
                    f"Set it, or give a default: ${{{name}:-value}}.",
                )
            return value

        if not self._environment:
            return str(event.value)
        text = _VARIABLE.sub(fill, event.value)
        if _NOT_TEXT.search(text):
            raise self._error(line, "a value has a NUL character, or is not valid text. Retype it.")
        if len(text) > MAX_CHARACTERS:
            limit = f"the limit is {MAX_CHARACTERS:,}. Shorten it."
            raise self._error(line, f"a value has {len(text):,} characters, and {limit}")
        return text

    def _limit_depth(self, depth: int, line: int) -> None:
        if depth > MAX_DEPTH:
            raise self._error(line, _TOO_DEEP)

    def _error(self, line: int, problem: str) -> ConfigError:
        return ConfigError(f"{self._source}:{line}: {problem}")
