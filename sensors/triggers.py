"""The sensors and the schedule. `protect` uses these in place of those it would add itself."""

from pathlib import Path

import dagster as dg

from sentry_dagster import (
    build_check_schedule,
    build_drift_sensor,
    build_git_sensor,
    build_lineage_sensor,
)


def build_sensors(config: Path) -> list[dg.SensorDefinition]:
    return [
        build_drift_sensor(config),  # a table is written, by anyone
        build_lineage_sensor(config),  # a consumer comes or goes
        build_git_sensor(config),  # a branch moves; off until sensors.git.refs is set
    ]


def build_schedules(config: Path) -> list[dg.ScheduleDefinition]:
    return [build_check_schedule(config, cron="0 6 * * *", enabled=False)]
