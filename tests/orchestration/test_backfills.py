"""Backfills under `hold: affected`, launched by the code of Dagster's backfill daemon."""

import logging
import os
import sys
import time
from pathlib import Path

import dagster as dg
import pytest
from dagster._core.execution.backfill import BulkActionStatus, PartitionBackfill
from dagster._core.remote_origin import InProcessCodeLocationOrigin
from dagster._core.types.loadable_target_origin import LoadableTargetOrigin
from dagster._core.workspace.context import WorkspaceProcessContext
from dagster._core.workspace.load_target import InProcessWorkspaceLoadTarget
from dagster._daemon.backfill import execute_backfill_iteration

from sentry_dagster import protect
from tests.orchestration.test_rebuild import rebuilt
from tests.support.days import affected, day, fan_out
from tests.support.lake import ORDERS
from tests.support.runs import T, asset

pytestmark = pytest.mark.slow
DAYS = dg.DailyPartitionsDefinition("2026-03-01", end_date="2026-03-06")
AT_ONCE = {
    "telemetry": {"enabled": False},
    "run_coordinator": {"module": "dagster.core.run_coordinator", "class": "DefaultRunCoordinator"},
    "run_launcher": {
        "module": "dagster._core.launcher.sync_in_memory_run_launcher",
        "class": "SyncInMemoryRunLauncher",
    },
}


def location():
    single_run = {"backfill_policy": dg.BackfillPolicy.single_run(), "dagster_type": dg.Nothing}
    assets = [
        dg.AssetSpec(T, partitions_def=DAYS),
        asset("each", T, partitions_def=DAYS),
        asset("total", "each"),
        asset("together", T, partitions_def=DAYS, **single_run),
    ]
    defs = dg.Definitions(assets, executor=dg.in_process_executor)
    return protect(defs, os.environ["SENTRY_DAGSTER_CONFIG"])


def backfill(workspace, names, numbers):
    """Run a backfill to its end, and return how many runs it started."""
    instance, id = workspace.instance, "-".join([*names, *map(str, numbers)])
    instance.add_backfill(
        PartitionBackfill.from_asset_partitions(
            backfill_id=id,
            asset_graph=workspace.create_request_context().asset_graph,
            partition_names=list(map(day, numbers)),
            asset_selection=list(map(dg.AssetKey, names)),
            backfill_timestamp=time.time(),
            dynamic_partitions_store=instance,
            all_partitions=False,
            **{"tags": {}, "title": None, "description": None, "run_config": None},
        )
    )
    while instance.get_backfill(id).status is BulkActionStatus.REQUESTED:
        assert not any(execute_backfill_iteration(workspace, logging.getLogger(__name__)))
    return instance.get_runs_count(dg.RunsFilter.for_backfill(id))


@pytest.mark.exhaustive
def test_a_backfill_makes_the_clear_days_and_the_rebuild_makes_the_rest(lake, monkeypatch):
    sentry = affected(lake)
    lake.append(fan_out(3))
    monkeypatch.setenv("SENTRY_DAGSTER_CONFIG", str(lake.config))
    origin = LoadableTargetOrigin(
        executable_path=sys.executable,
        module_name=__name__,
        attribute="location",
        working_directory=str(Path(__file__).parents[2]),
    )
    target = InProcessWorkspaceLoadTarget(InProcessCodeLocationOrigin(origin))
    with (
        dg.instance_for_test(AT_ONCE) as instance,
        WorkspaceProcessContext(instance, target) as workspace,
    ):

        def made(name):
            return sorted(instance.get_materialized_partitions(dg.AssetKey(name)))

        assert backfill(workspace, ["each", "total"], [2, 3]) == 2
        assert made("each") == [day(2)]
        assert (backfill(workspace, ["together"], [3, 4]), made("together")) == (1, [])
        assert backfill(workspace, ["together"], [1, 2]) == 1
        assert made("together") == [day(1), day(2)]

        sentry.revert(ORDERS, version=1, execute=True)
        runs = rebuilt(location(), instance)
        assert (made("each"), made("together")[2:]) == ([day(2), day(3)], [day(3), day(4)])
        assert runs[-1] == (["total"], None)  # The backfill had started no run for it.
