"""Walks several sources of lineage together to find a table's blast radius."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from sentry_dagster.errors import SentryError
from sentry_dagster.lineage.base import Incomplete, LineageProvider
from sentry_dagster.lineage.grading import Change, grade
from sentry_dagster.model.lineage import BlastRadius, Downstream, Entity, split_node
from sentry_dagster.model.text import count

T = TypeVar("T")


class Walk:
    """The consumers of one table, found breadth first. Where providers differ, the first wins.

    A provider that fails is recorded in the radius, and what the others know is kept.
    """

    def __init__(
        self, providers: Sequence[LineageProvider], table: str, depth: int, max_nodes: int
    ) -> None:
        self._providers = providers
        self._table = table
        self._errors: list[str] = []
        self._edges: dict[str, set[str]] = defaultdict(set)
        self._found: dict[str, tuple[int, str]] = {}
        self._overflowed = False
        cut_short = self._explore(depth, max_nodes)
        blind_spots = (p.blind_spot(table) for p in providers if isinstance(p, Incomplete))
        cut_short = cut_short or next(filter(None, blind_spots), None)
        failures = len(self._errors)
        self._entities = self._describe([table, *self._found])
        self.radius = BlastRadius(
            table,
            self._entities[table],
            tuple(self._consumer(node) for node in self._found),
            error=" ".join(dict.fromkeys(self._errors)) or None,
            cut_short=cut_short,
            overflowed=self._overflowed,
            tags_unknown=len(self._errors) > failures,
        )

    def graded(self, change: Change) -> BlastRadius:
        """The radius with what the change does to each consumer.

        Where column lineage cannot be read, every consumer stays at risk.
        """
        if not self._found:
            return self.radius
        nodes, failures = list(self._edges), len(self._errors)
        answers = self._ask(lambda provider: provider.column_edges(nodes)) if change.columns else ()
        column_edges = [edge for answer in answers for edge in answer]
        if len(self._errors) > failures:
            note = f"Column lineage could not be read. {self._errors[-1]}"
            return replace(
                self.radius, cut_short=" ".join(filter(None, [self.radius.cut_short, note]))
            )
        grades = grade(self._table, change, self._edges, column_edges)
        downstream = []
        for consumer in self.radius.downstream:
            found = grades.get(consumer.id)
            if found is None:
                downstream.append(replace(consumer, impact="unaffected"))
                continue
            tags = {c.lower(): t for c, t in self._entities[consumer.id].column_tags.items()}
            columns = {column: tags.get(column, {}) for column in sorted(found.columns)}
            downstream.append(
                replace(consumer, impact=found.impact, path=found.path, columns=columns)
            )
        traced = {edge.target for edge in column_edges if edge.source == self._table}
        direct = (d.name for d in downstream if d.depth == 1 and d.id not in traced)
        untraced = tuple(direct) if change.columns else ()
        return replace(self.radius, downstream=tuple(downstream), untraced=untraced)

    def _explore(self, depth: int, max_nodes: int) -> str | None:
        frontier = [self._table]
        for hop in range(1, depth + 2):
            new: dict[str, tuple[int, str]] = {}
            for source, target in self._hop(frontier):
                self._edges[source].add(target)
                if target != self._table and target not in self._found:
                    new.setdefault(target, (hop, source))
            if not new:
                break
            if hop > depth:
                return f"Lineage goes on beyond {count(depth, 'hop')} (lineage.depth)."
            frontier = list(new)[: max_nodes - len(self._found)]
            self._found |= {node: new[node] for node in frontier}
            if len(frontier) < len(new):
                self._overflowed = True
                return f"Lineage stops at {count(max_nodes, 'consumer')} (lineage.max_nodes)."
        return None

    def _hop(self, nodes: Collection[str]) -> list[tuple[str, str]]:
        answers = self._ask(lambda provider: provider.consumers(nodes)) if nodes else ()
        edges = {(s, t) for answer in answers for s, targets in answer.items() for t in targets}
        return sorted(edges, key=lambda edge: edge[::-1])

    def _ask(self, question: Callable[[LineageProvider], T]) -> Iterator[T]:
        for provider in self._providers:
            try:
                yield question(provider)
            except SentryError as error:
                self._errors.append(str(error))

    def _describe(self, nodes: list[str]) -> dict[str, Entity]:
        entities = dict.fromkeys(nodes, Entity())
        for answer in self._ask(lambda provider: provider.describe(nodes)):
            for node in answer.keys() & entities.keys():
                entities[node] = merge(entities[node], answer[node])
        return entities

    def _consumer(self, node: str) -> Downstream:
        (kind, name), entity = split_node(node), self._entities[node]
        depth, via = self._found[node]
        path = [node]
        while path[0] != self._table:
            path.insert(0, self._found[path[0]][1])
        return Downstream(
            id=node,
            name=entity.name or name,
            kind=entity.kind or kind,
            depth=depth,
            owner=entity.owner,
            tags=entity.tags,
            url=entity.url,
            via=via,
            path=tuple(path),
        )


def merge(first: Entity, second: Entity) -> Entity:
    """What two sources know of one node. Where they differ, the first wins."""
    column_tags: dict[str, dict[str, str]] = {}
    for column, tags in (*second.column_tags.items(), *first.column_tags.items()):
        column_tags.setdefault(column.lower(), {}).update(tags)
    return Entity(
        name=first.name or second.name,
        kind=first.kind or second.kind,
        owner=first.owner or second.owner,
        tags={**second.tags, **first.tags},
        column_tags=column_tags,
        url=first.url or second.url,
    )
