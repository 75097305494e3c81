"""`sentry_rebuild`, after incidents of every kind, through real Dagster runs."""

import os
import re
import time
from datetime import UTC, datetime
from pathlib import Path

import dagster as dg
import duckdb
import pytest
from dagster._core.definitions.reconstruct import ReconstructableRepository

from sentry_dagster import protect
from sentry_dagster.acceptance.stale import incidents
from tests.orchestration.test_jobs import error, launch
from tests.support.lake import FAN_OUT, ORDERS, orders
from tests.support.runs import T, accepted, asset, blank_instance, chain, run

pytestmark = pytest.mark.slow
DAYS = dg.DailyPartitionsDefinition("2026-03-01", end_date="2026-03-06")
SHOPS = dg.StaticPartitionsDefinition(["a", "b"])
CELLS = dg.MultiPartitionsDefinition({"day": DAYS, "shop": SHOPS})


@pytest.fixture
def instance():
    return blank_instance()


def rebuilt(defs, instance):
    """Launch the job, and return the assets and the partition of each run that it started."""
    earlier = {found.run_id for found in instance.get_runs()}
    result = launch(defs, instance, "rebuild", table=ORDERS)
    assert result.success, error(result)
    runs = instance.get_runs(dg.RunsFilter(tags={"sentry/rebuild": ORDERS}), ascending=True)
    runs = [found for found in runs if found.run_id not in earlier]
    [output] = [event.step_output_data for event in result.all_events if event.is_successful_output]
    links = [value.run_id for name, value in output.metadata.items() if name.startswith("run of")]
    assert links == [found.run_id for found in runs]
    return [
        (sorted(key.path[0] for key in found.asset_selection), found.tags.get("dagster/partition"))
        for found in runs
    ]


def approve_a_bad_load(lake, sentry):
    lake.append(FAN_OUT)
    sentry.approve(sentry.check().id, by="sales", reason="Meant", force=True)


def test_an_asset_built_from_undone_data_is_rebuilt_after_a_later_incident(lake, instance):
    sentry = accepted(lake)
    defs = protect(dg.Definitions(chain()), lake.config)
    approve_a_bad_load(lake, sentry)
    run(defs, "d1", instance)
    assert rebuilt(defs, instance) == []  # The approved data stands.
    sentry.rollback(ORDERS, to=0, execute=True)
    lake.append(FAN_OUT)
    sentry.check()
    sentry.rollback(ORDERS, execute=True)
    assert rebuilt(defs, instance) == [(["d1"], None)]
    assert rebuilt(defs, instance) == []


def test_a_reverted_write_that_had_been_accepted_leaves_its_readers_stale(lake, instance):
    sentry = accepted(lake)
    defs = protect(dg.Definitions(chain()), lake.config)
    lake.append(orders(1000, 1005))
    assert run(defs, "d1", instance).made
    sentry.revert(ORDERS, version=1, execute=True)
    assert rebuilt(defs, instance) == [(["d1"], None)]


def test_a_restore_by_hand_over_an_accepted_write_is_an_incident(lake):
    lake.write(orders(0, 10))
    lake.append(orders(10, 11))
    sentry = lake.sentry(policy={"rules": []}, defaults={"learn": False})
    [written] = sentry.check().tables[0].writes
    lake.delta().restore(0)
    sentry.check()
    assert [found.since for found in incidents(sentry.project, ORDERS)] == [written.at]


@pytest.mark.exhaustive
@pytest.mark.parametrize("by", ["version", "time"])
def test_an_accepted_write_that_is_restored_over_leaves_its_readers_stale(lake, instance, by):
    accepted(lake)
    defs = protect(dg.Definitions([asset("early", T), asset("d1", T)]), lake.config)
    assert run(defs, "early", instance).made
    target = datetime.now(UTC) if by == "time" else 0
    lake.append(orders(1000, 1003))
    assert run(defs, "d1", instance).made
    lake.delta().restore(target)
    assert rebuilt(defs, instance) == [(["d1"], None)]


