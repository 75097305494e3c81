"""Lineage from an in-memory graph: the one in sentry.yml, or Dagster's asset graph."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from sentry_dagster.config.lineage import LineageSettings
from sentry_dagster.model.lineage import ColumnEdge, Entity, Graph, node_id, split_node


class GraphLineage:
    """A `LineageProvider` over a `Graph`."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph

    def consumers(self, nodes: Collection[str]) -> Mapping[str, Sequence[str]]:
        return {node: self._graph.edges[node] for node in nodes if node in self._graph.edges}

    def column_edges(self, nodes: Collection[str]) -> Sequence[ColumnEdge]:
        wanted = set(nodes)
        return [edge for edge in self._graph.column_edges if edge.source in wanted]

    def describe(self, nodes: Collection[str]) -> Mapping[str, Entity]:
        return {node: self._graph.entities[node] for node in nodes if node in self._graph.entities}


def static_graph(settings: LineageSettings) -> Graph:
    """The graph written in sentry.yml. A column edge is an edge between its nodes too."""
    edges = {source: dict.fromkeys(targets) for source, targets in settings.edges.items()}
    column_edges = []
    for source_text, targets in settings.column_edges.items():
        source, source_column = _column(source_text)
        for target, target_column in map(_column, targets):
            column_edges.append(ColumnEdge(source, source_column or "", target, target_column))
            edges.setdefault(source, {})[target] = None
    entities = {
        node: Entity(
            owner=settings.owners.get(node),
            tags=settings.tags.get(node, {}),
            column_tags=settings.column_tags.get(node, {}),
        )
        for node in (*settings.owners, *settings.tags, *settings.column_tags)
    }
    return Graph({node: tuple(to) for node, to in edges.items()}, entities, tuple(column_edges))


def _column(text: str) -> tuple[str, str | None]:
    if split_node(text)[0] != "table":
        return node_id(text), None
    table, _, column = text.rpartition(".")
    return node_id(table), column


def ancestors(
    graphs: Iterable[Graph], nodes: Iterable[str], wanted: Callable[[str], bool]
) -> dict[str, set[str]]:
    """Return, for each node, its ancestors for which `wanted` is true. A node is never its own
    ancestor.
    """
    parents: dict[str, set[str]] = defaultdict(set)
    children: dict[str, set[str]] = defaultdict(set)
    for graph in {id(graph): graph for graph in graphs}.values():
        for source, targets in graph.edges.items():
            children[source].update(targets)
            for target in targets:
                parents[target].add(source)
    found: dict[str, set[str]] = {node: set() for node in nodes}
    above = _reach(parents, set(found))
    relevant = above | found.keys()
    within = {node: children[node] & relevant for node in above}
    for ancestor in filter(wanted, above):
        for node in (_reach(within, {ancestor}) & found.keys()) - {ancestor}:
            found[node].add(ancestor)
    return found


def _reach(edges: Mapping[str, set[str]], frontier: set[str]) -> set[str]:
    found: set[str] = set()
    while frontier := {other for node in frontier for other in edges.get(node, ())} - found:
        found |= frontier
    return found
