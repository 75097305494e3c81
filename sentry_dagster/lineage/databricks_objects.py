"""Names, owners and links for the jobs, dashboards and the like that lineage knows by id."""

from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from sentry_dagster.errors import ReadError
from sentry_dagster.model.lineage import Entity, split_node

if TYPE_CHECKING:
    from sentry_dagster.backends.databricks.workspace import Workspace

MAX_LOOKUPS = 200
MAX_FOLDERS = 50

# For each kind, the places to look, newest API first: (REST path, page in the workspace).
_ENDPOINTS = {
    "dashboard": [
        ("/api/2.0/lakeview/dashboards/{}", "/dashboardsv3/{}/published"),
        ("/api/2.0/preview/sql/dashboards/{}", "/sql/dashboards/{}"),
    ],
    "job": [("/api/2.2/jobs/get?job_id={}", "/jobs/{}")],
    "pipeline": [("/api/2.0/pipelines/{}", "/pipelines/{}")],
    "alert": [
        ("/api/2.0/alerts/{}", "/sql/alerts-v2/{}"),
        ("/api/2.0/sql/alerts/{}", "/sql/alerts/{}"),
    ],
    "genie": [("/api/2.0/genie/spaces/{}", "/genie/rooms/{}")],
    "query": [("/api/2.0/sql/queries/{}", "/sql/editor/{}")],
    "notebook": [("", "/editor/notebooks/{}")],
}


@dataclass(frozen=True)
class LastRead:
    """The workspace and user of an object's most recent read in the lineage tables."""

    workspace_id: str | None
    run_by: str | None


def describe_objects(
    workspace: "Workspace | None", last_reads: Mapping[str, LastRead], paths: Mapping[str, str]
) -> dict[str, Entity]:
    """Look up the name, owner and link of each job, dashboard or other workspace object.

    An object that cannot be looked up is still returned, named by its id and owned by the user who
    ran it. `paths` supplies the names of notebooks, which no API finds by id.
    """
    entities: dict[str, Entity] = {}
    lookups = MAX_LOOKUPS
    for kind, endpoints in _ENDPOINTS.items():
        for node in sorted(node for node in last_reads if split_node(node)[0] == kind):
            id, last_read = split_node(node)[1], last_reads[node]
            found: dict[str, Any] = {}
            page = endpoints[0][1]
            if workspace and lookups:
                try:
                    found, page = _look_up(workspace, endpoints, quote(id, safe=""))
                    lookups -= 1
                except ReadError:
                    # Stop looking up objects, since each further call would wait through the same
                    # retries.
                    lookups = 0
            url = workspace.host + page.format(quote(id, safe="")) if workspace else None
            if url and last_read.workspace_id:
                url += f"?o={quote(last_read.workspace_id)}"
            entities[node] = _entity(found, paths.get(node) or f"{kind} {id}", last_read, url)
    return entities


def find_notebooks(workspace: "Workspace", notebooks: Mapping[str, LastRead]) -> dict[str, str]:
    """Find notebooks' paths by listing the home folders of the users who ran them, and `/Shared`.

    At most `MAX_FOLDERS` are listed, breadth first, so a deeply nested notebook may not be found.
    """
    people = sorted({seen.run_by for seen in notebooks.values() if seen.run_by})
    homes = [f"/{root}/{person}" for root in ("Users", "Repos") for person in people]
    folders, paths = deque([*homes, "/Shared"]), dict[str, str]()
    # A failure is ignored: the path is only a label, and the notebook's link works without it.
    with suppress(ReadError):
        for _ in range(MAX_FOLDERS):
            if not folders or len(paths) == len(notebooks):
                break
            listed = workspace.get("/api/2.0/workspace/list", {"path": folders.popleft()}) or {}
            for found in listed.get("objects", ()):
                if found.get("object_type") in ("DIRECTORY", "REPO"):
                    folders.append(found["path"])
                elif (node := f"notebook:{found.get('object_id')}") in notebooks:
                    paths[node] = found["path"]
    return paths


def _look_up(
    workspace: "Workspace", endpoints: list[tuple[str, str]], id: str
) -> tuple[dict[str, Any], str]:
    for path, page in endpoints:
        if path and (found := workspace.get(path.format(id))):
            return found | found.get("spec", {}) | found.get("settings", {}), page
    return {}, endpoints[0][1]


def _entity(found: dict[str, Any], unnamed: str, last_read: LastRead, url: str | None) -> Entity:
    tags = found.get("tags") or {}
    run_by = None if last_read.run_by == "System-User" else last_read.run_by
    return Entity(
        name=found.get("display_name") or found.get("name") or found.get("title") or unnamed,
        owner=found.get("owner_user_name") or found.get("creator_user_name") or run_by,
        tags=tags if isinstance(tags, dict) else dict.fromkeys(tags, ""),
        url=url,
    )
