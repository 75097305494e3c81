import dagster as dg
import pytest

from tests.support.lake import FAN_OUT, ORDERS, orders
from tests.support.repository import Repo
from tests.support.runs import T
from tests.support.sensors import dagster_home, eventually, serving

DEFINITIONS = """
    import dagster as dg
    from sentry_dagster import protect

    @dg.asset(deps=[["main", "sales", "orders"]])
    def revenue(): ...

    defs = protect(dg.Definitions(assets=[revenue], executor=dg.in_process_executor))
    late = dg.asset(key="late", deps=[revenue])(lambda: None)
    defs = dg.Definitions.merge(defs, dg.Definitions([late]))
"""
LAUNCHER = """
run_launcher:  # The daemon executes each run itself, which spares a process.
  module: dagster._core.launcher.sync_in_memory_run_launcher
  class: SyncInMemoryRunLauncher
"""


@pytest.mark.slow
@pytest.mark.exhaustive
def test_a_daemon_that_is_killed_misses_no_change_and_repeats_none(lake, tmp_path_factory):
    often = {"interval": "1s"}
    lake.write(orders())
    lake.configure(
        tables={ORDERS: {"keys": "order_id", "paths": "orders.sql"}},
        lineage={"edges": {ORDERS: "dashboard:Revenue"}},
        sensors={"drift": often, "lineage": often, "git": {"refs": "fix", **often}},
    )
    repo, home = Repo(lake.folder), dagster_home(tmp_path_factory.mktemp("home"))
    with (home / "dagster.yaml").open("a") as settings:
        settings.write(LAUNCHER)
    repo.commit({".gitignore": "lake\n.sentry\n__pycache__\n", "definitions.py": DEFINITIONS})

    def daemon():
        return serving(home, lake.folder, "dagster._daemon", "run", "-f", "definitions.py")

    with dg.DagsterInstance.from_config(str(home)) as instance:

        def runs():
            found = [(r.tags["dagster/sensor_name"], r.status.value) for r in instance.get_runs()]
            return sorted(found)

        def idle(*expected):
            """The runs are these, and every sensor has since looked and found nothing to do."""
            eventually(lambda: runs() == sorted(expected), home)
            last = max(record.end_time for record in instance.get_run_records())
            for state in instance.all_instigator_state():
                ids = state.instigator_origin_id, state.selector_id
                [*_, tick] = eventually(
                    lambda ids=ids: [
                        t for t in instance.get_ticks(*ids, after=last) if t.end_timestamp
                    ],
                    home,
                )
                assert tick.status.value == "SKIPPED", tick
            assert runs() == sorted(expected)

        first = [("sentry_drift", "SUCCESS"), ("sentry_lineage", "SUCCESS")]
        with daemon():
            idle(*first)
        lake.append(FAN_OUT)
        repo.commit({"orders.sql": "select 1"}, branch="fix")
        lake.write(orders(0, 500), "main.sales_pr_fix.orders")
        with daemon():
            idle(*first, ("sentry_drift", "FAILURE"), ("sentry_git", "FAILURE"))

        written = instance.fetch_materializations(T, limit=10).records
        assert [r.asset_materialization.metadata["table version"].value for r in written] == [
            "1",
            "0",
        ]
        assert instance.get_latest_materialization_event(dg.AssetKey("revenue")) is None
        seen = [
            r.asset_observation.metadata for r in instance.fetch_observations(T, limit=10).records
        ]
        assert [m["review verdict"].value for m in seen if "review of" in m] == ["needs_human"]
        assert [m["consumers"].value for m in seen if "consumers" in m] == [3]
        assert "GateWarning: No hold halts late" in (home / "server.log").read_text()
