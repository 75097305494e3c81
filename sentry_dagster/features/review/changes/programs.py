"""A file of code together with the modules it imports and the notebooks it runs."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from sentry_dagster.code_analysis.bundle import notebook_at
from sentry_dagster.code_analysis.facts import Code, Run, TableUse, is_vague
from sentry_dagster.code_analysis.files import Files, join, within
from sentry_dagster.code_analysis.handover import Handover
from sentry_dagster.code_analysis.reader import read_code
from sentry_dagster.code_analysis.session import HOLE
from sentry_dagster.code_analysis.tasks import Context, Task
from sentry_dagster.errors import SentryError
from sentry_dagster.features.review.changes.handovers import handovers

MAX_FILES = 5_000
"""The most files that one program may have. A notebook counts once for each set of parameters."""
MAX_HANDOVERS = 12
"""The most files through which a value is followed, from one call to the next."""

_LOADED = (
    *(".sql", ".hql", ".j2", ".jinja", ".jinja2", ".json", ".yml", ".yaml", ".toml", ".ini"),
    *(".conf", ".cfg", ".properties", ".xml", ".txt", ".csv", ".tsv", ".xlsx", ".parquet"),
)
_RUN = ("python", "sql")
_OPAQUE = "SQL that is built at run time, or code that is kept or called elsewhere"


@dataclass(frozen=True)
class Program:
    """The analysed code of an entry file, and of everything that it imports or runs.

    `unanalysed` has a message for each place that could not be analysed, and so may write tables
    that `code` does not show.
    """

    files: frozenset[str]
    code: tuple[tuple[str, Code], ...]
    unanalysed: tuple[str, ...]
    arguments: tuple[str, ...]

    @property
    def writes(self) -> list[tuple[str, TableUse]]:
        return [(path, use) for path, code in self.code for use in code.writes]

    @property
    def named_writes(self) -> list[TableUse]:
        """The writes whose table name is known well enough to match against protected tables."""
        return [use for _, use in self.writes if not is_vague(use.name)]

    def unknowns(self) -> Iterator[str]:
        """Yield a message for each place that may write a table which is not in `named_writes`."""
        yield from self.unanalysed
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
        """Return those of `paths` that are the program's own code, or SQL or settings that it may
        load.
        """
        return sorted(path for path in paths if path in self.files or self._may_load(path))

    def _may_load(self, path: str) -> bool:
        """Return whether the program's text mentions a data or settings file.

        It must have either the file's name, or its folder and extension as in `conf/{table}.yml`.
        """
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
    """Reads programs, and caches each file's analysis for each set of parameters."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self._read: dict[object, Code] = {}

    def read(self, entry: str, task: Task, root: str) -> Program:
        """Read `entry` and everything it imports or runs. Modules under `root`, the bundle, are
        preferred.
        """
        queue, found, unanalysed = [(entry, task.context)], list[tuple[str, Context, Code]](), []
        for path, context in queue:
            if len(found) >= MAX_FILES:
                unanalysed.append(f"{entry} runs or imports over {MAX_FILES:,} files")
                break
            try:
                code = self._code(path, context, Handover())
            except SentryError as error:
                unanalysed.append(str(error))
                continue
            found.append((path, context, code))
            modules = (file for name in code.imports for file in self._modules(name, path, root))
            needed = [(file, context) for file in modules]
            for run in code.runs:
                if target := notebook_at(self._files, join(posixpath.dirname(path), run.path)):
                    needed.append((target, _within_run(context, run)))
                else:
                    unanalysed.append(f"{path}:{run.line}: runs {run.path}, which is not here")
            queue += (each for each in needed if each not in queue)
        read, settled = self._with_handovers(found, root)
        if not settled:
            unanalysed.append(f"{entry}: its files call each other too deeply to follow")
        for path, code in read:
            unanalysed += [f"{path}:{note.line}: {note.text}" for note in code.unparsed]
            unanalysed += [f"{path}:{line}: {_OPAQUE}" for line in code.opaque]
        arguments = (*task.context.parameters.values(), *task.arguments)
        return Program(frozenset(path for path, _ in queue), read, tuple(unanalysed), arguments)

    def _with_handovers(
        self, found: list[tuple[str, Context, Code]], root: str
    ) -> tuple[tuple[tuple[str, Code], ...], bool]:
        """Analyse each file again with what the others hand it, and say whether that settled.

        A function may hand its arguments on to a third file, so this repeats until nothing changes.
        """
        read = tuple((path, code) for path, _, code in found)
        given = [Handover()] * len(found)
        for _ in range(MAX_HANDOVERS):
            before = given
            given = handovers(read, lambda name, importer: set(self._modules(name, importer, root)))
            if given == before:
                return read, True
            read = tuple(
                (path, self._code(path, context, handover))
                for (path, context, _code), handover in zip(found, given, strict=True)
            )
        return read, False

    def _code(self, path: str, context: Context, handover: Handover) -> Code:
        key = path, frozenset(context.parameters.items()), context.catalog, context.schema, handover
        if key not in self._read:
            text = self._files.read(path)
            self._read[key] = read_code(path, text, handover=handover, **vars(context))
        return self._read[key]

    def _modules(self, name: str, importer: str, root: str) -> Iterator[str]:
        """Yield the files that an import may refer to.

        Code can add any folder to `sys.path`, so every file whose path ends in the module's path
        matches. A file beside the importer is preferred, and then those inside the bundle.
        """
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
    """Return the context of a notebook started by `run`: the caller's parameters and its own.

    If a parameter's name is unknown it could replace any of the caller's, so those are dropped.
    """
    given = dict(run.parameters)
    kept = {} if any(map(HOLE.search, given)) else context.parameters
    return replace(context, parameters={**kept, **given})
