"""Consumers outside Dagster, drawn in the asset graph from the stored copy of the lineage."""

import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from contextlib import closing
from typing import Any

import dagster as dg

from sentry_dagster.assessment.lineage_copy import stored_copy
from sentry_dagster.errors import LedgerError
from sentry_dagster.model.codec import fingerprint
from sentry_dagster.model.lineage import Entity, Graph, split_node
from sentry_dagster.orchestration.coverage import OUTSIDE, ConfigSource, Coverage
from sentry_dagster.orchestration.locations import MERGED, asset_node
from sentry_dagster.orchestration.translator import SentryTranslator
from sentry_dagster.orchestration.unguarded import GateWarning
from sentry_dagster.reports.document import Link, plain
from sentry_dagster.wiring import open_project

_DESCRIPTION = "Outside Dagster, which can warn about it but cannot stop it."


def build_outside_assets(
    config: ConfigSource = None,
    *,
    assets: Iterable[Any] = (),
    tables: Iterable[str] | None = None,
    translator: SentryTranslator | None = None,
) -> list[dg.AssetsDefinition]:
    """The tables, jobs and dashboards that read the protected tables, as external assets.

    They come from the copy that `sentry_lineage` keeps in the ledger, with no warehouse call.
    """
    return outside_assets(Coverage.of(config, assets, translator, tables))


def outside_assets(coverage: Coverage) -> list[dg.AssetsDefinition]:
    with closing(open_project(coverage.config)) as project:
        try:
            copy, dagster = stored_copy(project), project.ledger.graphs.get(MERGED) or Graph()
        except LedgerError as error:
            message = f"Consumers outside Dagster are not shown. {error}"
            warnings.warn(message, GateWarning, stacklevel=2)
            return []
    inside = {asset_node(key): key for key in coverage.mentioned}
    inside |= {str(table): key for key, table in coverage.names.items()}
    parents = _parents(copy, coverage, inside, elsewhere=dagster.entities.keys() - inside.keys())
    keys = _keys(parents, copy.entities)
    specs = [
        _spec(node, keys[node], [keys.get(p) or inside[p] for p in above], copy.entities)
        for node, above in parents.items()
    ]
    return [dg.AssetsDefinition(specs=specs)] if specs else []


def _parents(
    copy: Graph, coverage: Coverage, inside: Mapping[str, dg.AssetKey], elsewhere: set[str]
) -> dict[str, list[str]]:
    """Map each consumer outside Dagster to the nodes that it reads.

    The walk is breadth first from the protected tables. An edge back to a node that was reached
    earlier is left out, because Dagster refuses an asset graph with a cycle.
    """
    order = sorted(map(str, coverage.keys))
    places = {node: (0, place) for place, node in enumerate(order)}
    parents = defaultdict(list)
    for node in order:
        hops = places[node][0] + 1
        if hops > coverage.config.settings.lineage.depth:
            break
        for reader in copy.edges.get(node, ()):
            if reader not in inside and (reader in elsewhere or _left_out(reader, copy)):
                continue
            if reader not in places:
                places[reader] = hops, len(order)
                order.append(reader)
            if reader not in inside and (node in inside or places[node] < places[reader]):
                parents[reader].append(node)
    return parents


def _left_out(node: str, copy: Graph) -> bool:
    """Whether to hide a node: an asset that no longer exists, or a notebook or query with no
    reader.
    """
    kind = split_node(node)[0]
    return kind == "asset" or (kind in ("notebook", "query") and not copy.edges.get(node))


def _keys(nodes: Iterable[str], entities: Mapping[str, Entity]) -> dict[str, dg.AssetKey]:
    """Give each node a key like `outside/dashboard/Revenue`, adding a digest where two collide."""
    paths = {}
    for node in nodes:
        kind, name = split_node(node)
        title = entities.get(node, Entity()).name or name
        words = [kind, *(name.split(".") if kind == "table" else [title])]
        paths[node] = tuple(re.sub(r"[^\w-]+", "_", w, flags=re.ASCII)[:80] or "_" for w in words)
    uses = Counter(paths.values())
    return {
        node: dg.AssetKey(
            ["outside", *path[:-1], path[-1] + (uses[path] > 1) * f"_{fingerprint(node)[:6]}"]
        )
        for node, path in paths.items()
    }


def _spec(
    node: str, key: dg.AssetKey, deps: list[dg.AssetKey], entities: Mapping[str, Entity]
) -> dg.AssetSpec:
    entity = entities.get(node, Entity())
    tags = ", ".join(f"{name}={value}" if value else name for name, value in entity.tags.items())
    facts = {OUTSIDE: node, "name": entity.name, "owner": entity.owner, "tags": tags}
    metadata: dict[str, Any] = {name: plain(text) for name, text in facts.items() if text}
    if address := Link("", entity.url).address:
        metadata["link"] = dg.MetadataValue.url(address)
    return dg.AssetSpec(
        key,
        deps=deps,
        description=_DESCRIPTION,
        group_name="outside_dagster",
        kinds={key.path[1][:40]},
        metadata=metadata,
    )
