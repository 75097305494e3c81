"""The example, with the real dagster-databricks and SDK. The job that it launches is imitated."""

import runpy
import shutil
from pathlib import Path

import dagster as dg
import pytest

from tests.support.manual import DOCS, block
from tests.support.standin.server import TOKEN

pytestmark = [pytest.mark.spark, pytest.mark.slow]

EXAMPLE = Path(__file__).parents[2] / "examples" / "databricks_job"
ORDERS = "main.sales.orders"


@pytest.mark.exhaustive
def test_a_job_builds_the_candidate_and_only_a_sound_one_is_published(
    warehouse, tmp_path, monkeypatch
):
    loads = iter(["(1), (2)", "(1), (2), (2)"])

    def run_job(asked):
        target = asked["job_parameters"]["target"]
        warehouse.sql(f"CREATE OR REPLACE TABLE {target} AS FROM VALUES {next(loads)} t(order_id)")
        return {"run_id": asked["job_id"] + 1}

    state = {"life_cycle_state": "TERMINATED", "result_state": "SUCCESS"}
    warehouse.routes["/api/2.2/jobs/run-now"] = run_job
    warehouse.routes["/api/2.2/jobs/runs/get"] = {"run_id": 8, "state": state}
    monkeypatch.setenv("DATABRICKS_WAREHOUSE_ID", "test")
    monkeypatch.setenv("ORDERS_JOB_ID", "7")
    project = shutil.copytree(EXAMPLE, tmp_path / "project")
    job = runpy.run_path(str(project / "definitions.py"))[
        "defs"
    ].resolve_implicit_global_asset_job_def()

    with dg.instance_for_test(overrides={"telemetry": {"enabled": False}}) as instance:
        sound = job.execute_in_process(instance=instance)
        fanned_out = job.execute_in_process(instance=instance, raise_on_error=False)

    assert {check.passed for check in sound.get_asset_check_evaluations()} == {True}
    failure = fanned_out.failure_data_for_node("main__sales__orders").error.to_string()
    assert "duplicate key" in failure
    assert "Production is untouched" in failure
    assert warehouse.sql(f"SELECT count(*) FROM {ORDERS}") == [(2,)]


def test_the_credentials_are_the_resources_and_not_the_environments(warehouse, monkeypatch):
    monkeypatch.setenv("DATABRICKS_TOKEN", "dummy-refused")
    monkeypatch.setenv("JOBS_TOKEN", TOKEN)
    monkeypatch.chdir(warehouse.configure(tables={ORDERS: {}}).parent)
    exec(block(DOCS / "databricks.md", "python", "DatabricksSentryResource"), page := {})
    sentry = page["defs"].resources["sentry"]

    @dg.asset(required_resource_keys={"sentry"})
    def caller(context):
        return context.resources.sentry.project.backend().user()

    result = dg.materialize([caller], resources={"sentry": sentry})
    assert result.output_for_node("caller") == "deployer@example.com"
    assert warehouse.thrift.open == set()
