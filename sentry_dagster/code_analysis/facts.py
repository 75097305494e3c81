"""The result of analysing one file: the tables it uses, the code it runs and what it asserts."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Literal

from sentry_dagster.code_analysis.cells import Cell
from sentry_dagster.model.names import TableName

if TYPE_CHECKING:
    from sentry_dagster.code_analysis.handover import ExternalCall

Action = Literal["read", "write", "export", "view", "alter", "drop"]
AssertionKind = Literal[
    "unique",
    "not_null",
    "one_of",
    "range",
    "condition",
    "not_empty",
    "row_count",
    "rows_added",
    "has_column",
    "expectation",
]

_UNKNOWN = re.compile(r"\{[^{}]*\}")


@dataclass(frozen=True)
class TableUse:
    """A table that a line reads or changes.

    What is only known at run time is in braces: `{catalog}.sales.orders`. A name has fewer than
    three parts when neither the code nor the caller gave a default catalog or schema.
    """

    name: str
    line: int
    action: Action = "read"
    sources: tuple[str, ...] = ()
    """The tables and paths whose rows flow into this write."""

    @property
    def table(self) -> TableName | None:
        """The table's name, or None if part of it is known only at run time."""
        return None if _UNKNOWN.search(self.name) else TableName(self.name)

    def may_be(self, table: str) -> bool:
        """Whether this could be that table, for some value of the parts that are not known."""
        pieces = (re.sub(r"([*?[])", r"[\1]", piece) for piece in _UNKNOWN.split(self.name))
        glob = "*".join(pieces)
        return fnmatchcase(table, glob) or fnmatchcase(table, f"*.{glob}")


def is_exact(name: str) -> bool:
    """Whether a name in code can mean only one table."""
    return not _UNKNOWN.search(name) and len(TableName(name).parts) == 3


def is_vague(name: str) -> bool:
    """Return whether the last part of a name is wholly unknown, so that it could be any table."""
    return not _UNKNOWN.sub("", name).rpartition(".")[2].strip("_`")


@dataclass(frozen=True)
class Assertion:
    """A property of a table's rows that the code checks or enforces, such as a unique key."""

    kind: AssertionKind
    columns: tuple[str, ...]
    line: int
    origin: str
    """Where it comes from: `assert`, `raise`, `dropna`, `dropDuplicates`, `expectation` or `auto
    CDC`.
    """
    table: str = ""
    settings: tuple[tuple[str, object], ...] = ()
    """What else it needs to be an entry of `assert:`, such as `("min", 0)`."""


@dataclass(frozen=True)
class Note:
    line: int
    text: str


@dataclass(frozen=True)
class Run:
    """A notebook started by `%run` or `dbutils.notebook.run`, with its path as written."""

    line: int
    path: str
    parameters: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class Code:
    """What analysing one file found. If `unparsed` or `opaque` has entries, `writes` may be
    incomplete.
    """

    cells: tuple[Cell, ...]
    notebook: bool
    reads: tuple[TableUse, ...]
    writes: tuple[TableUse, ...]
    saves: tuple[TableUse, ...]
    """Writes to a storage path, which is given as `name`. Formats other than Delta have the action
    `export`.
    """
    runs: tuple[Run, ...]
    imports: tuple[str, ...]
    """Python modules, with leading dots if relative. `from a import b` gives `a` and `a.b`."""
    functions: frozenset[str]
    """The functions that the file both defines and calls. They were analysed only with those calls'
    arguments.
    """
    defined: frozenset[str]
    """The functions at the top level of the file, which other files can call by name."""
    calls: tuple["ExternalCall", ...]
    external_names: frozenset[str]
    """The names and attributes that another file may define, and that this one uses in some way
    that `calls` does not show.
    """
    aliases: frozenset[tuple[str, str]]
    """The new and the original name of everything that is imported with `as`."""
    variables_set: frozenset[tuple[str, str]]
    """The name and text of each assignment outside a function."""
    attributes_set: frozenset[tuple[str, str]]
    """The name and text of each assignment to a variable of an imported module."""
    stars: tuple[int, ...]
    """The lines where a `SELECT *` takes every column of a table."""
    assertions: tuple[Assertion, ...]
    unparsed: tuple[Note, ...]
    """Cells that could not be parsed, and why."""
    opaque: tuple[int, ...]
    """The lines that may write unknown tables: SQL built at run time, `exec`, or a stored routine.
    """
