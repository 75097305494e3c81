"""Lineage, owners and tags from DataHub: datasets, jobs, dashboards, ML features and models."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import product
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from sentry_dagster.config.load import Config
from sentry_dagster.errors import ConfigError, ReadError
from sentry_dagster.lineage.datahub_client import DataHub
from sentry_dagster.model.datahub import MACHINE_LEARNING, TAGS, TYPES, WITH_PROPERTIES, on
from sentry_dagster.model.lineage import ColumnEdge, Entity, split_node

if TYPE_CHECKING:
    from sentry_dagster.backends.base import Backend

PAGE = 500
_KINDS = {
    **dict.fromkeys(("CHART", "DASHBOARD"), "dashboard"),
    **dict.fromkeys(("DATA_JOB", "DATA_PROCESS_INSTANCE"), "job"),
    **dict.fromkeys(("MLFEATURE", "MLFEATURE_TABLE", "MLPRIMARY_KEY"), "feature"),
    **dict.fromkeys(("MLMODEL", "MLMODEL_GROUP"), "model"),
    "DATA_FLOW": "pipeline",
    "NOTEBOOK": "notebook",
}
_TAGGED = "tags { tags { tag { urn properties { name } } } }"
_OWNERS = "... on CorpUser { urn } ... on CorpGroup { urn properties { displayName } }"
_DESCRIPTION = " ".join(
    [
        on(TYPES, f"{_TAGGED} ownership {{ owners {{ owner {{ {_OWNERS} }} }} }}"),
        on(WITH_PROPERTIES, "properties { name }"),
        on(MACHINE_LEARNING, "name"),
        on(["Dataset"], f"schemaMetadata(version: 0) {{ fields {{ fieldPath {_TAGGED} }} }}"),
        on(
            ["Dataset"],
            f"editableSchemaMetadata {{ editableSchemaFieldInfo {{ fieldPath {_TAGGED} }} }}",
        ),
    ]
)
_COLUMNS = on(
    ["Dataset"], "fineGrainedLineages { upstreams { urn path } downstreams { urn path } }"
)


def from_config(config: Config, backend: "Backend") -> "DataHubLineage":
    return DataHubLineage(connect(config), config)


def connect(config: Config) -> DataHub:
    if settings := config.settings.lineage.datahub:
        return DataHub(settings)
    raise ConfigError(f"DataHub needs `lineage: {{datahub: {{server: URL}}}}` in {config.path}.")


class DataHubLineage:
    """A `LineageProvider` over DataHub, which queries all the nodes of a hop together."""

    def __init__(self, hub: DataHub, config: Config) -> None:
        self._hub = hub
        self._config = config

    def consumers(self, nodes: Collection[str]) -> Mapping[str, Sequence[str]]:
        """Return the direct readers of each node.

        A protected table that is missing from DataHub raises `ReadError`, because its readers are
        unknown.
        """
        urns, readers = self._urns(nodes), self._readers(nodes)
        for urn, node in urns.items():
            if node not in readers and self._config.protects(node):
                raise ReadError(
                    f"DataHub has no {urn}. Ingest it, or check `platform`, "
                    "`platform_instance` and `env` under `lineage.datahub`."
                )
        return {node: [self._hub.node(urn) for urn in found] for node, found in readers.items()}

    def column_edges(self, nodes: Collection[str]) -> Sequence[ColumnEdge]:
        """Return the column edges out of these nodes.

        DataHub stores column lineage on the downstream dataset, so the readers are queried. An ML
        feature has no columns, and gets one edge to each model that uses it.
        """
        readers, urns = self._readers(nodes), self._urns(nodes)
        edges = [
            ColumnEdge(node, "", self._hub.node(urn))
            for node, found in readers.items()
            for urn in found
            if split_node(node)[0] == "feature" and urn.startswith("urn:li:mlModel:")
        ]
        datasets = {u for found in readers.values() for u in found if ":dataset:" in u[:15]}
        for entity in self._hub.entities(datasets, _COLUMNS):
            for lineage in entity.get("fineGrainedLineages") or ():
                pairs = product(lineage["upstreams"] or (), lineage["downstreams"] or ())
                edges += [
                    ColumnEdge(urns[up["urn"]], read, self._hub.node(down["urn"]), written)
                    for up, down in pairs
                    if up["urn"] in urns
                    for read, written in product(_columns(up["path"]), _columns(down["path"]))
                ]
        return edges

    def describe(self, nodes: Collection[str]) -> Mapping[str, Entity]:
        urns = self._urns(nodes)
        found = (e for e in self._hub.entities(urns, _DESCRIPTION) if e["urn"] in urns)
        return {urns[entity["urn"]]: _entity(urns[entity["urn"]], entity) for entity in found}

    def _urns(self, nodes: Collection[str]) -> dict[str, str]:
        return {urn: node for node in nodes if (urn := self._hub.urn(node))}

    def _readers(self, nodes: Collection[str]) -> dict[str, list[str]]:
        """Return the URNs that read each node. Paging stops once there are more than
        `lineage.max_nodes`.
        """
        urns = self._urns(nodes)
        readers: dict[str, list[str]] = defaultdict(list)
        unfinished, start = list(urns), 0
        while unfinished and start <= self._config.settings.lineage.max_nodes + 1:
            fields = on(
                ["EntityWithRelationships"],
                f"lineage(input: {{direction: DOWNSTREAM, start: {start}, count: {PAGE}}}) "
                "{ total relationships { entity { urn } } }",
            )
            page = [e for e in self._hub.entities(unfinished, fields) if e["urn"] in urns]
            start += PAGE
            for entity in page:
                related = (r["entity"] for r in _dig(entity, "lineage", "relationships") or ())
                readers[urns[entity["urn"]]] += [reader["urn"] for reader in related if reader]
            unfinished = [e["urn"] for e in page if (_dig(e, "lineage", "total") or 0) > start]
        return dict(readers)


def _entity(node: str, found: dict[str, Any]) -> Entity:
    column_tags: dict[str, dict[str, str]] = defaultdict(dict)
    ingested = _dig(found, "schemaMetadata", "fields") or ()
    edited = _dig(found, "editableSchemaMetadata", "editableSchemaFieldInfo") or ()
    for field in (*ingested, *edited):
        for column in _columns(field["fieldPath"]) if _tags(field) else ():
            column_tags[column].update(_tags(field))
    name = _dig(found, "properties", "name") or found.get("name")
    owners = (_name(owner["owner"]) for owner in _dig(found, "ownership", "owners") or ())
    ours = split_node(node)[0] == "table"
    return Entity(
        name=None if ours else name,
        kind=None if ours else _KINDS.get(found["type"], "table"),
        owner=next(owners, None),
        tags=_tags(found),
        column_tags=dict(column_tags),
    )


def _tags(tagged: dict[str, Any]) -> dict[str, str]:
    """Return an entity's or field's tags, splitting `name:value` as DataHub's ingestion writes it.

    The tags that write-back adds are left out, so that our own warning cannot fire a policy rule.
    """
    names = (_name(item["tag"]) for item in _dig(tagged, "tags", "tags") or ())
    return dict(name.partition(":")[::2] for name in names if name not in TAGS.values())


def _name(named: dict[str, Any]) -> str:
    shown = _dig(named, "properties", "name") or _dig(named, "properties", "displayName")
    return str(shown or unquote(named["urn"].split(":", 3)[-1]))


def _columns(path: str) -> Iterator[str]:
    """Yield a field path's top-level column, then its dotted name without the `[type=...]`
    parts.
    """
    name = unquote(re.sub(r"\[(?:version|type|key)=[^\]]*\]\.?", "", path)).rstrip(".")
    return iter(dict.fromkeys([name.partition(".")[0], name]))


def _dig(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if value else None
    return value
