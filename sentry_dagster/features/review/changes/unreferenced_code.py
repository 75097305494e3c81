"""Traces changes to code in a bundle's folder that no task refers to.

Such code may still be run in a way that the analysis cannot see, so its writes are reported.
"""

import posixpath
from collections.abc import Collection

from sentry_dagster.code_analysis.bundle import Bundle
from sentry_dagster.code_analysis.cells import is_code
from sentry_dagster.code_analysis.files import Change, Files, within
from sentry_dagster.code_analysis.tasks import Task
from sentry_dagster.features.review.changes.programs import Program, Programs
from sentry_dagster.features.review.changes.trace import Trace
from sentry_dagster.model.text import listing

_NO_TASK = Task("", "file")


class UnreferencedCode:
    """Finds the writes of changed files that are not part of any task.

    `run` has the programs that the tasks run. `explained` lists the files whose tables are already
    known from elsewhere, which are skipped.
    """

    def __init__(self, change: Change, run: Collection[Program], explained: Collection[str]):
        self._change = change
        self._before, self._after = Programs(change.before), Programs(change.after)
        self._accounted = {*explained, *(path for program in run for path in program.files)}
        self._loaded = {path for program in run for path in program.uses(change.paths)}

    def trace(self, bundle: Bundle, trace: Trace) -> None:
        root, edited = posixpath.dirname(bundle.path), self._change.paths
        for path in self._unreferenced_files(self._change.before, root):
            if path in edited:
                trace.add(self._before.read(path, _NO_TASK, root).named_writes, path)
        unused = list(filter(is_code, edited - self._accounted - self._loaded))
        for path in self._unreferenced_files(self._change.after, root):
            if path in edited:
                self._add_edited(bundle, path, trace)
            elif unused and (used := (user := self._after.read(path, _NO_TASK, root)).uses(unused)):
                trace.add(user.named_writes, f"{listing(used, 3)} in {path}")
                trace.unresolved += user.unknowns()

    def _add_edited(self, bundle: Bundle, path: str, trace: Trace) -> None:
        program = self._after.read(path, _NO_TASK, posixpath.dirname(bundle.path))
        trace.add(program.named_writes, path)
        unknowns, is_python = list(program.unknowns()), path.endswith((".py", ".ipynb"))
        if program.writes or (is_python and unknowns):
            trace.unresolved += unknowns
        elif path not in self._loaded and (bundle.generated or not is_python):
            trace.unresolved.append(f"{path}: no task of the bundle is known to run it")

    def _unreferenced_files(self, files: Files, root: str) -> list[str]:
        return sorted(
            path
            for path in files.paths
            if is_code(path)
            and within(path, root)
            and path not in self._accounted
            and not {"test", "tests"} & set(path.removeprefix(root).split("/"))
        )
