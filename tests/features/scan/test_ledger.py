"""The scan's findings, on SQLite and on a real PostgreSQL server."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import sqlalchemy as sa

from sentry_dagster.features.scan.workflow import acknowledge, last_scan, reopen, scan
from sentry_dagster.ledger.tables import findings, scans
from tests.support.scanning import PASSWORD, found, write

STAR = "SELECT * FROM main.sales.orders"


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.postgres)])
def sentry(request, lake):
    url = request.getfixturevalue("postgres_url") if request.param == "postgres" else None
    return lake.sentry(ledger=url)


@pytest.fixture
def code(tmp_path):
    return write(tmp_path / "code", {"a.sql": STAR})


def rows(sentry, table):
    return sentry.project.ledger.database.read(sa.select(table))


def test_a_finding_runs_its_whole_course(sentry, code):
    project = sentry.project
    (first,) = scan(project, code).findings
    acknowledge(project, first.id, by="data", reason="it's \\ meant \0")
    (kept,) = scan(project, write(code, {"b.sql": STAR})).findings
    assert (kept.status, kept.count, kept.first_seen) == ("acknowledged", 2, first.first_seen)
    assert last_scan(project).findings == (kept,)
    assert reopen(project, "select_star").status == "open"
    write(code, dict.fromkeys(["a.sql", "b.sql"], "SELECT 1"))
    assert [finding.id for finding in scan(project, code).resolved] == [first.id]
    (again,) = scan(project, write(code, {"a.sql": STAR})).findings
    assert (again.id, again.status, again.reason) == (first.id, "open", None)


def test_a_new_credential_reopens_an_acknowledged_finding(sentry, code):
    def status(files):
        findings = scan(sentry.project, write(code, files)).findings
        acknowledge(sentry.project, "credentials_in_code", by="data", reason="revoked")
        return next(f.status for f in findings if f.heuristic == "credentials_in_code")

    leak = f"password = '{PASSWORD}'\n"
    assert status({"one.py": leak}) == "open"
    assert status({"one.py": f"import os\n{leak}"}) == "acknowledged"
    assert status({"one.py": leak * 2}) == "open"
    assert status({"one.py": "", "two.py": leak}) == "open"


def test_no_row_holds_code_or_a_credential(sentry, code):
    write(code, {f"{PASSWORD}.py": f"password = '{PASSWORD}'"})
    assert found(scan(sentry.project, code))["credentials_in_code"] == ["[hidden].py"]
    stored = repr([rows(sentry, findings), rows(sentry, scans)])
    assert PASSWORD not in stored
    assert STAR not in stored


def test_scans_at_the_same_time_lose_no_acknowledgement(sentry, code):
    scan(sentry.project, code)
    with ThreadPoolExecutor(4) as pool:
        running = [pool.submit(scan, sentry.project, code) for _ in range(6)]
        acknowledge(sentry.project, "select_star", by="data", reason="meant")
    assert all(each.result().findings for each in running)
    assert [finding.status for finding in last_scan(sentry.project).findings] == ["acknowledged"]
    assert len(rows(sentry, scans)) == 7


def test_pruning_keeps_the_findings_and_each_sources_latest_scan(sentry, code, tmp_path):
    for folder in (write(tmp_path / "other", {"b.sql": STAR}), code, code, code):
        scan(sentry.project, folder)
    before = last_scan(sentry.project)
    sentry.prune(timedelta(days=1))
    assert len(rows(sentry, scans)) == 4
    sentry.prune(timedelta(0))
    assert (len(rows(sentry, scans)), last_scan(sentry.project)) == (2, before)
