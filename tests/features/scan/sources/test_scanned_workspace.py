"""The real SDK against a loopback server."""

import json
import logging
from contextlib import closing

import pytest

from sentry_dagster.config.load import load_config
from sentry_dagster.errors import ReadError
from sentry_dagster.features.scan.workflow import scan
from sentry_dagster.wiring import open_project
from tests.support.scanning import PASSWORD, TOKEN, FakeWorkspace, found, job, serving, write

pytestmark = pytest.mark.slow

WRITER = "df.write.saveAsTable(dbutils.widgets.get('to') + '.orders')"


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    fake = FakeWorkspace()
    fake.notebooks = dict.fromkeys(
        ["/etl/step", "/etl/dlt/a", "/etl/git", "/Users/x/stray"], WRITER
    )
    fake.notebooks["/etl/load"] = f"token = '{TOKEN}'\ndbutils.notebook.run('step', 60)\n{WRITER}"
    nightly = job("etl/git", name="nightly", parameters=[{"name": "to", "default": "main.sales"}])
    second = {"notebook_path": "/Workspace/etl/load", "base_parameters": {"password": PASSWORD}}
    nightly["tasks"].append({"task_key": "second", "notebook_task": second})
    fake.jobs = {"1": nightly}
    fake.pipelines = {"p": {"libraries": [{"glob": {"include": "/Workspace/etl/dlt/**"}}]}}
    fake.views = {"wide": "SELECT *\nFROM bronze.t", "narrow": "SELECT id FROM silver.t"}
    fake.models = [{"full_name": "main.ml.churn", "tags": [{"key": "api_key", "value": PASSWORD}]}]

    def run(**settings):
        config = {"tables": {"main.sales.orders": {}}, "scan": {"databricks": {"host": url}}}
        config["scan"] |= settings
        path = write(tmp_path, {"sentry.yml": config}) / "sentry.yml"
        with closing(open_project(load_config(path))) as project:
            return scan(project)

    with serving(fake) as (url, fake.requests):
        monkeypatch.setenv("DATABRICKS_HOST", url)
        monkeypatch.setenv("DATABRICKS_TOKEN", "dummy")
        fake.scan = run
        yield fake


def test_every_collection_is_read_through_its_pages_with_get_alone(workspace):
    result = workspace.scan()
    assert found(result) == {
        "credentials_in_code": ["/etl/load", "nightly (1)", "main.ml.churn"],
        "gold_direct_write": ["main.gold.wide"],
        "orphan_notebook": ["/Users/x/stray"],
        "job_without_alert": ["nightly (1)"],
        "job_without_retries": ["nightly (1)"],
        "job_without_timeout": ["nightly (1)"],
        "select_star": ["main.gold.wide"],
    }
    (source,) = result.sources
    assert source.read == {"job": 1, "model": 1, "notebook": 5, "pipeline": 1, "view": 2}
    assert {method for method, *_ in workspace.requests} == {"GET"}
    sizes = [size for _, path, _, size in workspace.requests if path.startswith("/api/")]
    assert (source.requests, source.bytes, source.partial) == (len(sizes), sum(sizes), ())


def test_no_credential_or_code_reaches_a_result_a_log_or_the_ledger(workspace, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    workspace.notebooks[f"/{TOKEN}"] = "spark.sql('SELECT * FROM t WHERE a_telling_filter')"
    workspace.denied = {"pipelines"}
    result = workspace.scan()
    assert "/[hidden]" in found(result)["select_star"]
    ledger = (tmp_path / ".sentry/ledger.db").read_bytes().decode("latin-1")
    for text in (json.dumps(result.to_dict()), caplog.text, ledger):
        assert not [word for word in (TOKEN, PASSWORD, "a_telling_filter") if word in text]


@pytest.mark.parametrize("denied", ["jobs/list", "jobs/get", "pipelines/p", "/etl/load"])
def test_after_a_refusal_the_scan_goes_on_but_judges_no_orphans(workspace, denied):
    workspace.denied = {denied}
    result = workspace.scan()
    assert [gap.reason for gap in result.sources[0].partial] == ["refused (PERMISSION_DENIED)"]
    assert "orphan_notebook" in result.sources[0].not_judged
    assert "orphan_notebook" not in found(result)
    assert "select_star" in found(result)


@pytest.mark.parametrize("cap", [{"max_requests": 3}, {"max_bytes": 400}])
def test_a_cap_ends_the_requests_and_resolves_nothing(workspace, cap):
    before = found(workspace.scan())
    workspace.requests.clear()
    result = workspace.scan(**cap)
    assert len(workspace.requests) <= 4
    assert {gap.collection for gap in result.sources[0].partial} >= {"notebooks", "views", "models"}
    assert (found(result), result.resolved) == (before, ())


def test_a_refused_folder_keeps_its_findings_while_others_resolve(workspace):
    workspace.scan()
    workspace.denied, workspace.views = {"/Users"}, {}
    result = workspace.scan()
    assert found(result)["orphan_notebook"] == ["/Users/x/stray"]
    assert [f.heuristic for f in result.resolved] == ["gold_direct_write", "select_star"]


def test_a_workspace_that_refuses_everything_is_an_error_or_one_failed_source(workspace):
    workspace.denied = {"*"}
    with pytest.raises(ReadError, match="Nothing could be read"):
        workspace.scan()
    result = workspace.scan(paths=["."])
    assert [source.failed for source in result.sources] == [False, True]
    assert result.verdict == "needs_human"
