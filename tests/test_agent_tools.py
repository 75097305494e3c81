# ruff: noqa: F811
import json
import runpy
import sys
from pathlib import Path

import anyio
import duckdb
import pytest
from mcp import Client, StdioServerParameters

from sentry_dagster import agent_tools as tools
from tests.support.datahub import FEATURES, hub  # noqa: F401
from tests.support.lake import FAN_OUT, ORDERS, orders
from tests.support.manual import DOCS, commands
from tests.support.previews import MERGE, UPDATES, scratch, shop  # noqa: F401

CANDIDATE = "main.sales_pr_7.orders"
APAC = "DELETE FROM {{target}} WHERE region = 'APAC'"


@pytest.fixture(autouse=True)
def _in_the_lake(lake, scratch, monkeypatch):
    monkeypatch.chdir(lake.folder)
    monkeypatch.setattr(tools, "_config", None)
    lake.configure()


@pytest.mark.parametrize(
    ("tool", "arguments", "said"),
    [
        (tools.whats_downstream, {"table": "main.sales.order"}, f"Did you mean '{ORDERS}'"),
        (tools.whats_downstream, {"table": ORDERS, "dept": 1}, "takes table, depth"),
        (tools.whats_downstream, {"table": ORDERS, "depth": 0}, "1 or more"),
        (tools.rollback_plan, {"table": "main.sales.order"}, f"Did you mean '{ORDERS}'"),
        (tools.rollback_plan, {}, "table: missing"),
        (tools.preview_write, {"sql": "DROP TABLE a", "target": ORDERS}, "DROP cannot"),
        (tools.assess_change, {"tables": []}, "nothing to assess"),
        (tools.assess_change, {"tables": [ORDERS]}, "needs a pull request"),
        (tools.explain_diff, {}, "Give `assessment_id`"),
        (tools.explain_diff, {"table": ORDERS}, "has no assessment"),
        (tools.safe_to_ship, {"assessment_id": "x" * 10**5}, "no assessment"),
        (tools.write_back, {"table": ORDERS}, "Agents may not"),
    ],
)
def test_errors_come_back_as_values(tool, arguments, said):
    reply = tool(**arguments)
    assert list(reply) == ["error"]
    assert said in reply["error"]
    assert len(reply["error"]) < 2000


def test_the_rollback_plan_restores_the_version_of_now(shop):
    shop.append(orders(1000, 1001))
    plan = tools.rollback_plan(ORDERS)
    assert plan["sql"] == "RESTORE TABLE `main`.`sales`.`orders` TO VERSION AS OF 1"


@pytest.mark.slow
@pytest.mark.parametrize("moved", [ORDERS, CANDIDATE])
def test_shipping_is_unsafe_once_either_table_has_moved(lake, moved):
    for table in (ORDERS, CANDIDATE):
        lake.write(orders(0, 500), table)
        lake.append(orders(500, 1000), table)
    id = tools.assess_change([ORDERS], pr=7)["id"]
    lake.delta(moved).optimize.compact()
    assert tools.safe_to_ship(id)["safe_to_ship"] is True
    lake.append(orders(1000, 1001), moved)
    answer = tools.safe_to_ship(id)
    assert answer["safe_to_ship"] is False
    assert answer["reasons"] == [f"{moved} has changed since this assessment."]
    assert "assess_change again" in answer["next_step"]


@pytest.mark.slow
def test_a_preview_is_out_of_date_once_a_table_that_it_read_has_moved(shop):
    id = tools.preview_write(MERGE, ORDERS)["id"]
    assert tools.safe_to_ship(id)["safe_to_ship"] is True
    shop.drop(UPDATES)
    assert "preview_write again" in tools.safe_to_ship(id)["next_step"]


