"""Each code location's asset graph in the ledger, and the lineage that they make together.

Only the location that defines an asset knows its table, and the others know just its key. So each
records its graph by key, and the tables are put in when all are merged.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from urllib.parse import quote

import dagster as dg

from sentry_dagster.config.load import Config
from sentry_dagster.model.lineage import Entity, Graph
from sentry_dagster.model.names import TableName
from sentry_dagster.orchestration import internals
from sentry_dagster.orchestration.coverage import Coverage, specs_of
from sentry_dagster.orchestration.translator import TABLE_NAME
from sentry_dagster.project import DAGSTER_GRAPHS, Project

MERGED = f"{DAGSTER_GRAPHS}all"
_NAMED = "dagster-keys:"
_UNNAMED = "dagster-keys-unnamed:"
_OWN, _CHECKED, _EXTERNAL = "asset", "checked", "external"
_RANKS: dict[str | None, int] = {_OWN: 0, _CHECKED: 1}


def asset_node(key: dg.AssetKey) -> str:
    return f"asset:{key.to_user_string()}"


@dataclass
class _Loaded:
    """What was worked out when this process last loaded a location, for its steps to use again."""

    config: Config | None = None
    outline: object = None
    keys: Mapping[TableName, dg.AssetKey] | None = None
    own: Graph | None = None
    merged: "tuple[dict[str, str], Locations, Graph] | None" = None
    """The fingerprints of the ledger's graphs, and what `record` made of those and `own`."""


_loaded = [_Loaded()]


def own_graph(coverage: Coverage, *, loading: bool = False) -> Graph:
    """Return a location's graph. A run reuses that of the load, unless its assets differ."""
    outline, [last] = _outline(coverage), _loaded
    if loading:
        graph = _key_graph(coverage)
        _loaded[:] = [_Loaded(coverage.config, outline, coverage.keys, graph)]
        return graph
    same = last.config is coverage.config and last.outline == outline
    if same and last.own and coverage.checked.items() <= (last.keys or {}).items():
        return last.own
    return _key_graph(coverage)


def _outline(coverage: Coverage) -> object:
    """What decides the tables upstream of each asset. It is much cheaper than the graph."""
    found = {}
    for asset in coverage.assets:
        made = isinstance(asset, dg.AssetsDefinition) and asset.is_materializable
        for spec in specs_of(asset):
            deps, name = [dep.asset_key.path for dep in spec.deps], spec.metadata.get(TABLE_NAME)
            if made or deps or name:
                found[spec.key] = made, deps, name
    return found


def _key_graph(coverage: Coverage) -> Graph:
    """Build a location's asset graph by asset key. An entity's `name` is its table, if any."""
    definitions = [a for a in coverage.assets if isinstance(a, dg.AssetsDefinition)]
    # Any location may define an asset for a protected table that has no dependencies, so such an
    # asset does not count as this location's own.
    roots = {key for key in coverage.keys.values() if key in coverage.defined}
    roots = {key for key in roots if not coverage.defined[key].deps}
    own = {key for asset in definitions if asset.is_materializable for key in asset.keys} - roots
    specs = list(coverage.defined.values())
    if len(coverage.mentioned) > len(specs):
        inside = {key for asset in definitions for key in asset.keys}
        spec_only = dg.AssetsDefinition(specs=[spec for spec in specs if spec.key not in inside])
        specs = internals.linked_specs([*definitions, spec_only])
    edges = defaultdict(set)
    for spec in specs:
        for dep in spec.deps:
            edges[asset_node(dep.asset_key)].add(asset_node(spec.key))
    kinds = dict.fromkeys(coverage.keys.values(), _CHECKED) | dict.fromkeys(own, _OWN)
    entities = {
        asset_node(key): _entity(spec, coverage, kinds.get(key, _EXTERNAL))
        for key, spec in coverage.mentioned.items()
    }
    return Graph({node: tuple(sorted(readers)) for node, readers in edges.items()}, entities)


def _entity(spec: dg.AssetSpec, coverage: Coverage, kind: str) -> Entity:
    site = coverage.config.settings.dagster_url
    table = coverage.names.get(spec.key)
    return Entity(
        name=str(table) if table else None,
        kind=kind,
        owner=next((owner.removeprefix("team:") for owner in spec.owners), None),
        tags={name: value for name, value in spec.tags.items() if not name.startswith("dagster")},
        url=f"{site.rstrip('/')}/assets/{quote(spec.key.to_user_string())}" if site else None,
    )


