"""A real `dbt build`, on DuckDB, with a protected model in the middle of its project."""

import sys
from pathlib import Path

import dagster as dg
import duckdb
import pytest
from dagster_dbt import DbtCliResource, dbt_assets

from sentry_dagster import dbt_build, protect
from tests.support.runs import run

pytestmark = pytest.mark.slow

FILES = {
    "dbt_project.yml": """
name: shop
profile: shop
flags: {send_anonymous_usage_stats: false}
models: {+materialized: table}
""",
    "profiles.yml": """
shop:
  target: test
  outputs:
    test: {type: duckdb, path: shop.duckdb, config_options: {autoinstall_known_extensions: false}}
""",
    "models/staged.sql": "select range as id from range(100), range({{ var('copies', 1) }}) t(n)",
    "models/orders.sql": "select * from {{ ref('staged') }}",
    "models/revenue.sql": "select id, {{ var('batch', 0) }} as batch from {{ ref('orders') }}",
    "models/other.sql": "select 1 as id, {{ var('batch', 0) }} as batch",
    "models/schema.yml": """
models:
  - name: other
    columns:
      - name: id
        data_tests: [{relationships: {arguments: {to: "ref('revenue')", field: id}}}]
  - name: revenue
    columns:
      - name: id
        data_tests: [{relationships: {arguments: {to: "ref('orders')", field: id}}}]
""",
    "tests/no_gaps.sql": "from {{ ref('staged') }} anti join {{ ref('other') }} on true",
}


def test_a_build_stops_at_a_held_model_and_goes_on_once_it_is_repaired(lake):
    for name, text in FILES.items():
        (lake.folder / name).parent.mkdir(exist_ok=True)
        (lake.folder / name).write_text(text)
    dbt = DbtCliResource(lake.folder, dbt_executable=str(Path(sys.executable).with_name("dbt")))
    manifest = dbt.cli(["parse"], target_path=Path("target")).wait().target_path / "manifest.json"
    variables, tested = [], []

    @dbt_assets(manifest=manifest)
    def shop(context: dg.AssetExecutionContext, dbt: DbtCliResource):
        if "plain" in context.run.tags:
            build = dbt.cli(["build", "--vars", variables[-1]], context=context)
        else:
            build = dbt_build(context, dbt, "--vars", variables[-1])
        yield from build.stream()
        nodes = [
            result["unique_id"] for result in build.get_artifact("run_results.json")["results"]
        ]
        tested.append(sorted(n.split(".")[2].split("_id_")[0] for n in nodes if n[:4] == "test"))

    config = lake.configure(
        backend={"type": "duckdb", "path": "shop.duckdb"},
        tables={"shop.main.orders": {"key": "id"}},
    )
    defs = protect(dg.Definitions([shop], resources={"dbt": dbt}), config)

    def build(batch, copies, **tags):
        variables.append(f"{{batch: {batch}, copies: {copies}}}")
        return run(defs, tags=tags)

    def batches():
        with duckdb.connect(lake.folder / "shop.duckdb") as database:
            query = "select (select max(batch) from revenue), (select max(batch) from other)"
            return database.sql(query).fetchall()[0]

    first = build(1, copies=1)
    assert (first.success, first.made) == (True, {"staged", "orders", "revenue", "other"})
    assert tested == [["no_gaps"], ["relationships_other", "relationships_revenue"]]
    assert len(first.checks) == 6

    held = build(2, copies=2, plain="")
    assert (held.success, held.made) == (False, {"staged", "orders", "other"})
    assert held.failed_checks >= {"policy", "duplicate_keys"}
    assert batches() == (1, 2)

    assert build(3, copies=1).success
    assert batches() == (3, 3)
