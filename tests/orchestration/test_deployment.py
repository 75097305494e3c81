"""Two code locations on their own servers, and runs with a process for each step."""

import dagster as dg
import pytest
from dagster._core.definitions.reconstruct import ReconstructableRepository
from dagster._core.workspace.context import WorkspaceProcessContext
from dagster._core.workspace.load_target import WorkspaceFileTarget

from tests.support.lake import ORDERS
from tests.support.runs import accepted

pytestmark = pytest.mark.slow

HEAD = """
import time
from pathlib import Path

import dagster as dg

from sentry_dagster import protect
from tests.support.lake import FAN_OUT, Lake, orders
from tests.support.runs import EXECUTOR, T, asset

lake = Lake(Path(__file__).parent)
"""
SHOP = """
@dg.asset(key=T)
def write(context):
    # Half of the load is a hold by itself, so the gate must not look before the end.
    lake.write(orders(0, 10))
    time.sleep(3)
    lake.write(orders() + (f" union all {FAN_OUT}" if "bad" in context.run.tags else ""))

assets = [write, asset("d1", T), asset("d2", "d1")]
defs = protect(dg.Definitions(assets, executor=EXECUTOR), lake.config)
"""
FINANCE = """
defs = protect(dg.Definitions([asset("d3", "d2")], executor=EXECUTOR), lake.config, tables=[])
"""
WORKSPACE = """
load_from:
  - python_file: {relative_path: shop.py, location_name: shop}
  - python_file: {relative_path: finance.py, location_name: finance}
"""


def test_the_gate_holds_across_processes_and_code_locations(lake, monkeypatch, request):
    sentry = accepted(lake)
    files = {"shop.py": HEAD + SHOP, "finance.py": HEAD + FINANCE, "workspace.yaml": WORKSPACE}
    for name, text in files.items():
        (lake.folder / name).write_text(text)
    monkeypatch.setenv("PYTHONPATH", str(request.config.rootpath))

    def job(location, name):
        code = ReconstructableRepository.for_file(str(lake.folder / f"{location}.py"), "defs")
        return code.get_reconstructable_job(name)

    def launch(location, *keys, **tags):
        """The names of the assets that a run made, and of the steps that failed."""
        with dg.execute_job(
            job(location, "__ASSET_JOB"),
            instance,
            asset_selection=[dg.AssetKey.from_user_string(key) for key in keys] or None,
            tags=tags,
        ) as result:
            assert any(
                event.event_type_value == "STEP_WORKER_STARTED" for event in result.all_events
            )
            made = {e.asset_key.path[-1] for e in result.get_asset_materialization_events()}
            return made, {key.rpartition("__")[2] for key in result.get_failed_step_keys()}

    with dg.instance_for_test({"telemetry": {"enabled": False}}) as instance:
        workspace = WorkspaceFileTarget(paths=[str(lake.folder / "workspace.yaml")])
        with WorkspaceProcessContext(instance, workspace) as servers:
            assert len(servers.create_request_context().code_locations) == 2
        names = set(sentry.project.ledger.graphs.all("dagster-keys"))
        assert names == {"dagster-keys:shop", "dagster-keys:finance"}

        table = ORDERS.replace(".", "/")
        assert launch("shop", table, "d2") == ({"orders", "d2"}, set())
        assert launch("finance") == ({"d3"}, set())
        assert launch("shop", table, "d2", bad="") == ({"orders"}, {"orders_sentry_checks", "d2"})
        assert launch("finance") == (set(), {"d3"})
        sentry.rollback(ORDERS, execute=True)
        config = {"ops": {"rebuild": {"config": {"table": ORDERS}}}}
        assert dg.execute_job(job("shop", "sentry_rebuild"), instance, run_config=config).success
        [rebuild] = instance.get_runs(dg.RunsFilter(tags={"sentry/rebuild": ORDERS}))
        [worker] = instance.all_logs(rebuild.run_id, dg.DagsterEventType.STEP_WORKER_STARTED)
        assert (rebuild.is_success, worker.step_key) == (True, "d2")
