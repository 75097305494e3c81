"""Traces a code change through Asset Bundles to the tables that the changed tasks write."""

import posixpath
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace

from sentry_dagster.code_analysis.bundle import Bundle, find_bundles, read_bundle
from sentry_dagster.code_analysis.bundle_settings import read_settings, targets_of
from sentry_dagster.code_analysis.cells import is_code
from sentry_dagster.code_analysis.facts import is_exact
from sentry_dagster.code_analysis.files import Change, Files, join, matches, within
from sentry_dagster.code_analysis.tasks import Task
from sentry_dagster.config.ci import CISettings
from sentry_dagster.errors import ConfigError, SentryError, suggest
from sentry_dagster.features.review.changes.programs import Program, Programs
from sentry_dagster.features.review.changes.trace import Trace, spread
from sentry_dagster.features.review.changes.unreferenced_code import UnreferencedCode
from sentry_dagster.model.text import listing

_Key = tuple[str, ...]


@dataclass(frozen=True)
class _TaskFile:
    """One file that a task runs. `entry` is its path, or None if it is not in the repository."""

    label: str
    root: str
    entry: str | None
    task: Task


def trace_bundles(change: Change, ci: CISettings, folder: str, explained: Collection[str]) -> Trace:
    """Find the tables written by each bundle task whose code or settings changed.

    The code is read both before and after the change, so a table that is no longer written is found
    too. `explained` lists the changed files whose tables are already known from `paths`,
    `ci.unrelated` or dbt. A change to those alone reports nothing as unresolved.
    """
    trace, reader = Trace(), Programs(change.after)
    bundles, broken = _bundles(change.after, ci, folder)
    _check_choice(change.after, ci, folder)
    edits_code = any(is_code(path) and path not in explained for path in change.paths)
    for path, error in broken.items():
        if edits_code or any(within(edited, posixpath.dirname(path)) for edited in change.paths):
            trace.unresolved.append(f"The bundle {path} cannot be read: {error}")
    before, after = _task_files(_bundles(change.before, ci, folder)[0]), _task_files(bundles)
    programs = {key: reader.read(s.entry, s.task, s.root) for key, s in after.items() if s.entry}
    earlier = _programs_before(change, before, after, programs)
    altered = {}
    for key, task_file in (before | after).items():
        sides = [side[key] for side in (earlier, programs) if key in side]
        edited = sorted({path for program in sides for path in program.uses(change.paths)})
        if not edited and before.get(key) == after.get(key):
            continue
        altered[key] = _reason(task_file, edited)
        if key in after and (not edited or any(path not in explained for path in edited)):
            trace.unresolved += (
                programs[key].unknowns() if task_file.entry else [_missing(task_file)]
            )
    for key, reason in spread(altered, _view_readers(before | after, earlier | programs)).items():
        for program in (side[key] for side in (programs, earlier) if key in side):
            trace.add(program.named_writes, reason)
    unreferenced = UnreferencedCode(change, [*programs.values(), *earlier.values()], explained)
    for bundle in bundles:
        unreferenced.trace(bundle, trace)
    trace.known = {use.name for program in programs.values() for _, use in program.writes}
    if ci.follow_dependencies:
        reached = spread(trace.writes, _readers(programs.values(), trace.writes))
        trace.writes = {name: f"{why}, upstream" for name, why in reached.items()} | trace.writes
    return trace


def _chosen(files: Files, ci: CISettings, folder: str) -> list[str]:
    globs = [join(folder, glob) for glob in ci.bundles or ()]
    paths = find_bundles(files)
    return [p for p in paths if ci.bundles is None or any(matches(p, glob) for glob in globs)]


def _bundles(files: Files, ci: CISettings, folder: str) -> tuple[list[Bundle], dict[str, str]]:
    """Return the bundles that can be read, and an error message for each one that cannot."""
    found, broken = [], {}
    for path in _chosen(files, ci, folder):
        try:
            found.append(read_bundle(files, path, ci.bundle_target, ci.bundle_variables))
        except SentryError as error:
            broken[path] = str(error)
    return found, broken


