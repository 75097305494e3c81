"""What the cells of one file share as they are read in order, as they would share a session."""

import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from sentry_dagster.code_analysis.facts import Action, Note, Promise, Run, TableUse
from sentry_dagster.errors import ConfigError
from sentry_dagster.model.names import TableName

HOLE = re.compile(r"⟦(\w*)⟧")
"""Stands in text for a value that is not known. SQL reads it as part of a name."""

_REFERENCE = re.compile(r"\$\{([^{}]*)\}|\{\{([^{}]*)\}\}")
_FORMATS = ("delta", "parquet", "csv", "json", "text", "orc", "avro", "binaryfile")


def hole(label: str) -> str:
    return "⟦" + re.sub(r"\W+", "_", label).strip("_")[:40] + "⟧"


def shown(text: str) -> str:
    return HOLE.sub(r"{\1}", text)


@dataclass(frozen=True, eq=False)
class Frame:
    """Some rows: a DataFrame, a query or a temporary view."""

    sources: frozenset[str] = frozenset()
    parent: "Frame | None" = None
    """The frame whose rows these still are, one for one or fewer."""
    lost: frozenset[str] = frozenset()
    """The parent's columns that were dropped or renamed."""
    table: str | None = None
    """The table that this is, as read."""
    promises: list[Promise] = field(default_factory=list)


def joined(frames: Iterable[Frame]) -> Frame:
    return Frame(frozenset(source for frame in frames for source in frame.sources))


class Session:
    def __init__(self, parameters: Mapping[str, str], catalog: str | None, schema: str | None):
        self.parameters = {name: _with_holes(value) for name, value in parameters.items()}
        self.catalog = catalog and _with_holes(catalog)
        self.schema = schema and _with_holes(schema)
        self.views: dict[str, Frame] = {}
        self.reads: list[TableUse] = []
        self.writes: list[TableUse] = []
        self.saves: list[TableUse] = []
        self.runs: list[Run] = []
        self.imports: list[str] = []
        self.stars: list[int] = []
        self.unparsed: list[Note] = []
        self.opaque: list[int] = []
        self._held: list[tuple[str, Frame]] = []

    def parameter(self, name: str) -> str:
        return self.parameters.get(name, hole(name))

    def declare(self, name: str, default: str) -> None:
        """A default counts only if it is known that the caller does not give that parameter."""
        if not any(map(HOLE.search, self.parameters)):
            self.parameters.setdefault(name, default)

    def use(self, name: str) -> None:
        """Make `schema` or `catalog.schema` the default."""
        *catalog, self.schema = _parts(name)
        self.catalog = catalog[0] if catalog else self.catalog

    def use_catalog(self, name: str) -> None:
        """The default schema is then `default`, as in Databricks."""
        self.catalog, self.schema = _parts(name)[0], "default"

    def use_one_of(self, defaults: Iterable[tuple[str | None, str | None]]) -> None:
        """Of the catalog and schema that several branches left, keep what they agree on."""
        catalogs, schemas = map(set, zip(*defaults, strict=True))
        self.catalog = catalogs.pop() if len(catalogs) == 1 else hole("catalog")
        self.schema = schemas.pop() if len(schemas) == 1 else hole("schema")

    def read(self, name: str, line: int) -> Frame:
        if (view := self.views.get(_view_key(name))) is not None:
            return view
        if path := _path_in(name):
            return self.load(path)
        table = self._qualified(name)
        self.reads.append(TableUse(table, line))
        frame = Frame(frozenset([table]), table=table)
        self._held.append((table, frame))
        return frame

    def load(self, path: str) -> Frame:
        return Frame(frozenset([shown(path)]))

    def write(
        self, name: str, line: int, frame: Frame, action: Action = "write", *, creates: bool = False
    ) -> None:
        """A temporary view hides a table of its name, except from a write that `creates` one.

        Rows written to a view of a whole table go to that table.
        """
        if path := _path_in(name):
            self.save(path, line, frame, action)
            return
        view, table = self.views.get(_view_key(name)), self._qualified(name)
        if view and action == "drop":
            del self.views[_view_key(name)]
            return
        # Two names that are not known may look alike, and still differ.
        if view and not creates and not HOLE.search(name):
            if action != "write" or view.table is None:
                return
            table = view.table
        self.writes.append(TableUse(table, line, action, tuple(sorted(frame.sources))))
        self._held.append((table, frame))

    def write_elsewhere(self, name: str, line: int, frame: Frame) -> None:
        """A write through a connection, whose default catalog and schema are not Spark's."""
        open_ended = len(_parts(name)) < 3 and not HOLE.match(name)
        self.write(
            f"{hole('connection')}.{name}" if open_ended else name, line, frame, creates=True
        )

    def save(self, path: str, line: int, frame: Frame, action: Action) -> None:
        self.saves.append(TableUse(shown(path), line, action, tuple(sorted(frame.sources))))

    def run_magic(self, text: str, line: int) -> None:
        """`text` follows `%run`: a path, then any widgets as `$name="value"`."""
        try:
            words = shlex.split(text, comments=True)
        except ValueError:
            words = text.split()
        given = (match for word in words[1:] if (match := re.fullmatch(r"\$(\w+)=(.*)", word)))
        parameters = tuple((match[1], match[2]) for match in given)
        self.runs += [Run(line, path, parameters) for path in words[:1]]

    def define_view(self, name: str, frame: Frame) -> None:
        self.views[_view_key(name)] = frame

    def promises(self) -> list[Promise]:
        """Each promise made of rows, given to the tables that hold those rows."""
        found: list[Promise] = []
        for table, written in self._held:
            frame: Frame | None = written
            lost: set[str] = set()
            while frame:
                kept = (p for p in frame.promises if lost.isdisjoint(p.columns))
                found.extend(replace(promise, table=table) for promise in kept)
                lost |= frame.lost
                frame = frame.parent
        return found

    def _qualified(self, name: str) -> str:
        parts = _parts(name)
        if len(parts) == 2 and parts[0] == "live":
            parts = parts[1:]
        # An unknown value at the start may hold a catalog and schema of its own.
        if not HOLE.match(parts[0]):
            if len(parts) == 1 and self.schema:
                parts = (self.schema, *parts)
            if len(parts) == 2 and self.catalog:
                parts = (self.catalog, *parts)
        return shown(TableName.of(*parts))


def _with_holes(value: str) -> str:
    """A caller's value, in which `${...}` and `{{...}}` are still to be filled in."""
    return _REFERENCE.sub(lambda match: hole(match[1] or match[2] or ""), value)


def _parts(name: str) -> tuple[str, ...]:
    try:
        return TableName(name).parts
    except ConfigError:
        return (hole("name"),)


def _view_key(name: str) -> str:
    return ".".join(_parts(name)).removeprefix("live.").removeprefix("global_temp.")


def _path_in(name: str) -> str | None:
    """The path in a name like delta.`/mnt/orders`."""
    match = re.fullmatch(r"(\w+)\.`(.+)`", name.strip())
    is_path = match and match[1].lower() in _FORMATS and ("/" in match[2] or HOLE.match(match[2]))
    return match[2] if match and is_path else None
