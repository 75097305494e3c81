"""The tables written by the bundle code that a change alters."""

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
from sentry_dagster.features.review.changes.unreferenced_code import Strays
from sentry_dagster.model.text import listing

_Key = tuple[str, ...]


@dataclass(frozen=True)
class _Step:
    """One file of a task. `entry` is None for code that is not in the repository."""

    label: str
    root: str
    entry: str | None
    task: Task


def trace_bundles(change: Change, ci: CISettings, folder: str, explained: Collection[str]) -> Trace:
    """Both sides are read, so a table that the change stops writing is found too.

    What `explained` files write is known in another way, so they leave nothing unresolved.
    """
    trace, reader = Trace(), Programs(change.after)
    bundles, broken = _bundles(change.after, ci, folder)
    _check_choice(change.after, ci, folder)
    edits_code = any(is_code(path) and path not in explained for path in change.paths)
    for path, error in broken.items():
        if edits_code or any(within(edited, posixpath.dirname(path)) for edited in change.paths):
            trace.unresolved.append(f"The bundle {path} cannot be read: {error}")
    before, after = _steps(_bundles(change.before, ci, folder)[0]), _steps(bundles)
    programs = {key: reader.read(s.entry, s.task, s.root) for key, s in after.items() if s.entry}
    earlier = _earlier(change, before, after, programs)
    altered = {}
    for key, step in (before | after).items():
        sides = [side[key] for side in (earlier, programs) if key in side]
        edited = sorted({path for program in sides for path in program.uses(change.paths)})
        if not edited and before.get(key) == after.get(key):
            continue
        altered[key] = _reason(step, edited)
        if key in after and (not edited or any(path not in explained for path in edited)):
            trace.unresolved += programs[key].unknowns() if step.entry else [_missing(step)]
    for key, reason in spread(altered, _view_readers(before | after, earlier | programs)).items():
        for program in (side[key] for side in (programs, earlier) if key in side):
            trace.add(program.named_writes, reason)
    strays = Strays(change, [*programs.values(), *earlier.values()], explained)
    for bundle in bundles:
        strays.trace(bundle, trace)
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
    """The bundles that can be read, and why each of the others cannot."""
    found, broken = [], {}
    for path in _chosen(files, ci, folder):
        try:
            found.append(read_bundle(files, path, ci.bundle_target, ci.bundle_variables))
        except SentryError as error:
            broken[path] = str(error)
    return found, broken


def _check_choice(files: Files, ci: CISettings, folder: str) -> None:
    """A misspelt folder or target would trace nothing, and so let every change through."""
    paths = _chosen(files, ci, folder)
    for glob in ci.bundles or ():
        if not any(matches(path, join(folder, glob)) for path in paths):
            raise ConfigError(f"`ci.bundles` names {glob}, which holds no databricks.yml.")
    if not (ci.bundle_target and paths):
        return
    try:
        targets = {str(name) for path in paths for name in targets_of(read_settings(files, path))}
    except SentryError:
        return  # That bundle is listed as unresolved, and may be the one with the target.
    if ci.bundle_target not in targets:
        advice = suggest(ci.bundle_target, targets) or "They have none, so leave the target out."
        raise ConfigError(f"No bundle has the target '{ci.bundle_target}'. {advice}")


def _steps(bundles: list[Bundle]) -> dict[_Key, _Step]:
    steps: dict[_Key, _Step] = {}
    for bundle in bundles:
        root = posixpath.dirname(bundle.path)
        for resource in (*bundle.jobs, *bundle.pipelines):
            for task in resource.tasks:
                label = f"{resource.kind} {resource.key}"
                label += f", task {task.key}" if resource.kind == "job" else ""
                bare = replace(task, files=(), missing=())
                steps |= {(root, label, f): _Step(label, root, f, bare) for f in task.files}
                if task.missing:
                    steps[root, label, ""] = _Step(label, root, None, replace(task, files=()))
    return steps


def _reason(step: _Step, edited: list[str]) -> str:
    return f"{listing(edited, 3)} in {step.label}" if edited else f"the settings of {step.label}"


def _missing(step: _Step) -> str:
    return f"{step.label} runs {listing(list(step.task.missing))}, which is not in the repository"


def _earlier(
    change: Change, before: dict[_Key, _Step], after: dict[_Key, _Step], now: dict[_Key, Program]
) -> dict[_Key, Program]:
    """The programs that may have been different. A deleted module shows only in what they were."""
    deleted = any(is_code(path) and path not in change.after.paths for path in change.paths)
    reader = Programs(change.before)
    return {
        key: reader.read(step.entry, step.task, step.root)
        for key, step in before.items()
        if step.entry and (deleted or after.get(key) != step or now[key].files & change.paths)
    }


def _view_readers(steps: dict[_Key, _Step], programs: dict[_Key, Program]) -> dict[_Key, set[_Key]]:
    """A pipeline's files share views. One file may define a name that it mentions, neither reads
    nor writes, and that another file reads.
    """
    pipelines: dict[_Key, list[_Key]] = defaultdict(list)
    for key in programs:
        if steps[key].task.kind == "pipeline":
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
    """What is built from each name. Names that are not exact are matched by their last part."""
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
