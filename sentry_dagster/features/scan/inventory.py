"""Everything read from one source, for the heuristics. Code is kept as its analysis, not
its text.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from sentry_dagster.code_analysis.cells import Cell
from sentry_dagster.code_analysis.facts import Code, TableUse
from sentry_dagster.code_analysis.reader import read_code
from sentry_dagster.code_analysis.secrets import Secret, find_secrets
from sentry_dagster.code_analysis.sql_words import SqlDialect
from sentry_dagster.code_analysis.tasks import Context, mapping, sequence
from sentry_dagster.features.scan.model import Gap

SourceType = Literal["folder", "databricks", "snowflake"]

MAX_CONTEXTS = 20

_WAIVER = re.compile(
    r"(?:#|--|//|/\*)\s*(?:sentry:\s*ignore(?:\[([^\]]*)\]|(?![\w\[-]))|(pragma: allowlist secret))"
)


@dataclass(frozen=True)
class Script:
    """A scanned file or object with text. `readings` has its analysis for each context it
    runs in.
    """

    kind: str
    name: str
    readings: tuple[Code, ...]
    secrets: tuple[Secret, ...]
    waivers: Mapping[int, frozenset[str]]
    """The names of the heuristics that are waived on each line. `*` means all of them."""

    @property
    def writes(self) -> list[TableUse]:
        return [use for code in self.readings for use in (*code.writes, *code.saves)]


@dataclass(frozen=True)
class Job:
    """A job or a pipeline. `settings` has the shape of the REST API; `runs` are globs of paths."""

    kind: Literal["job", "pipeline"]
    name: str
    settings: Mapping[str, Any]
    runs: tuple[str, ...] = ()
    file: str | None = None
    line: int = 0

    @property
    def tasks(self) -> list[Mapping[str, Any]]:
        """The job's tasks. A for-each task is merged with the settings of the task inside it."""
        found: list[Mapping[str, Any]] = []
        for task in filter(None, map(mapping, sequence(self.settings.get("tasks")))):
            inner = mapping(mapping(task.get("for_each_task")).get("task"))
            found.append(task | {key: value for key, value in inner.items() if value})
        return found


@dataclass
class Inventory:
    type: SourceType
    scripts: dict[tuple[str, str], Script] = field(default_factory=dict)
    jobs: list[Job] = field(default_factory=list)
    rows: dict[str, dict[str, Mapping[str, Any]]] = field(default_factory=dict)
    """Snowflake's tasks, streams and warehouses, by kind and then name."""
    also_run: list[str] = field(default_factory=list)
    """Globs for what the other targets of a bundle run."""
    job_folders: list[str] = field(default_factory=list)
    """The folders for which all jobs are known. Only a notebook in one of them can be called an
    orphan.
    """
    gaps: list[Gap] = field(default_factory=list)

    def add_code(
        self,
        kind: str,
        name: str,
        text: str,
        contexts: Sequence[Context] = (),
        language: str | None = None,
    ) -> None:
        """Analyse a piece of code and add it. A `file` that proves to be a notebook is added as
        one.
        """
        dialect: SqlDialect = "snowflake" if self.type == "snowflake" else "databricks"
        distinct = {repr(context): context for context in contexts}
        readings = [
            read_code(name, text, language=language, dialect=dialect, **vars(context))
            for context in list(distinct.values())[:MAX_CONTEXTS] or [Context()]
        ]
        first = readings[0]
        kind = "notebook" if kind == "file" and first.notebook else kind
        self._add(kind, name, first.cells, [replace(code, cells=()) for code in readings])
        if first.unparsed:
            reason = f"{first.unparsed[0].text} (line {first.unparsed[0].line})"
            self.gaps.append(Gap(self.collection(kind), reason, name, unparsed=True))

    def add_text(self, kind: str, name: str, text: str, language: str = "text") -> None:
        """Add text that is not code, and is only searched for credentials."""
        lines = tuple(range(1, text.count("\n") + 2))
        self._add(kind, name, [Cell(language, text, lines)], [])

    def collection(self, kind: str) -> str:
        """Return the collection, as named in a `Gap`, that assets of this kind belong to."""
        if kind in ("file", "notebook"):
            return "files" if self.type == "folder" else "notebooks"
        return f"{kind}s"

    def counts(self) -> dict[str, int]:
        names = {*self.scripts, *((job.kind, job.name) for job in self.jobs)}
        names |= {(kind, name) for kind, rows in self.rows.items() for name in rows}
        return dict(sorted(Counter(kind for kind, _ in names).items()))

    def _add(self, kind: str, name: str, cells: Sequence[Cell], readings: list[Code]) -> None:
        secrets = tuple(secret for cell in cells for secret in find_secrets(cell))
        self.scripts[kind, name] = Script(kind, name, tuple(readings), secrets, _waivers(cells))


def _waivers(cells: Iterable[Cell]) -> dict[int, frozenset[str]]:
    """Return the heuristics that comments waive, by line of the file.

    An .ipynb can store many lines of code on one line of JSON. That line is waived only if all of
    them are.
    """
    found: dict[int, frozenset[str]] = {}
    for line, names in (row for cell in cells for row in _waived_rows(cell)):
        found[line] = found.get(line, names) & names
    return {line: names for line, names in found.items() if names}


def _waived_rows(cell: Cell) -> Iterator[tuple[int, frozenset[str]]]:
    """Yield each line with its waivers. A waiver on a line of its own also covers the next line."""
    above: frozenset[str] = frozenset()
    for line, text in cell.rows:
        own: frozenset[str] = frozenset()
        if match := _WAIVER.search(text):
            listed = "credentials_in_code" if match[2] else "*" if match[1] is None else match[1]
            own = frozenset(name.strip() for name in listed.split(","))
        yield line, own | above
        above = own if match and not text[: match.start()].strip() else frozenset()
