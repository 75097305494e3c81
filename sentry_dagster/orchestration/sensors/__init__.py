"""What starts checks and reviews by itself: three sensors and a schedule."""

import dagster as dg

from sentry_dagster.acceptance.polling import wakes_warehouse
from sentry_dagster.orchestration.coverage import Coverage
from sentry_dagster.orchestration.pages.overview import overview_spec
from sentry_dagster.orchestration.sensors.git import build_git_sensor
from sentry_dagster.orchestration.sensors.lineage import build_lineage_sensor
from sentry_dagster.orchestration.sensors.outside import build_outside_assets, outside_assets
from sentry_dagster.orchestration.sensors.pages import build_status_sensor
from sentry_dagster.orchestration.sensors.schedule import build_check_schedule
from sentry_dagster.orchestration.sensors.version import build_drift_sensor

__all__ = [
    "build_check_schedule",
    "build_drift_sensor",
    "build_git_sensor",
    "build_lineage_sensor",
    "build_outside_assets",
    "build_sensors",
]


def build_sensors(defs: dg.Definitions, coverage: Coverage, *, ledger_up: bool) -> dg.Definitions:
    """Build the sensors, schedule and external assets that `protect` adds.

    A sensor or schedule is left out if `defs` already has one of that name.
    """
    config, settings = coverage.config, coverage.config.settings.sensors
    taken = {each.name for each in (*(defs.sensors or ()), *(defs.schedules or ()))}
    builders = (build_drift_sensor, build_lineage_sensor, build_git_sensor)
    sensors = [build(config) for build in builders]
    if (
        any(wakes_warehouse(config, t) for t in config.settings.tables)
        and not settings.drift.enabled
    ):
        sensors.append(build_status_sensor(config))
    overview = [spec for spec in overview_spec(config) if spec.key not in coverage.defined]
    outside = outside_assets(coverage) if settings.lineage.show and ledger_up else []
    schedules = [build_check_schedule(config)] if settings.schedule.cron else []
    return dg.Definitions(
        assets=[*outside, *overview],
        sensors=[sensor for sensor in sensors if sensor.name not in taken],
        schedules=[schedule for schedule in schedules if schedule.name not in taken],
    )
