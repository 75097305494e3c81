"""The commands around a hold, used as a person on call would."""

import shlex

import pytest

from sentry_dagster.config.load import load_config
from sentry_dagster.config.policy import default_policy
from tests.support.cli import run
from tests.support.lake import FAN_OUT, ORDERS, orders


@pytest.fixture
def cli(lake):
    lake.write(orders())
    lake.append(FAN_OUT)
    lake.configure(lineage={"edges": {ORDERS: "dashboard:Revenue"}})
    return lambda line: run(*shlex.split(line), cwd=lake.folder)


def advised(result, word):
    """The command that a report tells its reader to run."""
    line = next(line for line in result.out.splitlines() if f"sentry-dagster {word}" in line)
    return line.split("sentry-dagster", 1)[1]


def test_every_command_speaks_every_format(lake, cli):
    files = [lake.folder / f"report.{suffix}" for suffix in ("json", "md", "html")]
    expected = [
        ("check", 1, "fan-out"),
        ("status", 0, "40 new duplicate keys"),
        (f"gate {ORDERS}", 1, "fan-out"),
        (f"history {ORDERS}", 0, "assessed"),
        (f"impact {ORDERS}", 0, "Revenue"),
        (f"rollback {ORDERS}", 0, "TO VERSION AS OF 0"),
        (f"backtest {ORDERS}", 0, "40 new duplicate keys"),
        ("bypass --all --reason audit --print", 0, "reason=audit"),
        ("prune", 0, "eleted"),
    ]
    for line, code, said in expected:
        result = cli(" -o ".join([line, *(file.name for file in files)]))
        reports = [result.out, *(file.read_text().replace("\\", "") for file in files)]
        assert (result.code, [said in report for report in reports]) == (code, [True] * 4), result


def test_the_advised_rollback_clears_the_hold(cli):
    assert cli(advised(cli("check"), "rollback")).code == 0
    assert cli(f"gate {ORDERS}").code == 0


def test_the_advised_approval_clears_the_hold(cli):
    assert cli("check --fail-on block").code == 1
    assert cli(advised(cli("status"), "approve")).code == 0
    checked = cli("check --fail-on warn --format json")
    assert (checked.code, checked.json["verdict"]) == (0, "pass")
    assert checked.json["tables"][0]["freshness"]["late"] is False
    live = checked.json
    live["tables"][0]["freshness"] = None  # It depends on the clock, and is not stored.
    assert cli(f"show {checked.json['id']} --format json").json == live


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("check main.sales.order", f"Did you mean '{ORDERS}'?"),
        ("gate main.sales.order", "not a protected table"),
        ("check --config nowhere.yml", "Cannot read"),
        ("approve 123 --by x --reason y", "no assessment '123'"),
        ("bypass --reason x", "--all"),
        ("bypass --all", "--reason"),
        ("bypass --all --reason x --for 30d", "up to 7 days"),
        ("init --backend oracle --config new/sentry.yml", "delta, databricks"),
        ("init --schema main.nothing --config new/sentry.yml", "no table"),
    ],
)
def test_a_mistake_exits_2_with_its_remedy(cli, line, said):
    result = cli(line)
    assert (result.code, result.out) == (2, "")
    assert said in result.err
    assert "Traceback" not in result.err


def test_init_writes_files_that_load_in_observe_mode_and_never_overwrites(tmp_path):
    assert "sentry-dagster init" in run("check", cwd=tmp_path).err
    assert run("init", cwd=tmp_path).code == 0
    settings = load_config(tmp_path / "sentry.yml").settings
    assert (settings.mode, settings.policy.model_dump()) == (
        "observe",
        default_policy().model_dump(),
    )
    assert "protects no table" in run("check", cwd=tmp_path).err
    (tmp_path / "sentry.yml").write_text("# mine")
    assert "Nothing was written" in run("init", cwd=tmp_path).out
    assert (tmp_path / "sentry.yml").read_text() == "# mine"


def test_init_proposes_keys_that_are_unique(lake):
    lake.write(f"select order_id % 7 as customer_id, * from ({orders()})")
    lake.write("select 1 as order_id from range(2)", "main.sales.events #1")
    assert run("init", "--schema", "main.sales", cwd=lake.folder).code == 0
    config = load_config(lake.config)
    keys = {table: config.table(table).keys for table in config.protected()}
    assert keys == {ORDERS: ("order_id",), "main.sales.events #1": ()}
    assert run("check", cwd=lake.folder).code == 0
