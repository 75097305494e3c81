import dagster as dg
import pytest

from sentry_dagster.orchestration.resource import SentryResource
from sentry_dagster.orchestration.scan import build_scan
from tests.support.scanning import TOKEN, write

pytestmark = pytest.mark.slow


def checks_after_a_run(folder):
    path = str(folder / "sentry.yml")
    resources = dg.Definitions(resources={"sentry": SentryResource(config_path=path)})
    definitions = dg.Definitions.merge(build_scan(path), resources)
    schedule = definitions.resolve_schedule_def("sentry_engineering_scan_schedule")
    assert schedule.cron_schedule == "0 5 * * *"
    result = definitions.resolve_job_def(schedule.job_name).execute_in_process()
    assert result.success
    assert TOKEN not in repr(result.all_events)
    return {check.check_name: check for check in result.get_asset_check_evaluations()}


def test_each_heuristic_has_a_check_that_fails_on_an_open_finding(tmp_path):
    write(tmp_path, {"sentry.yml": "{}", "q.sql": f"SELECT *, '{TOKEN}' FROM t"})
    checks = checks_after_a_run(tmp_path)
    failed = {name: check.severity.value for name, check in checks.items() if not check.passed}
    assert (len(checks), failed) == (7, {"credentials_in_code": "ERROR", "select_star": "WARN"})
    assert "q.sql" in checks["select_star"].metadata["findings"].value


def test_a_check_is_not_green_over_what_was_not_read(tmp_path):
    checks = checks_after_a_run(write(tmp_path, {"sentry.yml": "{}", "n.ipynb": "{"}))
    assert not checks["select_star"].passed
    assert "partial coverage" in checks["select_star"].description
    assert checks["job_without_alert"].passed
