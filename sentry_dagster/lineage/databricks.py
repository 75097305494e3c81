"""Lineage, owners and tags from Unity Catalog's system tables."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, cast

from sentry_dagster.config.load import Config
from sentry_dagster.errors import ConfigError, ReadError
from sentry_dagster.lineage import databricks_sql as sql
from sentry_dagster.lineage.databricks_objects import LastRead, describe_objects, find_notebooks
from sentry_dagster.model.lineage import ColumnEdge, Entity, node_id, split_node
from sentry_dagster.model.names import TableName

if TYPE_CHECKING:
    from sentry_dagster.backends.base import Backend
    from sentry_dagster.backends.capabilities import RunsSparkSql

MAX_COLUMN_EDGES = 100_000
_OUR_TAGS = ("sentry_impact", "sentry_warning")
"""The tags that write-back puts on consumers. They are ignored here, so that our own warning cannot
fire a policy rule.
"""


def from_config(config: Config, backend: "Backend") -> "UnityCatalogLineage":
    if not (settings := config.backend()).runs_spark_sql:
        raise ConfigError(
            "`lineage: {type: databricks}` is read through the backend, which must be "
            f"`databricks` or `spark`, not `{settings.type}`. "
            f"Change one of them in {config.path.name}."
        )
    lineage = config.settings.lineage
    window = sql.Window(lineage.lookback_days, TableName(config.settings.sandbox_schema))
    return UnityCatalogLineage(cast("RunsSparkSql", backend), window, lineage.max_nodes)


class UnityCatalogLineage:
    """A `LineageProvider` over the system tables, which queries all the nodes of a hop at once."""

    def __init__(self, backend: "RunsSparkSql", window: sql.Window, max_nodes: int) -> None:
        self._backend = backend
        self._window = window
        self._max_nodes = max_nodes
        self._last_reads: dict[str, LastRead] = {}
        self._read: set[str] = set()

    def consumers(self, nodes: Collection[str]) -> Mapping[str, Sequence[str]]:
        tables, paths = _tables(nodes), _paths(nodes)
        if not tables and not paths:
            return {}
        # Ask for two more than the walk's limit: one may be the starting table, and the other shows
        # the walk that there are more.
        statement = sql.consumers(self._window, tables, paths, self._max_nodes + 2)
        direct: dict[str, dict[str, bool]] = defaultdict(dict)
        views = set()
        for row in self._rows("lineage", statement):
            consumer = node_id(row["consumer"])
            direct[node_id(row["source"])][consumer] = row["direct"]
            self._last_reads[consumer] = LastRead(row["workspace_id"], row["run_by"])
            if row["is_view"]:
                views.add(consumer)
        found = {node: _nearest(node, direct, views) for node in nodes if node in direct}
        self._read = self._read - set(nodes) | found.keys()
        return found

    def blind_spot(self, table: str) -> str | None:
        """Return a warning if `consumers` found no reader of the table, since Unity Catalog misses
        some.
        """
        if table in self._read:
            return None
        return (
            f"Unity Catalog has no record of a read of {table} in the last {self._window.days} "
            "days. It records late and not everything, so the readers are unknown. Name any "
            "that you know under `lineage.edges`."
        )

    def column_edges(self, nodes: Collection[str]) -> Sequence[ColumnEdge]:
        if not (tables := _tables(nodes)):
            return []
        statement = sql.column_edges(self._window, tables, MAX_COLUMN_EDGES + 1)
        rows = self._rows("column lineage", statement)
        if len(rows) > MAX_COLUMN_EDGES:
            raise ReadError(f"Column lineage has over {MAX_COLUMN_EDGES:,} edges. Lower its depth.")
        return [
            ColumnEdge(node_id(r["source"]), r["source_column"], node_id(r["consumer"]), r["fed"])
            for r in rows
        ]

    def describe(self, nodes: Collection[str]) -> Mapping[str, Entity]:
        workspace = self._backend.workspace
        last_reads = {node: self._last_reads[node] for node in nodes if node in self._last_reads}
        entities = describe_objects(workspace, last_reads, self._notebook_paths(last_reads))
        tables = _tables(nodes)
        facts = defaultdict(list)
        for row in self._rows("owners and tags", sql.facts(tables)) if tables else ():
            facts[TableName.of(row["catalog"], row["schema"], row["name"])].append(row)
        for table in facts.keys() & tables:
            url = sql.link(workspace.host, table) if workspace else None
            entities[table] = _entity(facts[table], url)
        return entities

    def _notebook_paths(self, last_reads: Mapping[str, LastRead]) -> dict[str, str]:
        """Find the notebooks' paths by listing workspace folders, and then from the audit log if
        permitted.
        """
        workspace = self._backend.workspace
        notebooks = {n: seen for n, seen in last_reads.items() if split_node(n)[0] == "notebook"}
        paths = find_notebooks(workspace, notebooks) if workspace else {}
        if ids := [split_node(node)[1] for node in notebooks if node not in paths]:
            with suppress(ReadError):
                rows = self._backend.runner.rows(sql.notebook_paths(self._window, ids))
                paths |= {f"notebook:{row['id']}": row["path"] for row in rows}
        return paths

    def _rows(self, subject: str, statement: str) -> list[dict[str, Any]]:
        try:
            return self._backend.runner.rows(statement)
        except ReadError as error:
            raise ReadError(f"Could not read {subject} from Unity Catalog: {error}") from None


def _tables(nodes: Collection[str]) -> list[TableName]:
    names = (TableName(name) for kind, name in map(split_node, nodes) if kind == "table")
    return sorted(name for name in names if len(name.parts) == 3)


def _paths(nodes: Collection[str]) -> list[str]:
    return sorted(name for kind, name in map(split_node, nodes) if kind == "path")


def _nearest(node: str, direct: Mapping[str, Mapping[str, bool]], views: set[str]) -> list[str]:
    """Return a node's readers, without those that will be found through one of its views.

    Unity Catalog logs a view's reader as an indirect reader of the underlying table too. Such a
    reader is dropped here only if the next hop, from the view, will find it.
    """
    readers = direct[node]
    further = {reader for view in views & readers.keys() for reader in direct.get(view, ())}
    return sorted(r for r, is_direct in readers.items() if is_direct or r not in further)


def _entity(facts: list[dict[str, Any]], url: str | None) -> Entity:
    listed = next((fact for fact in facts if fact["tag"] is None), {})
    tags: dict[str | None, dict[str, str]] = defaultdict(dict)
    for fact in facts:
        if fact["tag"] not in (None, *_OUR_TAGS):
            tags[fact["column"]][fact["tag"]] = fact["value"] or ""
    return Entity(
        kind="view" if (listed.get("type") or "").endswith("VIEW") else None,
        owner=listed.get("owner"),
        tags=tags.get(None, {}),
        column_tags={column: found for column, found in tags.items() if column},
        url=url,
    )
