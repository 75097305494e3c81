"""The jobs and pipelines of an Asset Bundle, and the code that each one runs."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from sentry_dagster.code_analysis.bundle_settings import (
    Located,
    for_target,
    read_settings,
    targets_of,
)
from sentry_dagster.code_analysis.cells import LANGUAGES, is_code
from sentry_dagster.code_analysis.files import Files, join
from sentry_dagster.code_analysis.tasks import Task, job_tasks, mapping, pipeline_task

ROOT_NAMES = ("databricks.yml", "databricks.yaml", "bundle.yml", "bundle.yaml")

_SYNCED = re.compile(r"^(/Workspace)?/?\$\{workspace\.(file_path|root_path\}/files)\}?/")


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
    """A bundle's jobs and pipelines, with the settings of one deployment target applied.

    A `${...}` reference that cannot be resolved without a workspace stays in the text as written.
    """

    path: str
    name: str
    target: str | None
    jobs: tuple[Resource, ...]
    pipelines: tuple[Resource, ...]
    generated: bool = False
    """Whether the bundle also defines resources in Python, which this reader cannot see."""


def find_bundles(files: Files) -> list[str]:
    """Return the path of each bundle's root file.

    Other tools use the name `bundle.yml` too, so such a file counts only if it has a top-level
    `bundle:` key.
    """
    roots: dict[str, str] = {}
    for name in ROOT_NAMES:
        for path in files.named(name):
            if name.startswith("databricks") or re.search(r"(?m)^bundle:", files.read(path)):
                roots.setdefault(posixpath.dirname(path), path)
    return sorted(roots.values())


def read_bundle(
    files: Files, path: str, target: str | None = None, variables: Mapping[str, str] | None = None
) -> Bundle:
    """Read the bundle whose root file is at `path`.

    Without a `target`, the one that looks most like production is used, because its settings name
    the production tables.
    """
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
    """Return the file at `path`, or None. Notebook paths often omit the extension, so each is
    tried.
    """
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
                tasks = list(job_tasks(settings, mapping(declared), (key,)))
            else:
                tasks = [pipeline_task(str(key), settings)]
            file, line = (key.file, key.line) if isinstance(key, Located) else (self.root, 1)
            name = str(settings.get("name") or key)
            yield Resource(
                kind,
                str(key),
                name,
                file,
                line,
                settings,
                tuple(map(self._with_resolved_files, tasks)),
            )

    def _with_resolved_files(self, task: Task) -> Task:
        """Resolve a task's paths, globs and wheel to files, and list those not found in
        `missing`.
        """
        found = [(str(path), self._code(path, task.in_git)) for path in task.files]
        if task.package:
            found.append((f"the wheel {task.package}", self._package(task.package)))
        return replace(
            task,
            files=tuple(dict.fromkeys(file for _, files in found for file in files)),
            missing=(*task.missing, *(written for written, files in found if not files)),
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
        """Return the modules of a wheel's package, preferring a copy inside the bundle's folder."""
        package = re.sub(r"[-.]", "_", name)
        for folder in (join(self.root, "src"), self.root, join(self.root, "**"), "**"):
            if found := self.files.glob(join(folder, f"{package}/**/*.py")):
                return [path for path in found if "/tests/" not in path.removeprefix(self.root)]
        return []
