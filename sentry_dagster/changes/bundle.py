"""The jobs and pipelines of an Asset Bundle, and the code that each one runs."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, Literal

from sentry_dagster.changes.bundle_settings import (
    Located,
    for_target,
    mapping,
    read_settings,
    sequence,
    targets_of,
)
from sentry_dagster.changes.files import Files, join
from sentry_dagster.code.cells import LANGUAGES, is_code

ROOT_NAMES = ("databricks.yml", "databricks.yaml", "bundle.yml", "bundle.yaml")

_SYNCED = re.compile(r"^(/Workspace)?/?\$\{workspace\.(file_path|root_path\}/files)\}?/")
_JOB_PARAMETER = re.compile(r"\{\{\s*job\.parameters\.([\w.-]+)\s*\}\}")
_OWN_JOB = re.compile(r"\$\{resources\.jobs\.([\w-]+)\.id\}")
_CODE_KEYS = {
    "notebook_task": "notebook_path",
    "spark_python_task": "python_file",
    "dbt_task": "project_directory",
}
_WITHOUT_CODE = ("pipeline_task", "run_job_task", "condition_task", "dashboard_task", "alert_task")


@dataclass(frozen=True)
class Task:
    """One task of a job, or the whole of a pipeline.

    `files` are from the repository's root. `missing` names code that is not in the repository.
    `arguments` are the values that have no name: a command line, or the inputs of a for-each.
    """

    key: str
    kind: str
    files: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    parameters: Mapping[str, str] = field(default_factory=dict)
    catalog: str | None = None
    schema: str | None = None
    arguments: tuple[str, ...] = ()


@dataclass(frozen=True)
class Resource:
    """A job or a pipeline. `settings` is shaped as in the REST API, with scalars as text."""

    kind: Literal["job", "pipeline"]
    key: str
    name: str
    file: str
    line: int
    settings: Mapping[str, Any]
    tasks: tuple[Task, ...]


@dataclass(frozen=True)
class Bundle:
    """A bundle under one target. `${...}` stays in any text that cannot be resolved offline."""

    path: str
    name: str
    target: str | None
    jobs: tuple[Resource, ...]
    pipelines: tuple[Resource, ...]
    generated: bool = False
    """Python code adds or alters resources, and those are not known here."""


def find_bundles(files: Files) -> list[str]:
    """The root file of each bundle. `bundle.yml` counts only if it says that it is one."""
    roots: dict[str, str] = {}
    for name in ROOT_NAMES:
        for path in files.named(name):
            if name.startswith("databricks") or re.search(r"(?m)^bundle:", files.read(path)):
                roots.setdefault(posixpath.dirname(path), path)
    return sorted(roots.values())


def read_bundle(
    files: Files, path: str, target: str | None = None, variables: Mapping[str, str] | None = None
) -> Bundle:
    """Read a bundle. With no `target`, it is production's, since that names production's tables."""
    whole = read_settings(files, path)
    target = target or _production(targets_of(whole))
    settings = for_target(whole, path, target, variables or {})
    resources, reader = mapping(settings.get("resources")), _Reader(files, posixpath.dirname(path))
    return Bundle(
        path,
        str(mapping(settings.get("bundle")).get("name") or path),
        target,
        tuple(reader.resources("job", resources.get("jobs"))),
        tuple(reader.resources("pipeline", resources.get("pipelines"))),
        bool(settings.get("python") or mapping(settings.get("experimental")).get("python")),
    )


def notebook_at(files: Files, path: str) -> str | None:
    """The file at a path, which for a notebook may lack its ending."""
    return next((path + end for end in ("", *LANGUAGES) if path + end in files.paths), None)


def _production(targets: dict[str, Any]) -> str | None:
    def likeness(name: str) -> tuple[bool, ...]:
        target, words = mapping(targets[name]), set(re.split(r"[^a-z]+", name.lower()))
        return (
            name.lower() in ("prod", "production", "prd"),
            bool(words & {"prod", "production", "prd"}) and not words & {"pre", "non"},
            target.get("mode") == "production",
            str(target.get("default")).lower() == "true",
        )

    return str(max(targets, key=likeness)) if targets else None


@dataclass(frozen=True)
class _Reader:
    files: Files
    root: str

    def resources(self, kind: Literal["job", "pipeline"], declared: object) -> Iterator[Resource]:
        for key, value in mapping(declared).items():
            settings = mapping(value)
            if kind == "job":
                tasks = list(self._tasks(settings, mapping(declared), (key,)))
            else:
                tasks = [self._pipeline(key, settings)]
            file, line = (key.file, key.line) if isinstance(key, Located) else (self.root, 1)
            name = str(settings.get("name") or key)
            yield Resource(kind, str(key), name, file, line, settings, tuple(tasks))

    def _tasks(
        self, job: dict[str, Any], jobs: dict[str, Any], callers: tuple[str, ...]
    ) -> Iterator[Task]:
        """A job that this one starts with other parameters has its tasks here too, with those."""
        for outer in map(mapping, sequence(job.get("tasks"))):
            loop = mapping(outer.get("for_each_task"))
            key, inner = str(outer.get("task_key")), mapping(loop.get("task")) or outer
            inputs = (str(loop["inputs"]),) if "inputs" in loop else ()
            tasks, call = [self._task(key, job, inner)], mapping(inner.get("run_job_task"))
            given = _parameters(job, {"parameters": call.get("job_parameters")})
            called = _OWN_JOB.fullmatch(str(call.get("job_id")))
            if called and given and called[1] not in callers:
                other = mapping(jobs.get(called[1]))
                passed = [{"name": name, "default": value} for name, value in given.items()]
                other = other | {"parameters": [*sequence(other.get("parameters")), *passed]}
                started = self._tasks(other, jobs, (*callers, called[1]))
                tasks += [replace(task, key=f"{key}/{task.key}") for task in started]
            yield from (replace(task, arguments=task.arguments + inputs) for task in tasks)

    def _task(self, key: str, job: dict[str, Any], task: dict[str, Any]) -> Task:
        kind = next((str(name) for name in task if name.endswith("_task")), "task")
        own = mapping(task.get(kind))
        in_git = bool(job.get("git_source")) and own.get("source") != "WORKSPACE"
        written = own.get(_CODE_KEYS.get(kind, "")) or mapping(own.get("file")).get("path")
        if kind == "dbt_task" or kind in _WITHOUT_CODE or own.keys() & {"alert", "dashboard"}:
            files, missing = [], []
        elif kind == "python_wheel_task":
            files = self._package(str(own.get("package_name")))
            missing = [] if files else [f"the wheel {own.get('package_name')}"]
        else:
            files = self._code(written, in_git) if isinstance(written, str) else []
            missing = [] if files else [str(written or f"the code of a {kind}")]
        parameters = _parameters(job, own)
        catalog, schema = _text(own.get("catalog")), _text(own.get("schema"))
        words = [*sequence(own.get("parameters")), own.get("entry_point")]
        arguments = tuple(map(str, filter(None, words)))
        return Task(key, kind, tuple(files), tuple(missing), parameters, catalog, schema, arguments)

    def _pipeline(self, key: str, pipeline: dict[str, Any]) -> Task:
        written = [
            source.get("path") or source.get("include")
            for library in sequence(pipeline.get("libraries"))
            for source in map(mapping, mapping(library).values())
        ]
        found = {path: self._code(path, False) for path in written if isinstance(path, str)}
        return Task(
            str(key),
            "pipeline",
            tuple(dict.fromkeys(file for files in found.values() for file in files)),
            tuple(str(path) for path, files in found.items() if not files),
            _texts(pipeline.get("configuration")),
            _text(pipeline.get("catalog")),
            _text(pipeline.get("schema") or pipeline.get("target")),
        )

    def _code(self, written: str, in_git: bool) -> list[str]:
        """The files that a path, a folder or a glob names."""
        here = posixpath.dirname(written.file) if isinstance(written, Located) else self.root
        folders = [self.root] if _SYNCED.match(written) else [""] if in_git else [here, self.root]
        for path in (join(folder, _SYNCED.sub("", written)) for folder in folders):
            if exact := notebook_at(self.files, path):
                return [exact]
            if found := list(filter(is_code, self.files.glob(path))):
                return found
        return []

    def _package(self, name: str) -> list[str]:
        """A wheel's modules, from inside the bundle if it has a package of that name."""
        package = re.sub(r"[-.]", "_", name)
        for folder in (join(self.root, "src"), self.root, join(self.root, "**"), "**"):
            if found := self.files.glob(join(folder, f"{package}/**/*.py")):
                return [path for path in found if "/tests/" not in path.removeprefix(self.root)]
        return []


