"""Every protected table's checks, at fixed times."""

import warnings
from collections.abc import Set as AbstractSet
from typing import Any

import dagster as dg

from sentry_dagster.errors import ConfigError
from sentry_dagster.model.text import listing
from sentry_dagster.orchestration.checks import SETTLE_TAG
from sentry_dagster.orchestration.coverage import TABLE, ConfigSource, as_config
from sentry_dagster.orchestration.unguarded import GateWarning, unguarded_readers

SETTLE = {SETTLE_TAG: "true"}


class TableChecks(dg.AssetSelection):
    """The protected tables' checks, wherever they are attached, and no asset."""

    def resolve_inner(self, asset_graph: Any, allow_missing: bool) -> AbstractSet[dg.AssetKey]:
        return set()

    def resolve_checks_inner(
        self, asset_graph: Any, allow_missing: bool
    ) -> AbstractSet[dg.AssetCheckKey]:
        keys = asset_graph.asset_check_keys
        return {key for key in keys if TABLE in asset_graph.get_check_spec(key).metadata}

    def to_serializable_asset_selection(self, asset_graph: Any) -> dg.AssetSelection:
        """Warn of readers that have no guard, then name the checked assets for the UI.

        Dagster calls this when it loads the location, with every asset, including those that were
        merged in after `protect`. If it stops doing so, a run that finds a hold still warns.
        """
        if names := unguarded_readers(asset_graph):
            message = f"No hold halts {listing(names, 20)} in a later run, for want of a guard."
            remedy = "Call protect last, on all the definitions, or use @guarded."
            warnings.warn(f"{message} {remedy}", GateWarning, stacklevel=1)
        # The UI can list a selection of checks, but labels it with a Python repr.
        checked = {check.asset_key for check in self.resolve_checks_inner(asset_graph, False)}
        return dg.AssetSelection.assets(*sorted(checked))


def build_check_schedule(
    config: ConfigSource = None,
    *,
    cron: str | None = None,
    timezone: str | None = None,
    enabled: bool = True,
) -> dg.ScheduleDefinition:
    """The schedule `sentry_schedule`, and its job `sentry_checks`, which runs only checks.

    `cron` and `timezone` default to those under `sensors.schedule`.
    """
    loaded = as_config(config)
    settings = loaded.settings.sensors.schedule
    if not (cron := cron or settings.cron):
        raise ConfigError(f"Give `cron`, or set sensors.schedule.cron in {loaded.path}.")
    job = dg.define_asset_job(
        "sentry_checks", TableChecks(), description="Checks every protected table.", tags=SETTLE
    )
    try:
        return dg.ScheduleDefinition(
            "sentry_schedule",
            job=job,
            cron_schedule=cron,
            execution_timezone=timezone or settings.timezone,
            default_status=dg.DefaultScheduleStatus["RUNNING" if enabled else "STOPPED"],
            description="Checks every protected table, whether or not it has changed.",
        )
    except dg.DagsterInvalidDefinitionError as error:
        raise ConfigError(f"{error} Check sensors.schedule in {loaded.path}.") from None