class Locations:
    """The graphs of all code locations, merged from the point of view of one of them.

    Locations can disagree about an asset's table, because one that only reads the asset guesses
    from its key. The name of a protected table wins. After that, the location that writes the asset
    is believed first, and then the one that checks it.
    """

    def __init__(
        self, protects: Callable[[str], bool], own: Graph, others: Iterable[Graph] = ()
    ) -> None:
        self.own = own
        self._graphs = [own, *others]
        self._entities: dict[str, Entity] = {}
        described = (item for graph in self._graphs for item in graph.entities.items())
        for node, entity in sorted(described, key=lambda item: _RANKS.get(item[1].kind, 2)):
            first = self._entities.setdefault(node, entity)
            name, known = entity.name, first.name
            if name and (not known or (name != known and protects(name) and not protects(known))):
                self._entities[node] = replace(first, name=name)

    def node(self, key: dg.AssetKey) -> str:
        """Return an asset's node in the lineage: its table's name, or else `asset:<key>`."""
        return self._node(asset_node(key))

    def key(self, table: str) -> dg.AssetKey | None:
        """Return the asset of a table, preferring the one that writes it."""
        nodes = (node for node, entity in self._entities.items() if entity.name == table)
        node = next(nodes, None)
        return dg.AssetKey.from_user_string(node.removeprefix("asset:")) if node else None

    def is_shared(self, key: dg.AssetKey) -> bool:
        """Whether another asset represents the same table as this one."""
        return self._assets_by_node[self.node(key)] > 1

    @cached_property
    def _assets_by_node(self) -> Counter[str]:
        return Counter(map(self._node, self._entities))

    def merged(self) -> Graph:
        edges: dict[str, set[str]] = defaultdict(set)
        for graph in self._graphs:
            for source, readers in graph.edges.items():
                edges[self._node(source)].update(map(self._node, readers))
        entities: dict[str, Entity] = {}
        for node, entity in self._entities.items():
            entities.setdefault(self._node(node), replace(entity, name=None, kind=None))
        return Graph({n: tuple(sorted(to - {n})) for n, to in edges.items() if to - {n}}, entities)

    def external(self) -> set[str]:
        """The nodes whose ancestors only another location can know."""
        return {self._node(node) for node in self.own.entities.keys() - _owned(self.own)}

    def _node(self, node: str) -> str:
        entity = self._entities.get(node)
        return entity.name if entity and entity.name else node


def record(project: Project, own: Graph, *, loading: bool) -> Locations:
    """Store a location's graph if it has changed, and give the project the merged lineage.

    `loading` is false in a run or a tick. A run may contain only some of the location's assets, so
    it never replaces a stored graph that already includes everything it has.
    """
    graphs, [last] = project.ledger.graphs, _loaded
    as_loaded, before = own is last.own and project.config is last.config, graphs.fingerprints()
    if as_loaded and last.merged and last.merged[0] == before:
        _, locations, project.graph = last.merged
        return locations
    locations = _store(project, own, loading)
    project.graph = locations.merged()
    graphs.put(MERGED, project.graph)
    if as_loaded and graphs.fingerprints() == before:  # Nobody has stored anything meanwhile.
        last.merged = before, locations, project.graph
    return locations


def _store(project: Project, own: Graph, loading: bool) -> Locations:
    graphs = project.ledger.graphs
    stored = {**graphs.all(_NAMED), **graphs.all(_UNNAMED)}
    name = internals.location_name()
    if loading:  # A run's worker loads a location without its name.
        known = (graph for graph in stored.values() if not name and graph == own)
    else:
        known = (graph for graph in stored.values() if _covers(graph, own, project))
    if recorded := next(known, None):
        own = recorded
    elif own.entities:
        source = _NAMED + name if name else _UNNAMED + min(_owned(own) or own.entities)
        graphs.put(source, own)
        stored.pop(source, None)
        for older in [s for s, graph in stored.items() if _replaces(own, name, s, graph)]:
            graphs.remove(older)
            del stored[older]
    others = [graph for graph in stored.values() if graph is not own]
    return Locations(project.config.protects, own, others)


def _owned(graph: Graph) -> set[str]:
    return {node for node, entity in graph.entities.items() if entity.kind == _OWN}


def _covers(stored: Graph, own: Graph, project: Project) -> bool:
    """Whether a stored graph has all the assets, edges and protected tables of this one."""
    return (
        _owned(own) <= _owned(stored)
        and all(set(to) <= set(stored.edges.get(node, ())) for node, to in own.edges.items())
        and all(
            stored.entities.get(node, Entity()).name == entity.name
            for node, entity in own.entities.items()
            if entity.name and project.config.protects(entity.name)
        )
    )


def _replaces(own: Graph, name: str | None, source: str, stored: Graph) -> bool:
    """Whether a stored graph is an older graph of this same location, under another name.

    Graphs are matched by the assets that they write. Definitions loaded by a script or a test have
    no location name, and never replace what a deployed location stored.
    """
    ours, theirs = _owned(own), _owned(stored)
    if source.startswith(_UNNAMED):
        return 2 * len(theirs & ours) >= len(theirs) > 0
    return bool(name and theirs) and theirs <= ours