def test_a_reader_that_lateness_halted_is_rebuilt(lake, instance):
    lake.write(orders())
    hours_ago = time.time() - 7200
    [log] = lake.path().glob("_delta_log/*.json")
    stamp = f'"timestamp":{hours_ago * 1000:.0f}'
    log.write_text(re.sub(r'"timestamp":\d+', stamp, log.read_text()))
    os.utime(log, (hours_ago, hours_ago))
    lake.sentry(tables={ORDERS: {"fresh_within": {"age": "1h", "hold": True}, "learn": False}})
    defs = protect(dg.Definitions(chain()), lake.config)
    assert not run(defs, "d1", instance).made
    lake.append(orders(1000, 1003))
    assert rebuilt(defs, instance) == [(["d1"], None)]


def test_an_asset_built_later_from_a_stale_parent_is_stale_too(lake, instance):
    sentry = accepted(lake)
    defs = protect(dg.Definitions(chain()), lake.config)
    approve_a_bad_load(lake, sentry)
    run(defs, "d1", instance)
    sentry.rollback(ORDERS, to=0, execute=True)
    run(defs, "d2", instance)
    run(defs, "d1", instance)
    assert rebuilt(defs, instance) == [(["d2"], None)]


def test_stale_and_halted_partitions_are_launched_parents_first(lake, instance):
    sentry = accepted(lake)
    assets = [
        asset("daily", T, partitions_def=DAYS, dagster_type=dg.Nothing),
        asset("export", "daily", partitions_def=DAYS),
        asset("shops", "daily", partitions_def=CELLS),
        asset("total", "export"),
    ]
    defs = protect(dg.Definitions(assets), lake.config)
    run(defs, ["daily"], instance, partition_key="2026-03-01")
    approve_a_bad_load(lake, sentry)
    run(defs, ["daily"], instance, partition_key="2026-03-02")
    sentry.rollback(ORDERS, to=0, execute=True)
    for day in ("2026-03-01", "2026-03-02"):  # Only the second reads a stale partition.
        run(defs, ["export"], instance, partition_key=day)
    lake.append(FAN_OUT)
    span = {"start": "2026-03-03", "end": "2026-03-05"}
    tags = {f"dagster/asset_partition_range_{end}": day for end, day in span.items()}
    assert not run(defs, ["daily"], instance, tags=tags).made
    assert not run(defs, ["shops"], instance, partition_key="2026-03-03|b").made
    assert not run(defs, ["total"], instance).made
    sentry.rollback(ORDERS, execute=True)
    run(defs, ["daily"], instance, partition_key="2026-03-04")
    assert rebuilt(defs, instance) == [
        (["daily", "export"], "2026-03-02"),
        (["daily"], "2026-03-03"),
        (["daily"], "2026-03-05"),
        (["shops"], "2026-03-03|b"),
        (["total"], None),
    ]
    assert rebuilt(defs, instance) == []


def test_a_failed_run_stops_what_reads_it_and_the_next_launch_goes_on(lake, instance):
    sentry, broken = accepted(lake), {"2026-03-01"}

    @dg.asset(deps=[T], partitions_def=DAYS)
    def daily(context):
        assert context.partition_key not in broken

    defs = protect(dg.Definitions([daily, asset("total", "daily")]), lake.config)
    lake.append(FAN_OUT)
    for day in ("2026-03-01", "2026-03-02"):
        run(defs, ["daily", "total"], instance, partition_key=day)
    sentry.rollback(ORDERS, execute=True)
    assert "failed in 1 run" in error(launch(defs, instance, "rebuild", table=ORDERS))
    broken.clear()
    assert rebuilt(defs, instance) == [(["daily"], "2026-03-01"), (["total"], None)]


def deployed():
    daily = asset("daily", T, partitions_def=DAYS)
    defs = dg.Definitions([daily], executor=dg.in_process_executor)
    return protect(defs, os.environ["SENTRY_DAGSTER_CONFIG"])


