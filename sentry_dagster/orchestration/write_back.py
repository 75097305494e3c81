"""Write-back to Dagster: an observation warns each affected asset, and a later one clears it."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

import dagster as dg

from sentry_dagster.features.write_back.model import Notice
from sentry_dagster.features.write_back.workflow import DAGSTER, deliver_to
from sentry_dagster.model.lineage import split_node
from sentry_dagster.orchestration.translator import DATA_VERSION
from sentry_dagster.project import Project

IMPACT, WARNING = "sentry impact", "sentry warning"


def report_warnings(project: Project, instance: dg.DagsterInstance) -> None:
    """Record the warnings queued for Dagster as observations, whichever process queued them."""
    if DAGSTER in project.config.settings.write_back.to:
        deliver_to(project, _Observations(project, instance), DAGSTER)


class _Observations:
    def __init__(self, project: Project, instance: dg.DagsterInstance) -> None:
        self._project = project
        self._instance = instance

    def show(self, entity: str, notices: Sequence[Notice]) -> bool:
        metadata = {
            IMPACT: str(notices[0].impact) if notices else "none",
            WARNING: " ".join(notice.text for notice in notices) or "All clear.",
        }
        for key in self._keys[entity]:
            observation = dg.AssetObservation(
                key,
                metadata={name: dg.MetadataValue.text(text) for name, text in metadata.items()},
                tags=self._last_version(key),
            )
            self._instance.report_runless_asset_event(observation)
        return bool(self._keys[entity])

    def _last_version(self, key: dg.AssetKey) -> dict[str, str]:
        """Return the data version tag of the asset's last observation, to repeat on the next.

        Dagster takes an observed asset's data version from its latest observation, so a warning
        without the tag would look like a change to the data.
        """
        records = self._instance.fetch_observations(key, limit=1).records
        last = records[0].asset_observation if records else None
        return {
            name: text for name, text in (last.tags if last else {}).items() if name == DATA_VERSION
        }

    @cached_property
    def _keys(self) -> dict[str, set[dg.AssetKey]]:
        """The asset keys of every code location, by table name, or by node if there is no table."""
        keys = defaultdict(set)
        for graph in self._project.ledger.graphs.all().values():
            for node, entity in graph.entities.items():
                kind, name = split_node(node)
                if kind == "asset":
                    keys[entity.name or node].add(dg.AssetKey.from_user_string(name))
        return keys
