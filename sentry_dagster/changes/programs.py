"""A file of code together with the modules it imports and the notebooks it runs."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from sentry_dagster.changes.bundle import Task, notebook_at
from sentry_dagster.changes.files import Files, join, within
from sentry_dagster.changes.trace import is_vague
from sentry_dagster.code.facts import Code, TableUse
from sentry_dagster.code.reader import read_code
from sentry_dagster.errors import SentryError

_LOADED = (".sql", ".json", ".yml", ".yaml", ".toml", ".csv", ".ini", ".conf", ".j2", ".jinja")
_RUN = ("python", "sql")
_OPAQUE = "SQL that is built at run time, or code that is kept or called elsewhere"


@dataclass(frozen=True)
class Program:
    """`gaps` says where it may write tables that `code` does not show."""

    files: frozenset[str]
    code: dict[str, Code]
    gaps: tuple[str, ...]
    arguments: tuple[str, ...]

    @property
    def writes(self) -> list[tuple[str, TableUse]]:
        return [(path, use) for path, code in self.code.items() for use in code.writes]

    @property
    def named_writes(self) -> list[TableUse]:
        """The writes of which enough is known to tell which tables they may be to."""
        return [use for _, use in self.writes if not is_vague(use.name)]

    def unknowns(self) -> Iterator[str]:
        """Where it may write tables that are not among `named_writes`."""
        yield from self.gaps
        for path, use in self.writes:
            if is_vague(use.name):
                yield f"{path}:{use.line}: writes {use.name}, a name known only at run time"
        for path, code in self.code.items():
            yield from (f"{path}:{use.line}: writes to the path {use.name}" for use in code.saves)

    @property
    def reads(self) -> set[str]:
        return {use.name for code in self.code.values() for use in code.reads}

    @cached_property
    def words(self) -> set[str]:
        return set(re.findall(r"\w+", self._text.lower()))

    def uses(self, paths: Iterable[str]) -> list[str]:
        """Those that it is made of, or that it names: a query or settings that it may load."""
        return sorted(path for path in paths if path in self.files or self._may_load(path))

    def _may_load(self, path: str) -> bool:
        """By its name, or by its folder and an open ending as in `conf/{table}.yml`."""
        if not path.endswith(_LOADED):
            return False
        folder, name = posixpath.split(path)
        if name in self._names:
            return True
        return posixpath.basename(folder) in self._names and name.endswith(self._endings)

    @cached_property
    def _names(self) -> set[str]:
        return set(re.findall(r"[\w.-]+", self._text))

    @cached_property
    def _endings(self) -> tuple[str, ...]:
        return tuple(re.findall(r"""(?:[}*"']|%s)([\w-]*\.\w+)["']""", self._text))

    @cached_property
    def _text(self) -> str:
        cells = (cell for code in self.code.values() for cell in code.cells)
        return "\n".join([*self.arguments, *(c.text for c in cells if c.language in _RUN)])


class Programs:
    """Reads programs, each file once for each set of parameters that it is run with."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self._read: dict[object, Code] = {}

    def read(self, entry: str, task: Task, root: str) -> Program:
        """`root` is the bundle's folder, in which a module is looked for first."""
        queue, found, gaps = [entry], {}, []
        for path in queue:
            try:
                code = found[path] = self._code(path, task)
            except SentryError as error:
                gaps.append(str(error))
                continue
            gaps += [f"{path}:{note.line}: {note.text}" for note in code.unparsed]
            gaps += [f"{path}:{line}: {_OPAQUE}" for line in code.opaque]
            needed = [file for name in code.imports for file in self._modules(name, path, root)]
            for run in code.runs:
                target = notebook_at(self._files, join(posixpath.dirname(path), run.text))
                needed += [target] if target else []
                gaps += [] if target else [f"{path}:{run.line}: runs {run.text}, which is not here"]
            queue += [file for file in dict.fromkeys(needed) if file not in queue]
        arguments = (*task.parameters.values(), *task.arguments)
        return Program(frozenset(queue), found, tuple(gaps), arguments)

    def _code(self, path: str, task: Task) -> Code:
        key = (path, frozenset(task.parameters.items()), task.catalog, task.schema)
        if key not in self._read:
            self._read[key] = read_code(
                path,
                self._files.read(path),
                parameters=task.parameters,
                catalog=task.catalog,
                schema=task.schema,
            )
        return self._read[key]

    def _modules(self, name: str, importer: str, root: str) -> Iterator[str]:
        """Code may add any folder to `sys.path`, so a module is known by the end of its path."""
        here, parts = posixpath.dirname(importer), [part for part in name.split(".") if part]
        dots = len(name) - len(name.lstrip("."))
        stems = ["/".join(parts[:end]) for end in range(1, len(parts) + 1)]
        for tail in (stem + ending for stem in stems for ending in (".py", "/__init__.py")):
            beside = join(here, "../" * max(dots - 1, 0) + tail)
            if beside in self._files.paths:
                yield beside
            elif not dots:
                named = self._files.named(posixpath.basename(tail))
                found = [path for path in named if f"/{path}".endswith(f"/{tail}")]
                yield from [path for path in found if within(path, root)] or found
