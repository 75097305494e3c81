import re
import shlex
import shutil
from decimal import Decimal
from pathlib import Path

import dagster as dg
import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from sentry_dagster.demo.folder import write_project
from sentry_dagster.demo.model import Demo
from sentry_dagster.demo.report import demo_document
from sentry_dagster.errors import ConfigError
from sentry_dagster.model.codec import load
from sentry_dagster.reports.terminal import to_terminal
from tests.support.cli import run
from tests.support.lake import ORDERS

pytestmark = pytest.mark.xdist_group("demo")
ROOT = Path(__file__).parents[2]
READERS = ["main.ml.customer_features", "main.sales.daily_revenue"]


def orders_at(folder, version):
    return pa.table(DeltaTable(Path(folder, "lake/main/sales/orders"), version=version).scan())


@pytest.mark.slow
def test_the_fan_out_is_blocked_revenue_waits_and_the_rollback_clears_it(demo):
    first, ordinary, fan_out, alone, rollback, rebuild = scenes = demo["scenes"][:6]
    assert [scene["success"] for scene in scenes] == [True, True, False, False, True, True]
    assert "main.sales.products" in first["materialized"]
    assert set(ordinary["checks"].values()) == {True}
    assert "assertions" in ordinary["checks"]
    assert [name for name, passed in fan_out["checks"].items() if not passed] == [
        "duplicate_keys",
        "load_anomaly",
        "policy",
    ]
    assert (fan_out["halted"], alone["halted"], rebuild["materialized"]) == (
        READERS,
        READERS[1:],
        READERS,
    )
    assert ordinary["revenue_version"] == alone["revenue_version"] < rebuild["revenue_version"]
    assert rollback["checks"]["policy"]

    bad, good = orders_at(demo["folder"], 2), orders_at(demo["folder"], 1)
    repeated = bad.num_rows - len(bad["order_id"].unique())
    assert fan_out["assessment"]["diff"]["keys"]["duplicate"]["new"] == repeated > 0
    assert Decimal(rebuild["revenue"]) == sum(good["amount"].to_pylist())
    assert good.num_rows == pytest.approx(100_000, rel=0.01)
    text = to_terminal(demo_document(load(Demo, demo)))
    assert all(
        said in text
        for said in (f"{repeated:,} new duplicate keys", "region = APAC", "is not rebuilt")
    )


@pytest.mark.slow
def test_a_load_in_cents_is_held_by_the_history_alone_as_the_readme_says(demo):
    cents, rollback = demo["scenes"][6:]
    assert [name for name, passed in cents["checks"].items() if not passed] == [
        "load_anomaly",
        "policy",
    ]
    assert (cents["halted"], rollback["checks"]["policy"]) == (READERS, True)
    finding = cents["assessment"]["summary"].partition(" 1,100 rows")[0]
    assert f"\n{finding}\n" in (ROOT / "README.md").read_text()


@pytest.mark.slow
def test_each_command_of_the_runbook_works_on_the_demo(demo, tmp_path):
    folder = shutil.copytree(demo["folder"], tmp_path / "shop")
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/runbook.md").read_text(), re.DOTALL)
    assert len(blocks) == 8
    for block in blocks:
        if "gate" in block:
            run("rollback", ORDERS, "--execute", cwd=folder)
        elif run("check", cwd=folder).code == 0:
            write_deltalake(
                folder / "lake/main/sales/orders", orders_at(folder, 0)[:9], mode="append"
            )
        id = run("check", ORDERS, "--format", "json", cwd=folder).json["id"]
        for line in block.replace(" ID", f" {id}").splitlines():
            result = run(*shlex.split(line)[1:], cwd=folder)
            assert result.code == 0, (line, result.err)


def test_it_starts_again_in_its_own_folder_but_never_over_someones_work(tmp_path):
    write_project(tmp_path)
    assert (tmp_path / "assets/orders.py").read_text() == (ROOT / "assets/orders.py").read_text()
    (tmp_path / "lake").mkdir()
    write_project(tmp_path)
    assert not (tmp_path / "lake").exists()
    (tmp_path / "sentry.yml").write_text("# mine")
    with pytest.raises(ConfigError, match="has been edited"):
        write_project(tmp_path)
    (tmp_path / "other/lake").mkdir(parents=True)
    with pytest.raises(ConfigError, match="not the demo's"):
        write_project(tmp_path / "other")
    (tmp_path / ".demo.json").write_text("{")
    with pytest.raises(ConfigError, match="not as the demo wrote it"):
        write_project(tmp_path)
    assert (tmp_path / "sentry.yml").read_text() == "# mine"


@pytest.mark.slow
def test_no_two_nodes_of_the_graph_have_the_same_name(demo):
    with dg.DagsterInstance.from_config(f"{demo['folder']}/.dagster") as instance:
        names = [key.path[-1] for key in instance.all_asset_keys()]
    assert len(set(names)) == len(names) == 6
