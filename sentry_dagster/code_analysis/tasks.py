"""The code that a job or a pipeline runs, and the values it is given.

Settings have the shape of the REST API, which is also that of an Asset Bundle's resources.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from types import MappingProxyType
from typing import Any

Settings = Mapping[str, Any]

_JOB_PARAMETER = re.compile(r"\{\{\s*job\.parameters\.([\w.-]+)\s*\}\}")
_OWN_JOB = re.compile(r"\$\{resources\.jobs\.([\w-]+)\.id\}")
_WITHOUT_CODE = (
    *("dbt_task", "pipeline_task", "run_job_task"),
    *("condition_task", "dashboard_task", "alert_task"),
)
"""Task types that have no file to analyse. Changes to a dbt project are traced through its
manifest.
"""


@dataclass(frozen=True)
class Context:
    """The values with which a job or pipeline runs a file."""

    parameters: Mapping[str, str] = field(default_factory=dict)
    catalog: str | None = None
    schema: str | None = None


@dataclass(frozen=True)
class Task:
    """One task of a job, or the whole of a pipeline."""

    key: str
    kind: str
    files: tuple[str, ...] = ()
    """The paths or globs of its code."""
    missing: tuple[str, ...] = ()
    """Descriptions of code that the task runs but that has no file to read."""
    context: Context = field(default_factory=Context)
    arguments: tuple[str, ...] = ()
    """The task's unnamed inputs: its command line, or the inputs of a for-each task."""
    package: str | None = None
    """The name of the wheel that the task runs, if any."""
    in_git: bool = False
    """Whether the task's paths are relative to the root of the job's Git source."""


def mapping(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def sequence(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def job_tasks(
    job: Settings, jobs: Settings = MappingProxyType({}), callers: tuple[str, ...] = ()
) -> Iterator[Task]:
    """Yield the tasks of a job.

    If a task starts another of the bundle's `jobs` with parameters, that job's tasks are yielded
    too, with those parameters. `callers` lists the jobs already entered, which stops a cycle.
    """
    for outer in map(mapping, sequence(job.get("tasks"))):
        loop = mapping(outer.get("for_each_task"))
        key, inner = str(outer.get("task_key")), mapping(loop.get("task")) or outer
        inputs = (str(loop["inputs"]),) if "inputs" in loop else ()
        tasks, call = [_task(key, job, inner)], mapping(inner.get("run_job_task"))
        given = _parameters(job, {"parameters": call.get("job_parameters")})
        called = _OWN_JOB.fullmatch(str(call.get("job_id")))
        if called and given and called[1] not in callers:
            other = mapping(jobs.get(called[1]))
            passed = [{"name": name, "default": value} for name, value in given.items()]
            other = other | {"parameters": [*sequence(other.get("parameters")), *passed]}
            started = job_tasks(other, jobs, (*callers, called[1]))
            tasks += [replace(task, key=f"{key}/{task.key}") for task in started]
        yield from (replace(task, arguments=task.arguments + inputs) for task in tasks)


def pipeline_task(key: str, pipeline: Settings) -> Task:
    paths = [
        source.get("path") or source.get("include")
        for library in sequence(pipeline.get("libraries"))
        for source in map(mapping, mapping(library).values())
    ]
    catalog, schema = pipeline.get("catalog"), pipeline.get("schema") or pipeline.get("target")
    context = Context(_texts(pipeline.get("configuration")), _text(catalog), _text(schema))
    return Task(key, "pipeline", tuple(p for p in paths if isinstance(p, str)), context=context)


def _task(key: str, job: Settings, task: Settings) -> Task:
    kind = next((str(name) for name in task if name.endswith("_task")), "task")
    own = mapping(task.get(kind))
    words = [*sequence(own.get("parameters")), own.get("entry_point")]
    found = Task(
        key,
        kind,
        context=Context(_parameters(job, own), _text(own.get("catalog")), _text(own.get("schema"))),
        arguments=tuple(map(str, filter(None, words))),
        in_git=bool(job.get("git_source")) and own.get("source") != "WORKSPACE",
    )
    path = (
        own.get("notebook_path") or own.get("python_file") or mapping(own.get("file")).get("path")
    )
    if kind in _WITHOUT_CODE or own.keys() & {"alert", "dashboard"}:
        return found
    if kind == "python_wheel_task":
        return replace(found, package=str(own.get("package_name")))
    if isinstance(path, str):
        return replace(found, files=(path,))
    return replace(found, missing=(f"the code of a {kind}",))


def _parameters(job: Settings, task: Settings) -> dict[str, str]:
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
