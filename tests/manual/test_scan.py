"""The examples of docs/scan.md."""

import pytest

from tests.support.cli import run
from tests.support.manual import DOCS, block, commands
from tests.support.scanning import FakeWorkspace, serving, write

pytestmark = pytest.mark.slow

PAGE = DOCS / "scan.md"
STAR = "SELECT * FROM t"


def test_each_command_scans_its_source_and_the_waiver_applies(tmp_path, monkeypatch):
    files = {"sentry.yml": "{}", "top.sql": STAR, "path/to/repo/q.sql": STAR}
    write(tmp_path, files | {"waived.sql": block(PAGE, "sql", "sentry: ignore")})
    workspace = FakeWorkspace()
    workspace.views = {"wide": STAR}
    with serving(workspace) as (url, _):
        monkeypatch.setenv("DATABRICKS_HOST", url)
        monkeypatch.setenv("DATABRICKS_TOKEN", "dummy")
        reports = [run(*words, "-f", "json", cwd=tmp_path).json for words in commands(PAGE)]
    assert [[asset["name"] for asset in r["findings"][0]["assets"]] for r in reports] == [
        ["q.sql"],
        ["path/to/repo/q.sql", "top.sql"],
        ["main.gold.wide"],
    ]


def test_the_scan_is_added_to_protected_definitions(lake, monkeypatch):
    lake.configure()
    monkeypatch.chdir(lake.folder)
    exec(block(PAGE, "python", "build_scan"), found := {})
    checks = {key.name for key in found["defs"].resolve_asset_graph().asset_check_keys}
    assert {"policy", "select_star"} <= checks