def _parameters(job: dict[str, Any], task: dict[str, Any]) -> dict[str, str]:
    """A task's named values. The job's parameters win over the task's, as they do in a run."""
    declared = map(mapping, sequence(job.get("parameters")))
    shared = _texts({str(item.get("name")): item.get("default") for item in declared})
    own = {**_flags(sequence(task.get("parameters"))), **_texts(task.get("parameters"))}
    own |= _texts(task.get("base_parameters")) | _texts(task.get("named_parameters"))
    filled = {k: _JOB_PARAMETER.sub(lambda m: shared.get(m[1], m[0]), v) for k, v in own.items()}
    return filled | shared


def _flags(arguments: Sequence[object]) -> dict[str, str]:
    words = [part for word in map(str, arguments) for part in _split_flag(word)]
    return {
        flag[2:].replace("-", "_"): value
        for flag, value in pairwise(words)
        if flag.startswith("--") and not value.startswith("--")
    }


def _split_flag(word: str) -> list[str]:
    return word.split("=", 1) if word.startswith("--") else [word]


def _texts(values: object) -> dict[str, str]:
    return {
        str(key): str(value) for key, value in mapping(values).items() if isinstance(value, str)
    }


def _text(value: object) -> str | None:
    return str(value) if isinstance(value, str) and value else None
