import os
import signal
import subprocess
import sys

import pyarrow.parquet as pq
import pytest

from tests.support.cli import run
from tests.support.lake import FAN_OUT, ORDERS, arrow, orders
from tests.support.sites import DuckDBSite

DELTA = "lake/main/sales/orders"
MAIN = "import sys; from sentry_dagster.cli.main import main; code = main(sys.argv[1:]); "


@pytest.fixture
def folder(lake):
    lake.write(orders())
    lake.append(FAN_OUT)
    pq.write_table(arrow(orders()), lake.folder / "o'rders [1].parquet")
    pq.write_to_dataset(arrow(orders()), lake.folder / "export", partition_cols=["region"])
    (lake.folder / "notes.json").write_text("a,b")
    return lake.folder


def diff(folder, *arguments):
    return run("diff", *arguments, "--format", "json", cwd=folder).json


@pytest.mark.parametrize("base", [f"{DELTA}@v0", "o'rders [1].parquet", "export"])
def test_paths_need_no_configuration(folder, base):
    (folder / "sentry.yml").write_text("not: [valid")
    found = diff(folder, base, DELTA, "--key", "order_id")
    assert (found["format"], found["rows"]["added"], found["rows"]["unchanged"]) == (1, 40, 1000)
    assert found["segments"][0]["value"] == "APAC"


def test_a_name_brings_its_settings_and_a_flag_replaces_one(lake, folder):
    lake.configure(tables={ORDERS: {"keys": "order_id", "where": "order_id < 100"}})
    found = diff(folder, "export", ORDERS)
    assert (found["keys"]["duplicate"]["new"], found["rows"]["base"]) == (25, 100)
    found = diff(folder, f"{ORDERS}@v0", ORDERS, "--where", "")
    assert (found["keys"]["duplicate"]["new"], found["base"]["version"]) == (40, 0)


def test_a_large_accepted_base_is_not_counted_again(lake, monkeypatch):
    monkeypatch.setattr("sentry_dagster.features.table_diff.workflow._WORTH_THE_LEDGER", 0)
    lake.write(orders())
    [old_file], sides = lake.path().glob("*.parquet"), (f"{ORDERS}@v0", ORDERS)
    lake.configure()
    assert diff(lake.folder, *sides)["notes"] == []
    assert not (lake.folder / ".sentry").exists()
    lake.configure(ledger="sqlite:///sentry.yml/db")
    assert "counted afresh" in diff(lake.folder, *sides)["notes"][0]
    lake.sentry(tables={ORDERS: {"keys": "order_id"}}).check()
    lake.append(orders(1000, 1100))
    assert diff(lake.folder, *sides, "--where", "order_id < 10")["rows"]["base"] == 10
    old_file.write_bytes(bytes(old_file.stat().st_size))
    assert diff(lake.folder, *sides)["columns"]["amount"]["sum"]["candidate"] == "27500.00"


def test_every_flag_reaches_the_diff(tmp_path):
    pq.write_table(
        arrow("select range id, 100 cost, 1 n, 'a' loaded from range(400)"), tmp_path / "a.parquet"
    )
    pq.write_table(
        arrow("select range id, 101 price, 2 n, 'b' loaded from range(400)"), tmp_path / "b.parquet"
    )
    flags = "-k id --rename cost=price --tolerance price=1% --tolerance n=1 --ignore loaded"
    more = "--sample-pct 50 --max-samples 0 --segment-by n --memory-limit 500MB"
    found = diff(tmp_path, "a.parquet", "b.parquet", *flags.split(), *more.split())
    assert (found["rows"]["changed"], found["sample_pct"]) == (0, 50)


def test_a_duckdb_table_is_compared_with_a_path(lake, folder):
    DuckDBSite(folder / "shop.duckdb").execute(f"create table sales.orders as {orders()}")
    lake.configure(backend={"type": "duckdb", "path": "shop.duckdb"})
    assert diff(folder, ORDERS, DELTA)["keys"]["duplicate"]["new"] == 40


def test_it_exits_zero_whatever_it_finds(folder):
    ran = run("diff", f"{DELTA}@v0", DELTA, "--key", "order_id", cwd=folder)
    assert (ran.code, "APAC" in ran.out) == (0, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.parquet"], "There is no file or folder missing.parquet"),
        (["main.sales.order"], "Did you mean 'main.sales.orders'"),
        (["notes.json"], "not a Parquet file"),
        (["./lake"], "not a table, but contains one"),
        (["export@v1"], "no versions"),
        ([f"{DELTA}@v9"], "The latest is 1"),
        ([""], "A side is empty"),
        ([DELTA, "--key", "orderid"], "Did you mean 'order_id'"),
        ([DELTA, "--key", "order_id", "--ignore", "ORDER_ID"], "cannot be ignored"),
        ([DELTA, "--tolerance", "region=1"], "not a number"),
        ([DELTA, "--tolerance", "amount"], "needs two parts"),
        ([DELTA, "--tolerance", "amount=lots"], "write a number"),
        ([DELTA, "--tolerance", "amount=nan"], "finite"),
        ([DELTA, "--rename", "regoin=area"], "Did you mean 'region'"),
        ([DELTA, "--sample-pct", "0"], "above 0"),
        ([DELTA, "--where", "amount >"], "cannot be parsed"),
    ],
)
def test_bad_input_is_explained(lake, folder, arguments, message):
    lake.configure()
    ran = run("diff", DELTA, *arguments, cwd=folder)
    assert (ran.code, ran.out) == (2, "")
    assert message in ran.err


@pytest.mark.slow
def test_it_loads_nothing_heavy(folder):
    heavy = "print({'dagster', 'pandas', 'pyarrow', 'sqlalchemy', 'sqlglot'} & set(sys.modules))"
    command = [sys.executable, "-c", MAIN + heavy, "diff", f"{DELTA}@v0", DELTA]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    assert done.stdout.endswith("set()\n")


@pytest.mark.slow
def test_a_long_diff_shows_progress_and_ctrl_c_leaves_nothing_behind(lake):
    endless = "create view a as select hash(range) id from range(100000000000000)"
    DuckDBSite(lake.folder / "shop.duckdb").execute(endless)
    lake.configure(backend={"type": "duckdb", "path": "shop.duckdb"})
    (spill := lake.folder / "spill").mkdir()
    handler = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); "
    command = [sys.executable, "-c", handler + MAIN + "sys.exit(code)", "diff", "a", "a"]
    place = {"cwd": lake.folder, "env": {**os.environ, "TMPDIR": str(spill)}}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **place) as process:
        try:
            assert any(line.startswith("Reading") for line in process.stderr)
            assert list(spill.iterdir())
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
        finally:
            process.kill()
    assert not list(spill.iterdir())
