"""The part of a tick that keeps Dagster's pages true, and the sensor that does nothing else."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import dagster as dg

from sentry_dagster.acceptance.polling import Visit
from sentry_dagster.config.load import Config
from sentry_dagster.errors import SentryError
from sentry_dagster.model.names import TableName
from sentry_dagster.model.text import listing
from sentry_dagster.orchestration import internals
from sentry_dagster.orchestration.pages.checks import CheckPages
from sentry_dagster.orchestration.pages.in_step import staged_checks
from sentry_dagster.orchestration.pages.overview import refresh_overview
from sentry_dagster.orchestration.resource import RESOURCE
from sentry_dagster.orchestration.sensors.ticks import QuietSensor, Tick, status, whole_seconds
from sentry_dagster.reports.document import plain


def build_status_sensor(config: Config) -> dg.SensorDefinition:
    """The sensor `sentry_status`, for where `sentry_drift` is off so as to wake no warehouse."""
    return QuietSensor(
        "sentry_status",
        evaluation_fn=_evaluate,
        minimum_interval_seconds=whole_seconds(config.settings.sensors.drift.interval),
        default_status=status(True),
        required_resource_keys={RESOURCE},
        description="Keeps the checks' pages and the list of holds in step with the ledger.",
    )


def refresh_pages(
    tick: Tick,
    keys: Mapping[TableName, dg.AssetKey],
    visits: Sequence[Visit] = (),
    unreadable: Sequence[Visit] = (),
) -> None:
    """Bring the pages up to date, and have the tick say what is held.

    `visits` are this tick's polls, and the checks of the `unreadable` ones are failed. Results go
    straight to the instance, so that they are kept even if the tick then fails.
    """
    project, instance = tick.project, tick.context.instance
    repository = tick.context.repository_def
    assert repository
    pages = CheckPages(project, instance, repository.asset_graph.asset_check_keys, tick.launchpad)
    about_to_run = {visit.table for visit in visits if visit.state == "changed"}
    idle = {table: key for table, key in keys.items() if table not in about_to_run}

    def refresh() -> None:
        for visit in unreadable:
            pages.show_unreadable(visit.table, keys[visit.table], visit.reason)
        if held := sorted(project.ledger.assessments.holds().items()):
            names = [f"{table} ({id})" for table, id in held if project.config.protects(table)]
            tick.closing = plain(f"Still held: {listing(names, 5)}.") if names else ""
        if renewed := pages.refresh(idle, {visit.table for visit in visits if visit.verified}):
            tick.context.log.info(
                plain(f"Brought up to date the checks of {listing([*renewed], 20)}.")
            )
        staged = staged_checks(internals.location_assets(repository))
        pages.refresh_staged({check.asset_key for check in staged})
        refresh_overview(project, instance, tick.launchpad)

    try:
        tick.in_remaining_time("The ledger or Dagster's storage", refresh)
    except SentryError as error:
        tick.report(f"The pages may be out of date. {error}", fault=True)


@dataclass(frozen=True)
class _Cursor:
    """It remembers nothing."""


def _evaluate(context: dg.SensorEvaluationContext) -> dg.SensorResult:
    tick = Tick(context)
    refresh_pages(tick, tick.tables())
    return tick.result(_Cursor(), [], "The pages match the ledger. No table was read.")
