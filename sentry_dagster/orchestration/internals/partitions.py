"""A location's asset graph, and Dagster's mapping of partitions along its edges."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import dagster as dg
from dagster._core.storage.tags import (
    ASSET_PARTITION_RANGE_END_TAG,
    ASSET_PARTITION_RANGE_START_TAG,
    PARTITION_NAME_TAG,
)

from sentry_dagster.orchestration.internals.steps import location_graph

Partitioning: TypeAlias = dg.PartitionsDefinition[Any]


@dataclass(frozen=True)
class AssetGraph:
    """The assets of one code location. The instance is where dynamic partitions are stored."""

    graph: Any
    instance: dg.DagsterInstance | None

    @classmethod
    def of(cls, source: object, instance: dg.DagsterInstance | None) -> "AssetGraph":
        """`source` is the location's repository, a run's job, or the asset graph of either."""
        return cls(location_graph(source), instance)

    def in_order(self) -> list[dg.AssetKey]:
        """Return every asset, each after its parents."""
        return list(self.graph.toposorted_asset_keys)

    def definition(self, key: dg.AssetKey) -> dg.AssetsDefinition:
        found: dg.AssetsDefinition = self.graph.get(key).assets_def
        return found

    def spec(self, key: dg.AssetKey) -> dg.AssetSpec:
        return self.definition(key).specs_by_key[key]

    def parents(self, key: dg.AssetKey) -> set[dg.AssetKey]:
        """Return the assets that this one depends on, which may include itself."""
        return set(self.graph.get(key).parent_keys)

    def input_metadata(self, key: dg.AssetKey, parent: dg.AssetKey) -> list[Mapping[str, Any]]:
        """Return the metadata of each input through which the asset's op gets the parent.

        A graph has none, because each of its ops may load the parent in another way.
        """
        asset = self.definition(key)
        if not (asset.is_materializable and isinstance(asset.node_def, dg.OpDefinition)):
            return []
        keys = asset.node_keys_by_input_name
        return [
            each.metadata for each in asset.node_def.input_defs if keys.get(each.name) == parent
        ]

    def partitions(self, key: dg.AssetKey) -> Partitioning | None:
        found: Partitioning | None = self.graph.get(key).partitions_def
        return found

    def partition_keys(self, definition: Partitioning) -> list[str]:
        with dg.partition_loading_context(dynamic_partitions_store=self.instance):
            return list(definition.get_partition_keys())

    def has_partition(self, definition: Partitioning, key: str) -> bool:
        with dg.partition_loading_context(dynamic_partitions_store=self.instance):
            return definition.has_partition_key(key)

    def run_keys(self, key: dg.AssetKey, tags: Mapping[str, str]) -> list[str] | None:
        """Return the asset's partitions that a run with these tags makes, or None if it names none.

        A run that names both a key and a range is taken to make both.
        """
        if (definition := self.partitions(key)) is None:
            return None
        keys = [tags[PARTITION_NAME_TAG]] if PARTITION_NAME_TAG in tags else []
        if ASSET_PARTITION_RANGE_START_TAG in tags:
            ends = tags[ASSET_PARTITION_RANGE_START_TAG], tags[ASSET_PARTITION_RANGE_END_TAG]
            if not all(self.has_partition(definition, end) for end in ends):
                return None
            with dg.partition_loading_context(dynamic_partitions_store=self.instance):
                keys += definition.get_partition_keys_in_range(dg.PartitionKeyRange(*ends))
        return keys or None

    def parent_keys(
        self, child: dg.AssetKey, parent: dg.AssetKey, keys: Collection[str] | None
    ) -> frozenset[str] | None:
        """Return the parent's partitions that these partitions of the child read.

        None stands for the whole asset, in the argument and in the result. It is also the result
        if either asset lacks a partition that the mapping needs.
        """
        above, below = self.partitions(parent), self.partitions(child)
        mapping = self.graph.get_partition_mapping(child, parent)
        if above is None or isinstance(mapping, dg.AllPartitionMapping):
            return None
        if below and not (keys and all(self.has_partition(below, key) for key in keys)):
            return None
        with dg.partition_loading_context(dynamic_partitions_store=self.instance):
            subset = below.subset_with_partition_keys(keys) if below and keys else None
            found = mapping.get_upstream_mapped_partitions_result_for_partitions(
                subset, downstream_partitions_def=below, upstream_partitions_def=above
            )
            if not found.required_but_nonexistent_subset.is_empty:
                return None
            return frozenset(found.partitions_subset.get_partition_keys())

    def given_up(self, id: str) -> list[tuple[dg.AssetKey, str | None]]:
        """Return the assets and partitions that a backfill has given up.

        A backfill starts no run for whatever is downstream of a run that failed.
        """
        backfill = self.instance.get_backfill(id) if self.instance else None
        if not (backfill and backfill.is_asset_backfill):
            return []
        failed = backfill.get_asset_backfill_data(self.graph).failed_and_downstream_subset
        with dg.partition_loading_context(dynamic_partitions_store=self.instance):
            return list(failed.iterate_asset_partitions())

    def maps_to_same_key(self, child: dg.AssetKey, parent: dg.AssetKey) -> bool:
        """Whether one run can make both assets, with the child reading only what that run made."""
        plain = (dg.IdentityPartitionMapping(), dg.TimeWindowPartitionMapping())
        definition = self.partitions(child)
        return definition == self.partitions(parent) and (
            definition is None or self.graph.get_partition_mapping(child, parent) in plain
        )


def partition_tags(definition: Partitioning | None, key: str | None) -> Mapping[str, str]:
    """Return the tags that make a run one of this partition."""
    return definition.get_tags_for_partition_key(key) if definition and key else {}


def filter_partitions(subset: Any, keep: Callable[[str], bool]) -> Any:
    """Return the part of an automation condition's subset whose partitions `keep` accepts."""
    keys = sorted(subset.expensively_compute_partition_keys())
    return subset.compute_intersection_with_partition_keys(set(filter(keep, keys)))
