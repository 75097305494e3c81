"""A stored copy of the protected tables' lineage, and what has changed since the last one."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from sentry_dagster.errors import ReadError
from sentry_dagster.lineage.base import LineageProvider
from sentry_dagster.lineage.graph import GraphLineage
from sentry_dagster.lineage.walk import Walk, merge
from sentry_dagster.model.lineage import Downstream, Entity, Graph
from sentry_dagster.model.names import TableName
from sentry_dagster.project import Project

SOURCE = "copy:consumers"
_NODES_A_QUESTION = 200


@dataclass(frozen=True)
class LineageChange:
    """How one table's consumers have changed.

    `first` means that no earlier copy of its lineage was stored.
    """

    table: TableName
    consumers: tuple[Downstream, ...]
    added: tuple[Downstream, ...] = ()
    gone: tuple[Downstream, ...] = ()
    first: bool = False


def stored_copy(project: Project) -> Graph:
    """Return the copy of the lineage that is in the ledger, without asking any catalog.

    Every node whose consumers were requested is a key of `edges`, even if it has none.
    """
    return project.ledger.graphs.get(SOURCE) or Graph()


def read_lineage(project: Project, tables: Collection[TableName]) -> Graph:
    """Read everything downstream of the tables from every lineage source, one hop at a time.

    A source that cannot be read raises, so that its consumers are never reported as removed.
    """
    settings, providers = project.config.settings.lineage, project.lineage()
    edges: dict[str, tuple[str, ...]] = {}
    frontier = sorted(map(str, tables))
    for _ in range(settings.depth):
        answers = [_consumers(provider, frontier, settings.max_nodes) for provider in providers]
        for node in frontier:
            edges[node] = tuple(sorted({to for found in answers for to in found.get(node, ())}))
        frontier = sorted({to for node in frontier for to in edges[node]} - edges.keys())
    entities = dict.fromkeys([*edges, *frontier], Entity())
    for provider in providers:
        for nodes in _batches(list(entities)):
            found = provider.describe(nodes)
            for node in found.keys() & nodes:
                entities[node] = replace(merge(entities[node], found[node]), column_tags={})
    return Graph(edges, {node: entity for node, entity in entities.items() if entity != Entity()})


def lineage_changes(
    project: Project, tables: Collection[TableName], fresh: Graph
) -> list[LineageChange]:
    """How `fresh` differs from the stored copy, for each table where it does."""
    old, changes = stored_copy(project), []
    for table in sorted(tables):
        now, before = _downstream(project, fresh, table), _downstream(project, old, table)
        added = tuple(now[node] for node in now if node not in before)
        gone = tuple(before[node] for node in before if node not in now)
        if table not in old.edges:
            changes.append(LineageChange(table, tuple(now.values()), first=True))
        elif added or gone:
            changes.append(LineageChange(table, tuple(now.values()), added, gone))
    return changes


def store_copy(project: Project, fresh: Graph) -> None:
    """Merge `fresh` into the stored copy, keeping what other code locations stored about their
    tables.
    """
    with project.ledger.database.write(lock=SOURCE):
        old = stored_copy(project)
        edges = {**old.edges, **fresh.edges}
        others = {*edges, *_readers(edges)} - {*fresh.edges, *_readers(fresh.edges)}
        kept = {node: entity for node, entity in old.entities.items() if node in others}
        project.ledger.graphs.put(SOURCE, Graph(edges, {**kept, **fresh.entities}))


def _consumers(
    provider: LineageProvider, nodes: Sequence[str], most: int
) -> dict[str, Sequence[str]]:
    """Return each node's direct consumers.

    A catalog truncates an answer that has more than `most` consumers. When that happens, the nodes
    are split into two halves and each half is requested again.
    """
    found: dict[str, Sequence[str]] = {}
    pending = _batches(nodes)
    while pending:
        batch = pending.pop()
        answer = provider.consumers(batch)
        if len(_readers(answer)) <= most:
            found.update(answer)
        elif len(batch) > 1:
            pending += [batch[::2], batch[1::2]]
        else:
            raise ReadError(f"{batch[0]} has over {most:,} consumers. Raise lineage.max_nodes.")
    return found


def _downstream(project: Project, graph: Graph, table: TableName) -> dict[str, Downstream]:
    depth, everything = project.config.settings.lineage.depth, 2**31
    radius = Walk([GraphLineage(graph)], table, depth, everything).radius
    return {consumer.id: consumer for consumer in radius.downstream}


def _readers(edges: Mapping[str, Sequence[str]]) -> set[str]:
    return {reader for readers in edges.values() for reader in readers}


def _batches(nodes: Sequence[str]) -> list[Sequence[str]]:
    return [nodes[at : at + _NODES_A_QUESTION] for at in range(0, len(nodes), _NODES_A_QUESTION)]