@pytest.mark.slow
def test_shipping_is_unsafe_once_the_policy_or_the_settings_are_edited(shop):
    shop.write(orders(), CANDIDATE)
    audited = shop.sentry().audit(ORDERS, CANDIDATE).id
    ids = [audited, tools.preview_write(MERGE, ORDERS)["id"]]
    ids.append(tools.assess_change([ORDERS], pr=7)["id"])
    tools.configure()
    shop.configure(agents={"max_reply_size": "9KB"})
    assert all(tools.safe_to_ship(id)["safe_to_ship"] for id in ids)
    for edit in [
        {"policy": {"rules": [{"when": {"context": "review"}, "then": "block"}]}},
        {"lineage": {"tags": {ORDERS: {"certified": "true"}}}},
        {"tables": {ORDERS: {"keys": ["order_id", "region"]}}},
    ]:
        shop.configure(**edit)
        for step in ("restart the server", "out of date"):
            for answer in map(tools.safe_to_ship, ids):
                assert (answer["safe_to_ship"], step in answer["next_step"]) == (False, True)
            tools.configure()


@pytest.mark.slow
def test_a_table_without_versions_is_seen_to_move(lake):
    def change(sql):
        with duckdb.connect(lake.folder / "shop.duckdb") as connection:
            connection.execute(sql)

    change(f"CREATE TABLE orders AS {orders()}; CREATE TABLE bad AS SELECT 1 AS id")
    lake.configure(backend={"type": "duckdb", "path": "shop.duckdb"}, tables={})
    sql = "DELETE FROM orders WHERE order_id IN (SELECT id FROM bad)"
    id = tools.preview_write(sql, "orders", ["order_id"])["id"]
    assert tools.safe_to_ship(id)["safe_to_ship"] is True
    change("UPDATE orders SET region = 'NA' WHERE order_id = 0; UPDATE bad SET id = 2")
    assert len(tools.safe_to_ship(id)["reasons"]) == 2


@pytest.mark.slow
def test_only_a_persons_approval_makes_a_held_change_safe(shop):
    sentry = shop.sentry(lineage={"owners": {ORDERS: "sales"}})
    id = tools.preview_write(APAC, ORDERS)["id"]
    answer = tools.safe_to_ship(id)
    assert answer["safe_to_ship"] is False
    assert f"ask sales to review assessment {id}" in answer["next_step"]
    sentry.approve(id, by="sales", reason="Test orders")
    assert tools.safe_to_ship(id)["safe_to_ship"] is True


def test_a_missing_candidate_is_never_safe(shop):
    reply = tools.assess_change([ORDERS], pr="7")
    assert f"{CANDIDATE} does not exist" in reply["tables"][0]["error"]
    assert tools.safe_to_ship(reply["id"])["safe_to_ship"] is False


@pytest.mark.slow
@pytest.mark.parametrize("allowed", [False, True])
def test_no_field_carries_a_cell_value_unless_that_is_allowed(lake, allowed):
    """Each value would surface by another way: as a key, a segment, a sample, a total, a file."""
    values = ["key-0", "zone-0", "cell-0", "9182736"]
    rows = """select 'key-' || range as id, 'zone-' || range % 4 as zone, 'cell-' || range as note,
        {} as balance from range({})"""
    lake.write(rows.format(0, 40), partition_by=["zone"])
    lake.write(f"{rows.format(0, 40)} union all {rows.format(9182736, 1)}", CANDIDATE)
    tables = {ORDERS: {"keys": "id", "segment_by": "zone"}}
    sentry = lake.sentry(tables=tables, agents={"cell_values": allowed})
    replies = [
        tools.assess_change([ORDERS], pr=7),
        tools.preview_write("DELETE FROM {{target}} WHERE zone = 'zone-0'", ORDERS),
    ]
    repeated = (
        "SELECT * FROM {{target}} WHERE zone = 'zone-0' UNION ALL SELECT id || 'x', 'other', "
    )
    repeated += "note, 0 FROM {{target}}"
    replies.append(tools.preview_write("INSERT INTO {{target}} " + repeated, ORDERS))
    assert bool(replies[-1]["tables"][0]["diff"]["keys"]["segments"]) == allowed
    for failing in ("balance = note", "note = raise_error(note)", "id = to_timestamp(note, 'MM')"):
        replies.append(tools.preview_write("UPDATE {{target}} SET " + failing, ORDERS))
        assert "failed in the sandbox" in replies[-1]["error"]
    sentry.check()
    next(lake.path().glob("zone=zone-0/*.parquet")).unlink()
    lost = [tools.assess_change([ORDERS], pr=7), tools.preview_write("DELETE FROM orders", ORDERS)]
    assert [("zone-0" in json.dumps(reply)) for reply in lost] == [allowed, allowed]
    lake.write(rows.format(1, 40), partition_by=["zone"])
    for id in [sentry.check().id, *(reply["id"] for reply in replies + lost if "id" in reply)]:
        replies += [tools.explain_diff(id), tools.safe_to_ship(id)]
    text = json.dumps(replies)
    assert "1 new duplicate key" in text
    assert [value for value in values if value in text] == (values if allowed else [])


