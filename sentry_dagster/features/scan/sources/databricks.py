"""A Databricks workspace's jobs, pipelines, notebooks, views and models."""

import base64
import json
import re
from collections import deque
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Literal
from urllib.parse import quote

from sentry_dagster.code_analysis.cells import is_code
from sentry_dagster.code_analysis.tasks import Context, Task, job_tasks, pipeline_task
from sentry_dagster.config.scan import WorkspaceSettings
from sentry_dagster.config.yaml_file import decode
from sentry_dagster.errors import ReadError
from sentry_dagster.features.scan.inventory import Job
from sentry_dagster.features.scan.schedules import anywhere, exactly, stem
from sentry_dagster.features.scan.sources.budget import Budget
from sentry_dagster.features.scan.sources.databricks_api import Api, Json
from sentry_dagster.model.names import TableName

if TYPE_CHECKING:
    from sentry_dagster.backends.databricks.workspace import Workspace

_CATALOG_API = "/api/2.1/unity-catalog"
_NOT_YOURS = ("system", "samples", "__databricks_internal")


def collect(workspace: "Workspace", settings: WorkspaceSettings, budget: Budget) -> None:
    """Read a workspace into the budget's inventory.

    Jobs and pipelines are read first, because they give the parameters that notebooks run with.
    """
    api = Api(workspace, budget)
    reader = _Workspace(api, settings, budget)
    budget.inventory.job_folders.append("")
    for read in (reader.jobs, reader.pipelines, reader.notebooks, reader.views, reader.models):
        with budget.collection(read.__name__):
            read()
    if not api.answered:
        raise ReadError(
            f"Nothing could be read from {workspace.host}: {budget.inventory.gaps[0].reason}. "
            "Check the host, the credentials and their grants."
        )


class _Workspace:
    def __init__(self, api: Api, settings: WorkspaceSettings, budget: Budget) -> None:
        self._api = api
        self._settings = settings
        self._budget = budget
        self._inventory = budget.inventory
        self._contexts: list[tuple[str, Context]] = []

    def jobs(self) -> None:
        for job in self._api.items("/api/2.2/jobs/list", "jobs", limit=100, expand_tasks=True):
            settings = job.get("settings") or {}
            name = f"{settings.get('name', 'Untitled')} ({job['job_id']})"
            with self._budget.item("jobs", name):
                if job.get("has_more"):
                    pages = self._api.pages("/api/2.2/jobs/get", job_id=job["job_id"])
                    parts = [page.get("settings") or {} for page in pages]
                    settings = {**parts[0], "tasks": [t for p in parts for t in p.get("tasks", ())]}
                self._add("job", name, settings, job_tasks(settings))

    def pipelines(self) -> None:
        for summary in self._api.items("/api/2.0/pipelines", "statuses", max_results=100):
            name = f"{summary.get('name', 'Untitled')} ({summary['pipeline_id']})"
            with self._budget.item("pipelines", name):
                found = self._api.get(f"/api/2.0/pipelines/{quote(summary['pipeline_id'], '')}")
                spec = found.get("spec") or {}
                self._add("pipeline", name, spec, [pipeline_task(name, spec)])

    def _add(
        self, kind: Literal["job", "pipeline"], name: str, settings: Json, tasks: Iterable[Task]
    ) -> None:
        code = [(glob, task.context) for task in tasks for glob in _globs(task)]
        self._contexts += code
        self._inventory.jobs.append(Job(kind, name, settings, tuple(glob for glob, _ in code)))
        self._inventory.add_text(kind, name, _as_text(settings))

    def notebooks(self) -> None:
        folders = deque(
            stem(f"/{folder.strip('/')}/")[:-1] or "/" for folder in self._settings.folders
        )
        while folders:
            folder, entries = folders.popleft(), []
            with self._budget.item("notebooks", folder):
                entries = list(self._api.items("/api/2.0/workspace/list", "objects", path=folder))
            for entry in entries:
                path, kind = entry["path"], entry.get("object_type")
                if self._budget.excludes(path):
                    continue
                if kind in ("DIRECTORY", "REPO"):
                    folders.append(path)
                elif kind == "NOTEBOOK" or (kind == "FILE" and is_code(path)):
                    with self._budget.item("notebooks", path):
                        self._export(path, kind.lower(), entry.get("language", "").lower())

    def _export(self, path: str, kind: str, language: str) -> None:
        form = "SOURCE" if kind == "notebook" else "AUTO"
        found = self._api.get("/api/2.0/workspace/export", path=path, format=form)
        try:
            text = decode(base64.b64decode(found.get("content", ""), validate=True), path)
        except ValueError:
            raise ReadError("its export is not base64") from None
        contexts = [context for glob, context in self._contexts if fnmatchcase(stem(path), glob)]
        self._inventory.add_code(kind, path, text, contexts, language or None)

    def views(self) -> None:
        catalogs = [catalog.lower() for catalog in self._settings.catalogs] or [
            catalog["name"]
            for catalog in self._listed("catalogs")
            if catalog["name"] not in _NOT_YOURS
            and catalog.get("catalog_type") != "FOREIGN_CATALOG"
        ]
        for catalog in catalogs:
            with self._budget.item("views", TableName.of(catalog)):
                for schema in self._listed("schemas", catalog_name=catalog):
                    if schema["name"] != "information_schema":
                        with self._budget.item("views", TableName.of(catalog, schema["name"])):
                            self._views_in(catalog, schema["name"])

    def _views_in(self, catalog: str, schema: str) -> None:
        where = {"catalog_name": catalog, "schema_name": schema}
        for table in self._listed("tables", **where, omit_columns=True, omit_properties=True):
            name, query = TableName.of(catalog, schema, table["name"]), table.get("view_definition")
            with self._budget.item("views", name):
                if query and table.get("table_type") != "METRIC_VIEW":
                    ddl = f"CREATE VIEW {name.sql} AS {query}"
                    self._inventory.add_code(
                        "view", name, ddl, [Context({}, catalog, schema)], "sql"
                    )
                elif table.get("table_type") == "VIEW":
                    raise ReadError("its text is hidden from this principal")

    def models(self) -> None:
        """Read registered models, whose descriptions and tags may contain credentials."""
        registries = (f"{_CATALOG_API}/models", "/api/2.0/mlflow/registered-models/list")
        for registry in registries:
            with self._budget.item("models", None):
                for model in self._api.items(registry, "registered_models", max_results=1000):
                    name = model.get("full_name") or model["name"]
                    self._inventory.add_text("model", name, _as_text(model))

    def _listed(self, what: str, **query: object) -> Iterator[Json]:
        """List Unity Catalog objects. A `max_results` of 0 lets the server choose the page size."""
        return self._api.items(f"{_CATALOG_API}/{what}", what, max_results=0, **query)


def _globs(task: Task) -> Iterator[str]:
    for path in task.files:
        if task.kind == "pipeline":
            glob = "*".join(map(exactly, re.split(r"\*\*/(?=.)|\*+", path)))
            yield from (glob, f"{glob.rstrip('/')}/*")
        else:
            yield exactly(path) if path.startswith("/") else anywhere(path)


def _as_text(settings: object) -> str:
    """Format settings as JSON for the credential search, with each parameter and tag as `"name":
    "value"`.
    """

    def paired(item: Json) -> Json:
        name, value = item.get("name", item.get("key")), item.get("default", item.get("value"))
        return {name: value} if isinstance(name, str) and isinstance(value, str) else item

    return json.dumps(json.loads(json.dumps(settings), object_hook=paired), indent=0).replace(
        '\\"', "'"
    )