def test_a_deployed_location_launches_partitions_on_its_executor(lake, monkeypatch):
    sentry = accepted(lake)
    monkeypatch.setenv("SENTRY_DAGSTER_CONFIG", str(lake.config))
    root = str(Path(__file__).parents[2])
    location = ReconstructableRepository.for_module(__name__, "deployed", root)
    lake.append(FAN_OUT)
    with dg.instance_for_test({"telemetry": {"enabled": False}}) as instance:
        run(deployed(), ["daily"], instance, partition_key="2026-03-02")
        sentry.rollback(ORDERS, execute=True)
        config = {"ops": {"rebuild": {"config": {"table": ORDERS}}}}
        job = location.get_reconstructable_job("sentry_rebuild")
        assert dg.execute_job(job, instance, run_config=config).success
        assert instance.get_materialized_partitions(dg.AssetKey("daily")) == {"2026-03-02"}


def test_a_revert_of_a_held_write_rebuilds_what_it_halted_and_spares_the_rest(lake, instance):
    sentry = accepted(lake)
    defs = protect(dg.Definitions([asset("daily", T, partitions_def=DAYS)]), lake.config)
    run(defs, ["daily"], instance, partition_key="2026-03-01")
    lake.append(FAN_OUT)
    assert not run(defs, ["daily"], instance, partition_key="2026-03-02").made
    lake.append(orders(1000, 1005))
    assert launch(defs, instance, "revert", table=ORDERS, version=1).success
    run(defs, ["daily"], instance, partition_key="2026-03-03")
    assert rebuilt(defs, instance) == [(["daily"], "2026-03-02")]
    assert sentry.gate(ORDERS).assessment.diff.rows.candidate == 1005


def test_a_reverted_write_that_was_read_unchecked_leaves_its_readers_stale(lake, instance):
    sentry = accepted(lake, gate={"exempt": {"d1": [ORDERS]}})
    defs = protect(dg.Definitions(chain()), lake.config)
    lake.append(FAN_OUT)
    assert run(defs, "d1", instance).made
    sentry.revert(ORDERS, version=1, execute=True)
    assert rebuilt(defs, instance) == [(["d1"], None)]


def test_a_step_that_was_reading_when_the_write_was_undone_is_stale(lake, instance):
    sentry, pending = accepted(lake), [1]

    @dg.asset(deps=[T])
    def slow():
        while pending:
            sentry.revert(ORDERS, version=pending.pop(), execute=True)

    defs = protect(dg.Definitions([slow, asset("after", "slow")]), lake.config)
    lake.append(orders(1000, 1005))
    assert run(defs, ["slow", "after"], instance).success
    assert rebuilt(defs, instance) == [(["after", "slow"], None)]
    assert rebuilt(defs, instance) == []


@pytest.mark.exhaustive
@pytest.mark.filterwarnings("ignore:build both writes and reads")
def test_the_step_that_repairs_the_table_leaves_nothing_stale(lake, instance):
    sentry = accepted(lake)
    specs = [dg.AssetSpec(T), dg.AssetSpec("d1", deps=[T])]

    @dg.multi_asset(specs=specs)
    def build():
        lake.write(orders())
        yield from (dg.MaterializeResult(asset_key=spec.key) for spec in specs)

    defs = protect(dg.Definitions([build]), lake.config)
    lake.append(FAN_OUT)
    assert sentry.check().tables[0].held
    assert run(defs, instance=instance).success
    assert rebuilt(defs, instance) == []


def test_a_table_without_versions_that_is_repaired_to_its_accepted_data(lake, instance):
    def write(query):
        with duckdb.connect(lake.folder / "shop.duckdb") as database:
            database.execute(f"create or replace table orders as {query}")

    write(orders())
    name, backend = "shop.main.orders", {"type": "duckdb", "path": "shop.duckdb"}
    lake.sentry(backend=backend, tables={name: {"keys": "order_id"}}).check()
    defs = protect(dg.Definitions([asset("d1", name.split("."))]), lake.config)
    write(f"{orders()} union all {FAN_OUT}")
    assert not run(defs, "d1", instance).made
    write(orders())
    assert launch(defs, instance, "rebuild", table=name).success
    assert instance.get_latest_materialization_event(dg.AssetKey("d1"))
