import re
import socket
import sys

import dagster as dg
import httpx
import pytest

from sentry_dagster import ConfigError, Verdict, build_publish_assets, protect, run_project
from sentry_dagster.reports.running import run_document
from sentry_dagster.reports.terminal import to_terminal
from tests.support.cli import run
from tests.support.lake import FAN_OUT, ORDERS, Lake, orders
from tests.support.manual import DOCS, commands
from tests.support.runs import T, accepted, asset, chain
from tests.support.sensors import dagster_home, eventually, serving
from tests.support.webhook import webhook_server

pytestmark = pytest.mark.slow

DEFINITIONS = """
import dagster as dg
from sentry_dagster import protect

print("Loading")

class Size(dg.Config):
    rows: int = 1

@dg.asset(deps=[["main", "sales", "orders"]], group_name="finance", owners=["team:finance"])
def revenue(config: Size):
    print("Adding up")
    if not config.rows:
        raise ValueError("No rows")

@dg.asset(deps=[revenue])
def forecast(): ...

defs = protect(dg.Definitions(assets=[revenue, forecast], executor=dg.in_process_executor))
"""
NO_ROWS = "ops: {revenue: {config: {rows: 0}}}"


def project(lake):
    lake.write(orders())
    lake.configure(sensors={"drift": {"enabled": False}})
    (lake.folder / "definitions.py").write_text(DEFINITIONS)
    (lake.folder / "no_rows.yaml").write_text(NO_ROWS)
    return lambda *arguments: run("run", *arguments, cwd=lake.folder)


@pytest.fixture
def here(lake, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.delitem(sys.modules, "definitions", raising=False)
    yield project(lake)
    sys.modules.pop("definitions", None)


def test_it_exits_on_the_verdicts_and_prints_only_its_report(lake, here, monkeypatch):
    ran = here("--format", "json")
    assert (ran.code, ran.json["verdict"], ran.json["tables"][0]["table"]) == (0, "pass", ORDERS)
    assert "Adding up" in ran.err

    lake.append(FAN_OUT)
    monkeypatch.setenv("GITHUB_OUTPUT", str(lake.folder / "outputs"))
    ran = here("--select", "+revenue")
    assert (ran.code, ran.out.splitlines()[0]) == (1, "BLOCK 1 table checked, 1 held")
    assert "sentry-dagster show " in ran.out
    assert (lake.folder / "outputs").read_text() == f'verdict=block\nheld=["{ORDERS}"]\n'


def test_a_step_that_fails_is_an_error_though_every_check_passed(here):
    ran = here("--run-config", "no_rows.yaml")
    assert (ran.code, ran.out.split()[0]) == (2, "ERROR")
    assert "The step revenue failed: ValueError: No rows" in ran.out


@pytest.mark.parametrize(
    "files",
    [
        {"workspace.yaml": "load_from: [{python_file: definitions.py}]"},
        {"pyproject.toml": '[tool.dagster]\nmodule_name = "definitions"'},
        {"pyproject.toml": '[project]\nname = "shop"'},
    ],
)
def test_it_finds_the_project_as_dagster_does(lake, here, files):
    for name, text in files.items():
        (lake.folder / name).write_text(text)
    assert here("--checks-only").code == 0


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        (["--select", "revenue"], "No check would run"),
        (["--select", "+revnue"], "cannot be used"),
        (["--select", "(("], "cannot be used"),
        (["--definitions", "absent.py"], "There is no file"),
        (["--definitions", "absent_module"], "Cannot load absent_module"),
        (["--location", "other"], "no code location 'other'"),
        (["--tag", "nightly"], "not a tag"),
        (["--run-config", "sentry.yml"], "Dagster refused the run"),
        (["--url", "http://127.0.0.1:9"], "Say what to run"),
        (["--url", "127.0.0.1", "--checks-only"], "should be Dagster's address"),
    ],
)
def test_what_cannot_be_run_is_refused(here, arguments, error):
    ran = here(*arguments)
    assert (ran.code, ran.out) == (2, "")
    assert error in ran.err


def test_definitions_with_no_checks_are_refused():
    with pytest.raises(ConfigError, match="No check would run"):
        run_project(dg.Definitions(assets=chain()))


def test_the_selection_that_a_refusal_advises_reaches_a_distant_table(lake):
    lake.write(orders())
    defs = protect(dg.Definitions(chain()), lake.configure())
    with pytest.raises(ConfigError, match="No check would run") as refusal:
        run_project(defs, select="+d2")
    advised = re.search("as in '(.+?)'", str(refusal.value))[1].replace("name", "d2")
    assert run_project(defs, select=advised, checks_only=True).exit_code() == 0


def test_checks_that_the_run_never_reached_are_a_failure(lake):
    accepted(lake)
    broken = dg.asset(key=T)(lambda: 1 / 0)
    result = run_project(protect(dg.Definitions(assets=[broken]), lake.config))
    assert (result.verdict, result.exit_code()) == (None, 2)
    assert result.faults[-1] == "The checks of main/sales/orders did not run."


