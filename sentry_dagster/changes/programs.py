"""A file of code together with the modules it imports and the notebooks it runs."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from sentry_dagster.changes.bundle import Task, notebook_at
from sentry_dagster.changes.files import Files, join, within
from sentry_dagster.code.facts import Code, TableUse
from sentry_dagster.code.reader import read_code
from sentry_dagster.errors import SentryError

_LOADED = (".sql", ".json", ".yml", ".yaml", ".toml", ".csv", ".ini", ".conf", ".j2", ".jinja")
_RUN = ("python", "sql")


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
    def reads(self) -> set[str]:
        return {use.name for code in self.code.values() for use in code.reads}

    @cached_property
    def words(self) -> set[str]:
        return set(re.findall(r"\w+", self._text.lower()))

    def uses(self, paths: Iterable[str]) -> list[str]:
        """Those that it is made of, or that it names: a query or settings that it may load."""
        named = set(re.findall(r"[\w.-]+", self._text))
        return sorted(
            path
            for path in paths
            if path in self.files or (posixpath.basename(path) in named and path.endswith(_LOADED))
        )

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
            gaps += [f"{path}:{line}: SQL that is built at run time" for line in code.opaque]
            needed = [file for name in code.imports for file in self._modules(name, path, root)]
            for run in code.runs:
                target = notebook_at(self._files, join(posixpath.dirname(path), run.text))
                needed += [target] if target else []
                gaps += [] if target else [f"{path}:{run.line}: runs {run.text}, which is not here"]
            queue += [file for file in dict.fromkeys(needed) if file not in queue]
        return Program(frozenset(queue), found, tuple(gaps), tuple(task.parameters.values()))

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
