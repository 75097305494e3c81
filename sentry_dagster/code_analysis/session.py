"""The state that a file's cells share, as in a Spark session, and the reads and writes found so
far.
"""

import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from sentry_dagster.code_analysis.facts import Action, Assertion, Note, Run, TableUse
from sentry_dagster.errors import ConfigError
from sentry_dagster.model.names import TableName

HOLE = re.compile(r"⟦(\w*)⟧")
"""Matches a hole: the marker `⟦label⟧` that replaces an unknown value inside text. The SQL reader
treats it as part of a name.
"""

_REFERENCE = re.compile(r"\$\{([^{}]*)\}|\{\{([^{}]*)\}\}")
_FORMATS = ("delta", "parquet", "csv", "json", "text", "orc", "avro", "binaryfile")


def hole(label: str) -> str:
    return "⟦" + re.sub(r"\W+", "_", label).strip("_")[:40] + "⟧"


def shown(text: str) -> str:
    return HOLE.sub(r"{\1}", text)


@dataclass(frozen=True, eq=False)
class Frame:
    """A set of rows in the analysed code: a DataFrame, a query's result or a temporary view."""

    sources: frozenset[str] = frozenset()
    parent: "Frame | None" = None
    """The frame that this one was derived from without adding rows, so its assertions still apply.
    """
    lost: frozenset[str] = frozenset()
    """The parent's columns that were dropped or renamed."""
    table: str | None = None
    """The table's name, if this frame is a whole table exactly as it was read."""
    assertions: list[Assertion] = field(default_factory=list)
    appended: bool = False
    """Whether these rows are added to a table. A count of them is then not that of the table."""
    all_columns: bool = False
    """Whether it has every column of some table, whichever those are."""
    aliases: frozenset[str] = frozenset()
    """The names that `.alias` gave to such frames."""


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
        self._table_frames: list[tuple[str, Frame]] = []

    def parameter(self, name: str) -> str:
        return self.parameters.get(name, hole(name))

    def declare(self, name: str, default: str) -> None:
        """Give a parameter its default value, unless the caller supplied one.

        If the caller passes a parameter whose name is unknown, it could be this one, so no default
        is set.
        """
        if not any(map(HOLE.search, self.parameters)):
            self.parameters.setdefault(name, default)

    def use(self, name: str) -> None:
        """Make `schema` or `catalog.schema` the default."""
        *catalog, self.schema = _parts(name)
        self.catalog = catalog[0] if catalog else self.catalog

    def use_catalog(self, name: str) -> None:
        """Make a catalog the default. As in Databricks, that resets the default schema to
        `default`.
        """
        self.catalog, self.schema = _parts(name)[0], "default"

    def use_one_of(self, defaults: Iterable[tuple[str | None, str | None]]) -> None:
        """Set the default catalog and schema after a branch. Each is unknown if the branches
        disagree.
        """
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
        frame = Frame(frozenset([table]), table=table, all_columns=True)
        self._table_frames.append((table, frame))
        return frame

    def load(self, path: str) -> Frame:
        return Frame(frozenset([shown(path)]))

    def write(
        self, name: str, line: int, frame: Frame, action: Action = "write", *, creates: bool = False
    ) -> None:
        """Record a write to a table, a storage path or a temporary view.

        A temporary view shadows a table of the same name, unless the write `creates` a table. Rows
        written to a view of a whole table go to that table.
        """
        if path := _path_in(name):
            self.save(path, line, frame, action)
            return
        view, table = self.views.get(_view_key(name)), self._qualified(name)
        if view and action == "drop":
            del self.views[_view_key(name)]
            return
        # A name with an unknown part is never taken for a view: two such names can be spelled the
        # same here and differ at run time.
        if view and not creates and not HOLE.search(name):
            if action != "write" or view.table is None:
                return
            table = view.table
        self.writes.append(TableUse(table, line, action, tuple(sorted(frame.sources))))
        self._table_frames.append((table, frame))

    def write_elsewhere(self, name: str, line: int, frame: Frame) -> None:
        """Record a write to another database, as over JDBC, where Spark's default catalog does not
        apply.
        """
        open_ended = len(_parts(name)) < 3 and not HOLE.match(name)
        self.write(
            f"{hole('connection')}.{name}" if open_ended else name, line, frame, creates=True
        )

    def save(self, path: str, line: int, frame: Frame, action: Action) -> None:
        self.saves.append(TableUse(shown(path), line, action, tuple(sorted(frame.sources))))

    def run_magic(self, text: str, line: int) -> None:
        """Record a `%run`. `text` is what follows it: a path, then any widgets as
        `$name="value"`.
        """
        try:
            words = shlex.split(text, comments=True)
        except ValueError:
            words = text.split()
        given = (match for word in words[1:] if (match := re.fullmatch(r"\$(\w+)=(.*)", word)))
        parameters = tuple((match[1], match[2]) for match in given)
        self.runs += [Run(line, path, parameters) for path in words[:1]]

    def define_view(self, name: str, frame: Frame) -> None:
        self.views[_view_key(name)] = frame

    def assertions(self) -> list[Assertion]:
        """Return the assertions made about DataFrames, each attributed to a table that has those
        rows.

        An assertion also applies to frames derived from its own, unless they drop or rename one of
        its columns.
        """
        found: list[Assertion] = []
        for table, written in self._table_frames:
            frame: Frame | None = written
            lost: set[str] = set()
            appended = False
            while frame:
                appended |= frame.appended
                kept = (p for p in frame.assertions if lost.isdisjoint(p.columns))
                for assertion in kept:
                    adds = appended and assertion.kind in ("row_count", "not_empty")
                    kind = "rows_added" if adds else assertion.kind
                    found.append(replace(assertion, table=table, kind=kind))
                lost |= frame.lost
                frame = frame.parent
        return found

    def _qualified(self, name: str) -> str:
        parts = _parts(name)
        if len(parts) == 2 and parts[0] == "live":
            parts = parts[1:]
        # An unknown value at the start may include a catalog and schema, so no defaults are added.
        if not HOLE.match(parts[0]):
            if len(parts) == 1 and self.schema:
                parts = (self.schema, *parts)
            if len(parts) == 2 and self.catalog:
                parts = (self.catalog, *parts)
        return shown(TableName.of(*parts))


def _with_holes(value: str) -> str:
    """Replace each unresolved `${...}` or `{{...}}` in a caller's value with a hole."""
    return _REFERENCE.sub(lambda match: hole(match[1] or match[2] or ""), value)


def _parts(name: str) -> tuple[str, ...]:
    try:
        return TableName(name).parts
    except ConfigError:
        return (hole("name"),)


def _view_key(name: str) -> str:
    return ".".join(_parts(name)).removeprefix("live.").removeprefix("global_temp.")


def _path_in(name: str) -> str | None:
    """Return the storage path in a name like delta.`/mnt/orders`, or None for a table's name."""
    match = re.fullmatch(r"(\w+)\.`(.+)`", name.strip())
    is_path = match and match[1].lower() in _FORMATS and ("/" in match[2] or HOLE.match(match[2]))
    return match[2] if match and is_path else None
