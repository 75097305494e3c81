"""A table's freshness in Dagster: the result of its check, and its asset's freshness policy."""

from datetime import timedelta
from typing import Any, TypeVar, cast

import dagster as dg

from sentry_dagster.model.freshness import Freshness
from sentry_dagster.orchestration import internals
from sentry_dagster.orchestration.coverage import Coverage
from sentry_dagster.reports.document import Paragraph
from sentry_dagster.reports.freshness import freshness_blocks
from sentry_dagster.reports.markdown import to_markdown

FRESHNESS = "freshness"
HELD_AS_LATE = "held as late"
"""The metadata by which a `policy` check that passed says that the table is held all the same."""
_SHORTEST_WINDOW = timedelta(minutes=1)
"""Dagster refuses a freshness policy with a shorter one."""

Asset = TypeVar("Asset")


def freshness_result(
    freshness: Freshness | None, key: dg.AssetKey, bypassed: bool = False
) -> dg.AssetCheckResult:
    """Build the check's result. A `freshness` of None is that of an absent or unreadable table."""
    said = freshness.description if freshness else "Not judged, as the table could not be read."
    times = {"last write": freshness.last_write, "due": freshness.due} if freshness else {}
    facts: dict[str, Any] = {n: dg.MetadataValue.timestamp(at) for n, at in times.items() if at}
    halts = freshness and freshness.held and not bypassed
    return dg.AssetCheckResult(
        asset_key=key,
        check_name=FRESHNESS,
        passed=bool(freshness and not freshness.failed),
        severity=dg.AssetCheckSeverity.ERROR if halts else dg.AssetCheckSeverity.WARN,
        description=to_markdown(freshness_blocks(freshness) or [Paragraph(said)], fold=False),
        metadata=facts,
    )


def with_freshness_policy(asset: Asset, coverage: Coverage) -> Asset:
    """Give an asset or a spec its table's `fresh_within` as a freshness policy, unless it has one.

    Anything that needs no change is returned as it is.
    """

    def with_policy(spec: dg.AssetSpec) -> dg.AssetSpec:
        table = coverage.names.get(spec.key)
        declared = coverage.config.table(table).fresh_within if table in coverage.keys else None
        if spec.freshness_policy or not declared:
            return spec
        policy = dg.FreshnessPolicy.time_window(max(declared.age, _SHORTEST_WINDOW))
        with internals.quietly():
            return spec.replace_attributes(freshness_policy=policy)

    changed: Any = asset
    if isinstance(asset, dg.AssetSpec):
        changed = with_policy(asset)
    elif isinstance(asset, dg.AssetsDefinition) and any(
        with_policy(spec) is not spec for spec in asset.specs
    ):
        changed = asset.map_asset_specs(with_policy)
    return cast(Asset, changed)