def test_a_reply_is_cut_to_size_and_says_so(lake):
    readers = [f"main.reports.{'long_name_' * 5}{number}" for number in range(1500)]
    lake.configure(lineage={"edges": {ORDERS: readers}}, agents={"max_reply_size": "5KB"})
    reply = tools.whats_downstream(ORDERS)
    assert len(json.dumps(reply)) <= 5000
    assert len(reply["downstream"]) + reply["omitted"]["downstream"] == reply["count"] == 1500


def over_stdio(lake, *calls):
    """Start a server, and give its tools' arguments by name and the result of each call."""
    arguments = ["-m", "sentry_dagster", *commands(DOCS / "agents.md")[0]]
    server = StdioServerParameters(command=sys.executable, args=arguments, cwd=lake.folder)

    async def session():
        async with Client(server) as client:
            listed = (await client.list_tools()).tools
            offered = {tool.name: list(tool.input_schema["properties"]) for tool in listed}
            return offered, [await client.call_tool(name, given) for name, given in calls]

    return anyio.run(session)


@pytest.mark.slow
def test_the_server_speaks_mcp_and_its_ids_survive_a_restart(shop, hub):
    shop.write(f"{orders()} union all {FAN_OUT}", CANDIDATE)
    offered, (previewed, assessed, plan, *errors) = over_stdio(
        shop,
        ("preview_write", {"sql": APAC, "target": ORDERS}),
        ("assess_change", {"tables": [ORDERS], "pr": 7}),
        ("rollback_plan", {"table": ORDERS}),
        ("whats_downstream", {"table": "main.sales.order"}),
        ("whats_downstream", {"table": ORDERS, "dept": 1}),
        ("write_back", {"table": ORDERS}),
        ("approve", {}),
    )
    assert offered == {
        "whats_downstream": ["table", "depth", "columns"],
        "rollback_plan": ["table"],
        "preview_write": ["sql", "target", "keys"],
        "assess_change": ["tables", "candidates", "pr"],
        "explain_diff": ["assessment_id", "table"],
        "safe_to_ship": ["assessment_id"],
    }
    assert (previewed.is_error, previewed.structured_content["verdict"]) == (False, "needs_human")
    assert plan.structured_content["version"] == 0
    for result in errors:
        assert (result.is_error, list(json.loads(result.content[0].text))) == (True, ["error"])

    shop.configure(lineage=hub.lineage, write_back={"to": "datahub"}, agents={"write_back": True})
    id = {"assessment_id": assessed.structured_content["id"]}
    warn = ("write_back", {"table": ORDERS, "columns": ["region"]})
    _, (safe, explained, _) = over_stdio(shop, ("safe_to_ship", id), ("explain_diff", id), warn)
    assert safe.structured_content["safe_to_ship"] is False
    assert "40 new duplicate keys" in explained.structured_content["summary"]
    assert hub.tags[FEATURES] == {"sentry-breaking"}


@pytest.mark.slow
def test_the_example_plays_the_agent_loop(capsys):
    script = Path(__file__).parents[1] / "examples/agent_loop.py"
    runpy.run_path(str(script), run_name="__main__")
    out = capsys.readouterr().out
    steps = [
        "verdict: needs_human",
        "Production still has 1,000 rows, at version 0.",
        "verdict: block",
        "40 new duplicate keys",
        "verdict: needs_human",
        "Stop, and ask finance and sales-data to review",
        "From sentry-dagster",
    ]
    for step in steps:
        _, found, out = out.partition(step)
        assert found, step
