"""A file of code together with the modules it imports and the notebooks it runs."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from sentry_dagster.code_analysis.bundle import notebook_at
from sentry_dagster.code_analysis.facts import Code, Run, TableUse, is_vague
from sentry_dagster.code_analysis.files import Files, join, within
from sentry_dagster.code_analysis.reader import read_code
from sentry_dagster.code_analysis.session import HOLE
from sentry_dagster.code_analysis.tasks import Context, Task
from sentry_dagster.errors import SentryError

MAX_FILES = 5_000
"""Of one program. A notebook counts once for each set of parameters that it is run with."""

_LOADED = (
    *(".sql", ".hql", ".j2", ".jinja", ".jinja2", ".json", ".yml", ".yaml", ".toml", ".ini"),
    *(".conf", ".cfg", ".properties", ".xml", ".txt", ".csv", ".tsv", ".xlsx", ".parquet"),
)
_RUN = ("python", "sql")
_OPAQUE = "SQL that is built at run time, or code that is kept or called elsewhere"


@dataclass(frozen=True)
class Program:
    """`gaps` says where it may write tables that `code` does not show."""

    files: frozenset[str]
    code: tuple[tuple[str, Code], ...]
    gaps: tuple[str, ...]
    arguments: tuple[str, ...]

    @property
    def writes(self) -> list[tuple[str, TableUse]]:
        return [(path, use) for path, code in self.code for use in code.writes]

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
        for path, code in self.code:
            yield from (f"{path}:{use.line}: writes to the path {use.name}" for use in code.saves)

    @property
    def reads(self) -> set[str]:
        return {use.name for _, code in self.code for use in code.reads}

    @cached_property
    def words(self) -> set[str]:
        return set(re.findall(r"\w+", self._text.lower()))

    def uses(self, paths: Iterable[str]) -> list[str]:
        """Those that it is made of, or that it names: a query or settings that it may load."""
        return sorted(path for path in paths if path in self.files or self._may_load(path))

    def _may_load(self, path: str) -> bool:
        """By its name, or by its folder and an open ending as in `conf/{table}.yml`."""
        folder, name = posixpath.split(path)
        if not name.lower().endswith(_LOADED) or name.startswith("requirements"):
            return False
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
        cells = (cell for _, code in self.code for cell in code.cells)
        return "\n".join([*self.arguments, *(c.text for c in cells if c.language in _RUN)])


class Programs:
    """Reads programs, each file once for each set of parameters that it is run with."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self._read: dict[object, Code] = {}

    def read(self, entry: str, task: Task, root: str) -> Program:
        """`root` is the bundle's folder, in which a module is looked for first."""
        queue, found, gaps = [(entry, task.context)], list[tuple[str, Context, Code]](), []
        for path, context in queue:
            if len(found) >= MAX_FILES:
                gaps.append(f"{entry} runs or imports over {MAX_FILES:,} files")
                break
            try:
                code = self._code(path, context)
            except SentryError as error:
                gaps.append(str(error))
                continue
            found.append((path, context, code))
            modules = (file for name in code.imports for file in self._modules(name, path, root))
            needed = [(file, context) for file in modules]
            for run in code.runs:
                if target := notebook_at(self._files, join(posixpath.dirname(path), run.path)):
                    needed.append((target, _within_run(context, run)))
                else:
                    gaps.append(f"{path}:{run.line}: runs {run.path}, which is not here")
            queue += (each for each in needed if each not in queue)
        read = tuple(self._with_external_calls(found))
        for path, code in read:
            gaps += [f"{path}:{note.line}: {note.text}" for note in code.unparsed]
            gaps += [f"{path}:{line}: {_OPAQUE}" for line in code.opaque]
        arguments = (*task.context.parameters.values(), *task.arguments)
        return Program(frozenset(path for path, _ in queue), read, tuple(gaps), arguments)

    def _with_external_calls(
        self, found: list[tuple[str, Context, Code]]
    ) -> Iterator[tuple[str, Code]]:
        """A function that another file calls too may get other arguments there."""
        for path, context, code in found:
            others = (other for elsewhere, _, other in found if elsewhere != path)
            called_elsewhere = frozenset(
                name for other in others for name in code.functions & other.external_names
            )
            yield path, self._code(path, context, called_elsewhere)

    def _code(
        self, path: str, context: Context, called_elsewhere: frozenset[str] = frozenset()
    ) -> Code:
        key = (
            path,
            frozenset(context.parameters.items()),
            context.catalog,
            context.schema,
            called_elsewhere,
        )
        if key not in self._read:
            self._read[key] = read_code(
                path, self._files.read(path), called_elsewhere=called_elsewhere, **vars(context)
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


def _within_run(context: Context, run: Run) -> Context:
    """A parameter whose name is not known may replace any of the caller's."""
    given = dict(run.parameters)
    kept = {} if any(map(HOLE.search, given)) else context.parameters
    return replace(context, parameters={**kept, **given})
