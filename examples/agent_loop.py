"""An agent's loop, played on Delta tables in a temporary folder. It needs no warehouse.

    python examples/agent_loop.py

The agent is scripted, and makes the calls that a model would make over MCP.
"""

import tempfile
from pathlib import Path

import duckdb
from deltalake import DeltaTable, write_deltalake

from sentry_dagster import Sentry
from sentry_dagster import agent_tools as tools
from sentry_dagster.reports.pull_request import pull_request_markdown

ORDERS, CANDIDATE = "main.sales.orders", "main.sales_pr_42.orders"
CONFIG = """
backend: {type: delta, root: lake}
tables:
  main.sales.orders: {keys: [order_id], segment_by: [region]}
lineage:
  edges:
    main.sales.orders: [main.finance.daily_revenue]
    main.finance.daily_revenue: ["dashboard:Revenue"]
  owners: {main.sales.orders: sales-data, main.finance.daily_revenue: finance}
  tags: {main.finance.daily_revenue: [certified]}
"""
SOURCES = """
CREATE TABLE orders AS
SELECT range AS order_id, range % 25 AS store_id,
       ['APAC', 'EMEA', 'LATAM', 'NA', 'NA'][range % 5 + 1] AS region,
       (range % 90 + 9.5)::DECIMAL(10, 2) AS amount
FROM range(1000);

-- Store 0 was renamed, so it has two rows.
CREATE TABLE stores AS
SELECT range AS store_id, 'Store ' || range AS store, true AS is_current FROM range(25)
UNION ALL SELECT 0, 'Harbour kiosk', false;
"""
WITH_STORE_NAMES = "SELECT orders.*, store FROM orders JOIN stores USING (store_id)"


def folder_of(project: Path, table: str) -> Path:
    return project.joinpath("lake", *table.split("."))


def build(project: Path, table: str, query: str) -> None:
    """Stands in for the pipeline, which writes a query's result as a Delta table."""
    with duckdb.connect() as connection:
        rows = connection.execute(SOURCES).sql(query).to_arrow_table()
    write_deltalake(folder_of(project, table), rows, mode="overwrite", schema_mode="overwrite")


def decide(assessment: dict) -> None:
    answer = tools.safe_to_ship(assessment["id"])
    print(f"   verdict: {answer['verdict']}, safe_to_ship: {answer['safe_to_ship']}")
    print(f"   {tools.explain_diff(assessment['id'])['summary']}")
    for reason in answer["reasons"]:
        print(f"   - {reason}")
    print(f"   next_step: {answer['next_step']}")


def main(project: Path) -> None:
    config = project / "sentry.yml"
    config.write_text(CONFIG)
    build(project, ORDERS, "FROM orders")
    tools.configure(config)

    print("1. Before it edits, the agent asks who reads the table, and how to get back.")
    for consumer in tools.whats_downstream(ORDERS)["downstream"]:
        print(f"   {consumer['kind']} {consumer['name']}, owned by {consumer['owner'] or 'nobody'}")
    print(f"   {tools.rollback_plan(ORDERS)['sql']}")

    print("\n2. It previews a DELETE that it takes for tidying up.")
    decide(tools.preview_write("DELETE FROM {{target}} WHERE amount < 20", ORDERS))
    live = DeltaTable(folder_of(project, ORDERS))
    print(f"   Production still has {live.count():,} rows, at version {live.version()}.")

    print("\n3. It adds each store's name in pull request 42. The join fans out.")
    build(project, CANDIDATE, WITH_STORE_NAMES)
    decide(tools.assess_change([ORDERS], pr=42))

    print("\n4. It fixes the join. A certified table reads the orders, so its owners decide.")
    build(project, CANDIDATE, f"{WITH_STORE_NAMES} WHERE is_current")
    fixed = tools.assess_change([ORDERS], pr=42)
    decide(fixed)

    print("\n5. This is the comment that they see on the pull request.\n")
    with Sentry(config) as sentry:
        print(pull_request_markdown(sentry.assessment(fixed["id"]), max_bytes=60_000))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