def _check_choice(files: Files, ci: CISettings, folder: str) -> None:
    """Raise if `ci.bundles` or `ci.bundle_target` names something that does not exist.

    Otherwise a misspelling would trace nothing, and every change would pass.
    """
    paths = _chosen(files, ci, folder)
    for glob in ci.bundles or ():
        if not any(matches(path, join(folder, glob)) for path in paths):
            raise ConfigError(f"`ci.bundles` names {glob}, which has no databricks.yml.")
    if not (ci.bundle_target and paths):
        return
    try:
        targets = {str(name) for path in paths for name in targets_of(read_settings(files, path))}
    except SentryError:
        # The unreadable bundle is reported as unresolved, and it may be the one with the target.
        return
    if ci.bundle_target not in targets:
        advice = suggest(ci.bundle_target, targets) or "They have none, so leave the target out."
        raise ConfigError(f"No bundle has the target '{ci.bundle_target}'. {advice}")


def _task_files(bundles: list[Bundle]) -> dict[_Key, _TaskFile]:
    task_files: dict[_Key, _TaskFile] = {}
    for bundle in bundles:
        root = posixpath.dirname(bundle.path)
        for resource in (*bundle.jobs, *bundle.pipelines):
            for task in resource.tasks:
                label = f"{resource.kind} {resource.key}"
                label += f", task {task.key}" if resource.kind == "job" else ""
                bare = replace(task, files=(), missing=())
                task_files |= {
                    (root, label, f): _TaskFile(label, root, f, bare) for f in task.files
                }
                if task.missing:
                    task_files[root, label, ""] = _TaskFile(
                        label, root, None, replace(task, files=())
                    )
    return task_files


def _reason(task_file: _TaskFile, edited: list[str]) -> str:
    return (
        f"{listing(edited, 3)} in {task_file.label}"
        if edited
        else f"the settings of {task_file.label}"
    )


def _missing(task_file: _TaskFile) -> str:
    missing = listing(list(task_file.task.missing))
    return f"{task_file.label} runs {missing}, which is not in the repository"


def _programs_before(
    change: Change,
    before: dict[_Key, _TaskFile],
    after: dict[_Key, _TaskFile],
    now: dict[_Key, Program],
) -> dict[_Key, Program]:
    """Read the programs as they were before the change, skipping those that cannot have differed.

    If any code was deleted they are all read, since only the old program shows that it imported a
    module which is now gone.
    """
    deleted = any(is_code(path) and path not in change.after.paths for path in change.paths)
    reader = Programs(change.before)
    return {
        key: reader.read(task_file.entry, task_file.task, task_file.root)
        for key, task_file in before.items()
        if task_file.entry
        and (deleted or after.get(key) != task_file or now[key].files & change.paths)
    }


def _view_readers(
    task_files: dict[_Key, _TaskFile], programs: dict[_Key, Program]
) -> dict[_Key, set[_Key]]:
    """Map each pipeline file to the other files that may read a view which it defines.

    The files of a pipeline share their views. A file is taken to define a view if it mentions a
    name that it does not read, that no file writes, and that another file reads.
    """
    pipelines: dict[_Key, list[_Key]] = defaultdict(list)
    for key in programs:
        if task_files[key].task.kind == "pipeline":
            pipelines[key[:2]].append(key)
    found = {}
    for keys in pipelines.values():
        reads = {key: set(map(_last, programs[key].reads)) for key in keys}
        written = {_last(use.name) for key in keys for _, use in programs[key].writes}
        for key in keys:
            views = programs[key].words - reads[key] - written
            found[key] = {other for other in keys if views & reads[other]}
    return found


def _last(name: str) -> str:
    return name.rpartition(".")[2]


def _readers(programs: Collection[Program], changed: Collection[str]) -> dict[str, set[str]]:
    """Map each table name to the tables built from it.

    A name that is not fully known is matched by its last part.
    """
    built: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    names = set(changed)
    for program in programs:
        for use in program.named_writes:
            names.add(use.name)
            for source in use.sources or program.reads:
                built[_last(source)][source].add(use.name)
    return {
        name: {
            target
            for source, targets in built[_last(name)].items()
            if source == name or not (is_exact(source) and is_exact(name))
            for target in targets
        }
        for name in names
    }
