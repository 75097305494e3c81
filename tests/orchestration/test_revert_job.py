"""The causes that Dagster's records give, and the job that reverts, in real runs."""

import dagster as dg
import pytest

from sentry_dagster import protect
from tests.support.lake import FAN_OUT, ORDERS, orders
from tests.support.runs import T, accepted, blank_instance, chain, run

pytestmark = pytest.mark.slow


def test_a_hold_names_the_code_and_the_run_and_the_job_clears_it(lake):
    sentry, instance = accepted(lake, dagster_url="http://127.0.0.1:3000"), blank_instance()

    def load(query, code_version, commit):
        writer = dg.asset(key=T, code_version=code_version)(lambda: lake.append(query))
        defs = protect(dg.Definitions(assets=[writer, *chain()]), lake.config)
        return defs, run(defs, instance=instance, tags={"dagster/git_commit_hash": commit})

    load(orders(1000, 1010), "1", "a" * 40)
    defs, bad = load(FAN_OUT, "2", "b" * 40)
    run_id = instance.get_runs(limit=1)[0].run_id
    causes = sentry.status().tables[0].assessment.causes
    assert [(c.kind, c.version, c.run_id) for c in causes] == [
        (kind, 2, run_id) for kind in ("code", "git", "run")
    ]
    page = bad.checks["policy"]
    assert "code version went from 1 to 2" in page.metadata["full report"].value
    assert f"(http://127.0.0.1:3000/runs/{run_id})" in page.metadata["full report"].value
    assert "sentry_revert" in page.description
    assert page.metadata["written by"].run_id == run_id

    lake.append(orders(1010, 1020))
    job = defs.resolve_job_def("sentry_revert")

    def launch(**config):
        config = {"ops": {"revert": {"config": {"table": ORDERS, **config}}}}
        return job.execute_in_process(config, instance, raise_on_error=False)

    assert not launch(version=9).success
    assert launch(version=2, dry_run=True).success
    assert lake.delta().version() == 3
    assert all(found.passed for found in launch(version=2).get_asset_check_evaluations())
    assert sentry.gate(ORDERS).assessment.diff.rows.candidate == 1020


def test_an_asset_that_only_records_a_table_is_not_said_to_have_written_it(lake):
    sentry = accepted(lake)
    lake.append(FAN_OUT)
    run(protect(dg.Definitions(assets=chain()), lake.config))
    assert sentry.status().tables[0].assessment.causes == ()