@pytest.mark.parametrize(
    ("mode", "codes"), [("enforce", [1, 1, 0]), ("observe", [0, 0, 0])], ids=["enforce", "observe"]
)
def test_fail_on_sets_the_threshold_and_a_hold_is_no_fault(lake, mode, codes):
    accepted(lake, mode=mode)
    lake.delta().delete("order_id < 500")
    defs = protect(dg.Definitions(assets=chain()), lake.config)
    result = run_project(defs, select="main/sales/orders, d2")
    assert (result.verdict, result.faults) == ("needs_human", ())
    assert result.halted == (("d2",) if mode == "enforce" else ())
    assert [result.exit_code(verdict) for verdict in list(Verdict)[1:]] == codes


def test_a_partition_is_run_with_the_checks_of_an_external_table(lake):
    accepted(lake)
    regions = dg.StaticPartitionsDefinition(["emea", "apac"])
    assets = [dg.AssetSpec(T, partitions_def=regions), asset("d1", T, partitions_def=regions)]
    instance = dg.DagsterInstance.ephemeral()
    defs = protect(dg.Definitions(assets=assets), lake.config)
    result = run_project(defs, select="+d1", partition="apac", instance=instance)
    assert result.exit_code() == 0
    assert instance.get_materialized_partitions(dg.AssetKey("d1")) == {"apac"}


@pytest.mark.parametrize(("status", "error"), [(200, "not as Dagster's"), (401, "sign-in")])
def test_a_server_that_is_not_dagster_is_named_without_its_password(here, status, error):
    with webhook_server() as server:
        server.status = status
        ran = here("--checks-only", "--url", server.url.replace("//", "//ci:hunter2@"))
    assert (ran.code, error in ran.err, "hunter2" in ran.err) == (2, True, False)


@pytest.mark.exhaustive
def test_a_deployed_instance_runs_it_and_ci_needs_no_ledger(tmp_path, tmp_path_factory):
    lake, home = Lake(tmp_path), dagster_home(tmp_path_factory.mktemp("home"))
    project(lake)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url, ci = f"http://127.0.0.1:{port}", tmp_path_factory.mktemp("ci")

    def there(*arguments):
        return run("run", "--url", url, "--format", "json", *arguments, cwd=ci)

    def answers():
        try:
            return httpx.get(f"{url}/server_info").is_success
        except httpx.TransportError:
            return False

    listen = ("-h", "127.0.0.1", "-p", port, "-f", "definitions.py")
    with serving(home, lake.folder, "dagster_webserver", *listen):
        eventually(answers, home)
        assert "No check would run" in there("--select", "group:finance").err
        assert "Did you mean" in there("--checks-only", "--location", "definition.py").err
        assert "Dagster refused" in there("--checks-only", "--run-config", lake.config).err

        [example] = [words for words in commands(DOCS / "sensors.md") if "--url" in words]
        ran = there(*example[3:], "--tag", "by=ci")
        assert (ran.code, ran.json["verdict"], ran.json["status"]) == (0, "pass", "SUCCESS")
        assert ran.json["url"] == f"{url}/runs/{ran.json['run_id']}"

        ran = there("--select", '+owner:"team:finance"', "--run-config", tmp_path / "no_rows.yaml")
        assert (ran.code, ran.json["verdict"]) == (2, None)
        assert ran.json["faults"] == ["The step revenue failed: ValueError: No rows"]

        lake.append(FAN_OUT)
        ran = there("--select", 'key:"main/sales/orders" or key:"forecast"')
        [table] = ran.json["tables"]
        assert (ran.code, table["verdict"], table["version"], table["held"]) == (
            1,
            "block",
            1,
            True,
        )
        assert (ran.json["halted"], ran.json["faults"]) == (["forecast"], [])

        ran = there("--checks-only", "--timeout", "0")
        assert (ran.code, "left running" in ran.json["faults"][-1]) == (2, True)
    assert list(ci.iterdir()) == []


def test_a_table_and_its_staged_load_are_told_apart(lake):
    lake.write(orders())
    lake.write(orders(0, 10), "main.sales_staging.orders")
    staged = dg.asset(key="staged")(lambda: None)
    assets = [staged, *build_publish_assets(ORDERS, staged, lake.configure())]
    ran = run_project(protect(dg.Definitions(assets), lake.config), checks_only=True)
    assert {(t.table, t.staged, t.held) for t in ran.tables} == {
        (ORDERS, False, False),
        (ORDERS, True, True),
    }
    report = to_terminal(run_document(ran))
    assert report.startswith("NEEDS HUMAN 1 table and 1 staged load checked, 1 held")
    assert f"staged load of {ORDERS}" in " ".join(report.split())
