"""Brings the pages up to date from a step that has just changed where a table stands."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import dagster as dg

from sentry_dagster.model.assessment import TableAssessment
from sentry_dagster.model.names import TableName
from sentry_dagster.orchestration import internals
from sentry_dagster.orchestration.gate import Gate
from sentry_dagster.orchestration.pages.checks import CheckPages
from sentry_dagster.orchestration.results import launchpad_for

STAGED_FOR = "sentry/staged_for"
"""The metadata by which a check on a staged load names the table that the load is for."""


def step_pages(
    context: dg.OpExecutionContext, gate: Gate, checks: Collection[dg.AssetCheckKey]
) -> CheckPages:
    return CheckPages(
        gate.project,
        context.instance,
        checks,
        launchpad_for(gate.project, context),
        context.log_event,
    )


def staged_checks(assets: Iterable[Any], table: str | None = None) -> list[dg.AssetCheckKey]:
    """The checks on staged loads among the assets: those for one table, or all of them."""
    specs = (s for a in assets if isinstance(a, dg.AssetsDefinition) for s in a.check_specs)
    return [
        s.key for s in specs if STAGED_FOR in s.metadata and table in (None, s.metadata[STAGED_FOR])
    ]


def show_audit(
    context: dg.OpExecutionContext, gate: Gate, assets: Sequence[Any], audit: TableAssessment
) -> None:
    """Report the checks of the staged asset again, after an approval or a publish."""
    checks = staged_checks(assets, audit.table)
    for key in {check.asset_key for check in checks}:
        step_pages(context, gate, checks).show(key, audit)


def show_untouched(context: dg.OpExecutionContext, gate: Gate, table: TableName) -> None:
    """Give a result to the checks of production that this run will now never reach.

    Dagster would otherwise show them as failed, though nothing was written.
    """
    planned = (check for asset in internals.run_assets(context) for check in asset.check_keys)
    checks = [check for check in planned if gate.table(check.asset_key) == table]
    if checks and gate.project.ledger.baselines.current(table):
        step_pages(context, gate, checks).show(checks[0].asset_key, gate.check(table, settle=False))
