"""Everything that imports Dagster."""

from sentry_dagster.orchestration.assets import build_table_assets
from sentry_dagster.orchestration.automation import gate_open
from sentry_dagster.orchestration.checks import build_table_checks
from sentry_dagster.orchestration.component import SentryComponent
from sentry_dagster.orchestration.dbt import dbt_build
from sentry_dagster.orchestration.guard import guarded
from sentry_dagster.orchestration.jobs import build_jobs
from sentry_dagster.orchestration.protection import protect
from sentry_dagster.orchestration.publishing import build_publish_assets
from sentry_dagster.orchestration.resource import SentryResource
from sentry_dagster.orchestration.running import run_project
from sentry_dagster.orchestration.scan import build_scan
from sentry_dagster.orchestration.sensors import (
    build_check_schedule,
    build_drift_sensor,
    build_git_sensor,
    build_lineage_sensor,
    build_outside_assets,
)
from sentry_dagster.orchestration.translator import SentryTranslator
from sentry_dagster.orchestration.unguarded import GateWarning

__all__ = [
    "GateWarning",
    "SentryComponent",
    "SentryResource",
    "SentryTranslator",
    "build_check_schedule",
    "build_drift_sensor",
    "build_git_sensor",
    "build_jobs",
    "build_lineage_sensor",
    "build_outside_assets",
    "build_publish_assets",
    "build_scan",
    "build_table_assets",
    "build_table_checks",
    "dbt_build",
    "gate_open",
    "guarded",
    "protect",
    "run_project",
]
