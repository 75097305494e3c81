import pytest
import yaml

from sentry_dagster.code_analysis.bundle import find_bundles, read_bundle
from sentry_dagster.errors import ConfigError
from tests.support.changes import files, touched

ROOT = """
    bundle: {name: shop}
    include: [resources/*.yml]
    variables:
      catalog: {default: dev}
      schema: {default: sales}
      full: {default: "${var.catalog}.${var.schema}"}
      warehouse: {lookup: {warehouse: shared}}
    targets:
      dev:
        default: true
        mode: development
        variables: {schema: "${workspace.current_user.short_name}"}
      prod:
        mode: production
        variables: {catalog: main}
        resources:
          jobs:
            nightly:
              tasks: [{task_key: orders, max_retries: 2}]
    """
JOB = """
    resources:
      jobs:
        nightly:
          name: ${bundle.name} ${bundle.target}
          parameters: [{name: into, default: "${var.full}"}]
          tasks:
            - task_key: orders
              notebook_task: {notebook_path: ../src/orders}
            - task_key: refunds
              sql_task:
                warehouse_id: ${var.warehouse}
                file: {path: ../src/refunds.sql}
                parameters: {catalog: "${var.catalog}"}
            - task_key: each
              for_each_task:
                task:
                  spark_python_task: {python_file: ../src/stock.py}
            - task_key: wheel
              python_wheel_task: {package_name: shop-etl, entry_point: main}
    """
PIPELINE = """
    resources:
      pipelines:
        gold:
          catalog: ${var.catalog}
          schema: gold
          libraries: [{glob: {include: ../gold/**}}]
    """
BUNDLE = {
    "etl/databricks.yml": ROOT,
    "etl/resources/job.yml": JOB,
    "etl/resources/pipeline.yml": PIPELINE,
    "etl/src/orders.py": """\
        # Databricks notebook source
        # MAGIC %run ./setup

        # COMMAND ----------

        from helpers.money import cents
        into = dbutils.widgets.get("into")
        spark.table("raw.shop.orders").write.saveAsTable(f"{into}.orders")
        """,
    "etl/src/setup.py": "# Databricks notebook source\nrates = open('rates.json')",
    "etl/src/refunds.sql": "INSERT INTO IDENTIFIER(:catalog || '.sales.refunds') SELECT 1",
    "etl/src/stock.py": "spark.sql('INSERT OVERWRITE main.sales.stock SELECT 1')",
    "etl/src/shop_etl/main.py": "def main():\n spark.range(1).writeTo('main.sales.fx').append()",
    "lib/helpers/money.py": "def cents(x): return x * 100",
    "etl/gold/revenue.sql": "CREATE MATERIALIZED VIEW revenue AS SELECT * FROM main.sales.orders",
    "etl/gold/views.py": """
        import dlt
        @dlt.view
        def active(): return spark.table("raw.shop.people")
        """,
    "etl/gold/people.py": """
        from pyspark import pipelines as dp
        @dp.table
        def people(): return spark.read.table("active")
        """,
    "etl/README.md": "",
}
TABLES = [
    *(f"main.sales.{name}" for name in ("orders", "refunds", "stock", "fx")),
    *("main.gold.revenue", "main.gold.people"),
]
NESTED = yaml.safe_dump(
    {
        "variables": {f"v{n}": {"default": [f"${{var.v{n + 1}}}"] * 9} for n in range(12)},
        "resources": {"jobs": {"j": {"name": "${var.v0}"}}},
    }
)


def edit(path, old="", new=""):
    return {path: BUNDLE[path].replace(old, new) if old else BUNDLE[path] + "\n"}


def names(found):
    return {table.parts[-1] for table in found.tables}


def test_a_bundle_is_read_under_its_production_target():
    assert find_bundles(files(BUNDLE | {"web/bundle.yml": "a: 1"})) == ["etl/databricks.yml"]
    bundle = read_bundle(files(BUNDLE), "etl/databricks.yml")
    (job,), (pipeline,) = bundle.jobs, bundle.pipelines
    assert (job.name, job.file, job.line) == ("shop prod", "etl/resources/job.yml", 4)
    assert job.settings["tasks"][0]["max_retries"] == "2"
    assert job.settings["tasks"][1]["sql_task"]["warehouse_id"] == "${var.warehouse}"
    assert job.tasks[0].files == ("etl/src/orders.py",)
    assert job.tasks[0].context.parameters == {"into": "main.sales"}
    assert (pipeline.tasks[0].context.catalog, len(pipeline.tasks[0].files)) == ("main", 3)


@pytest.mark.parametrize(
    ("target", "variables", "environment", "into"),
    [
        ("dev", {}, None, "dev.${workspace.current_user.short_name}"),
        ("prod", {}, "env", "env.sales"),
        ("prod", {"catalog": "given"}, "env", "given.sales"),
        ("prod", {"catalog": "${var.full}"}, None, "${var.full}.sales"),
    ],
)
def test_variables_follow_the_priority_of_the_databricks_cli(
    monkeypatch, target, variables, environment, into
):
    if environment:
        monkeypatch.setenv("BUNDLE_VAR_catalog", environment)
    bundle = read_bundle(files(BUNDLE), "etl/databricks.yml", target, variables)
    assert bundle.jobs[0].tasks[0].context.parameters["into"] == into


@pytest.mark.parametrize(
    ("edits", "target", "said"),
    [
        ({}, "prd", "Did you mean 'prod'"),
        (edit("etl/databricks.yml", "*.yml", "gone.yml"), None, "includes resources/gone.yml"),
        ({"etl/resources/job.yml": "a: [1"}, None, r"job\.yml:\d: not valid YAML"),
        ({"etl/resources/job.yml": "- a"}, None, "is a mapping"),
        ({"etl/databricks.yml": "include: resources/*.yml"}, None, "`include` takes a list"),
        ({"etl/resources/job.yml": NESTED}, None, "expands to over 1,000,000 values"),
    ],
)
def test_a_broken_bundle_names_its_fault(edits, target, said):
    with pytest.raises(ConfigError, match=said):
        read_bundle(files(BUNDLE | edits), "etl/databricks.yml", target)


@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        (edit("etl/README.md"), set()),
        (edit("etl/resources/job.yml", "${bundle.name}", "renamed"), set()),
        (edit("etl/databricks.yml", "max_retries: 2", "max_retries: 3"), set()),
        (edit("etl/src/refunds.sql"), {"refunds"}),
        (edit("etl/src/stock.py"), {"stock"}),
        (edit("etl/src/shop_etl/main.py"), {"fx"}),
        (edit("etl/src/orders.py"), {"orders", "revenue"}),
        (edit("etl/src/setup.py"), {"orders", "revenue"}),
        ({"etl/conf/rates.json": "{}"}, {"orders", "revenue"}),
        ({"etl/gold/views.py": None}, {"people"}),
        (edit("lib/helpers/money.py"), {"orders", "revenue"}),
        ({"lib/helpers/money.py": None}, {"orders", "revenue"}),
        (edit("etl/gold/revenue.sql"), {"revenue"}),
        (edit("etl/gold/views.py"), {"people"}),
        ({"etl/gold/revenue.sql": None}, {"revenue"}),
        (edit("etl/src/stock.py", "stock", "fx"), {"stock", "fx"}),
        (edit("etl/resources/pipeline.yml", "schema: gold", "schema: x"), {"revenue", "people"}),
        ({"etl/src/fix.sql": "DELETE FROM main.sales.stock"}, {"stock"}),
        ({"etl/tests/test_x.py": BUNDLE["etl/src/stock.py"]}, set()),
    ],
)
def test_a_change_touches_the_tables_that_its_code_writes(edits, expected):
    found = touched(BUNDLE, edits, TABLES)
    assert (names(found), found.unresolved, found.untraced) == (expected, (), ())


def test_the_reason_names_the_file_and_the_task():
    found = touched(BUNDLE, edit("etl/src/orders.py"), TABLES)
    reason = "etl/src/orders.py in job nightly, task orders"
    assert list(found.tables.values()) == [(f"{reason}, upstream",), (reason,)]


def test_what_is_built_from_a_table_can_be_left_out():
    found = touched(BUNDLE, edit("etl/src/orders.py"), TABLES, ci={"follow_dependencies": False})
    assert names(found) == {"orders"}


def test_a_partly_unknown_name_touches_every_table_it_could_be():
    code = "df.write.saveAsTable(f'{c}.sales.fx'); df.write.saveAsTable(f'{c}.x.other')"
    found = touched(BUNDLE, {"etl/src/stock.py": code}, TABLES)
    assert (names(found), found.partial) == ({"stock", "fx"}, ("{c}.x.other",))


@pytest.mark.parametrize(
    ("variables", "tables"),
    [
        ({"schema": "sales_pr_42"}, {"main.sales.orders": {"paths": "etl/README.md"}}),
        ({"schema": "sales_pr_42"}, {"main.sales.*": None}),
        (
            {"catalog": "ci_7"},
            {"main.sales.orders": {"candidate": "ci_{pr}.{schema}.{table}", "paths": "etl/*.md"}},
        ),
        ({"catalog": "dev", "schema": "analyst"}, ["main.sales.orders"]),
    ],
)
def test_a_name_under_another_target_stands_for_its_production_table(variables, tables):
    found = touched(BUNDLE, edit("etl/src/orders.py"), tables, ci={"bundle_variables": variables})
    assert list(found.tables) == ["main.sales.orders"]


def test_a_namesake_of_a_table_with_a_known_writer_is_another_table():
    edits = {"etl/src/stock.py": "spark.sql('DELETE FROM main.bronze.orders')"}
    assert names(touched(BUNDLE, edits, TABLES)) == {"stock"}


def test_an_unprotected_table_is_listed():
    assert touched(BUNDLE, edit("etl/src/stock.py"), TABLES[:1]).unprotected == (
        "main.sales.stock",
    )


@pytest.mark.parametrize(
    ("edits", "said"),
    [
        ({"etl/src/stock.py": "df.write.saveAsTable(pick())"}, "stock.py:1: writes {"),
        ({"etl/src/stock.py": "spark.sql(open('q').read())"}, "stock.py:1: SQL that is built"),
        ({"etl/src/stock.py": "def ("}, "stock.py:1"),
        ({"etl/src/stock.py": "df.write.save('/mnt/x')"}, "the path /mnt/x"),
        ({"etl/src/stock.py": None}, "runs ../src/stock.py, which is not in the repository"),
        ({"etl/src/setup.py": None}, "runs ./setup"),
        ({"etl/src/query.sql": "SELECT 1"}, "no task of the bundle"),
        ({"etl/databricks.yml": "a: ["}, "cannot be read"),
    ],
)
def test_what_cannot_be_resolved_is_listed(edits, said):
    (line,) = touched(BUNDLE, edits, TABLES).unresolved
    assert said in line


def test_paths_or_unrelated_settle_what_code_leaves_unresolved():
    edits = {"etl/src/stock.py": "spark.sql(q())"}
    assert touched(BUNDLE, edits, {"main.sales.stock": {"paths": "etl/src/s*"}}).unresolved == ()
    found = touched(BUNDLE, edits, TABLES, ci={"unrelated": "etl/src/s*"})
    assert (names(found), found.unresolved) == ({"stock"}, ())


def with_tasks(*tasks, **jobs):
    """A bundle whose job `top` has these tasks."""
    top = {"tasks": [{"task_key": f"t{index}", **task} for index, task in enumerate(tasks)]}
    return {"databricks.yml": yaml.safe_dump({"resources": {"jobs": {"top": top, **jobs}}})}


def script(*parameters):
    return {"spark_python_task": {"python_file": "load.py", "parameters": list(parameters)}}


def each(inputs):
    return {"for_each_task": {"inputs": inputs, "task": script("{{input}}")}}


def starting(**parameters):
    call = {"job_id": "${resources.jobs.child.id}", "job_parameters": parameters}
    again = {"task_key": "loop", "run_job_task": call | {"job_id": "${resources.jobs.top.id}"}}
    child = {"tasks": [{"task_key": "load", **script()}, again]}
    return with_tasks({"run_job_task": call}, child=child)


STOCK = BUNDLE["etl/src/stock.py"]
WHEEL = with_tasks({"python_wheel_task": {"package_name": "named_otherwise"}})
QUERY = "DELETE FROM main.sales.stock"
NOTEBOOK = "# Databricks notebook source\n"
CHILD = {
    "child.py": NOTEBOOK + "dbutils.widgets.text('t', 'scratch')\n"
    "df.writeTo('main.sales.' + dbutils.widgets.get('t'))"
}


@pytest.mark.parametrize(
    ("before", "edits"),
    [
        (with_tasks(script("eu")) | {"load.py": STOCK}, with_tasks(script("us"))),
        (with_tasks(script()) | {"load.py": STOCK}, with_tasks(script("--full-refresh"))),
        (with_tasks(each('["eu"]')) | {"load.py": STOCK}, with_tasks(each('["eu", "us"]'))),
        (starting(region="eu") | {"load.py": STOCK}, starting(region="us")),
        (
            with_tasks(script()) | {"load.py": f"open(f'conf/{{x}}.yml')\n{STOCK}"},
            {"conf/a.yml": ""},
        ),
        (with_tasks(script()) | {"load.py": "spark.sql(open('q.sql').read())"}, {"q.sql": QUERY}),
        (WHEEL | {"src/etl/main.py": f"from . import money\n{STOCK}"}, {"src/etl/money.py": ""}),
        (WHEEL | {"src/etl/main.py": STOCK}, {"src/etl/main.py": "pass"}),
        (WHEEL | {"src/etl/main.py": STOCK}, {"src/etl/main.py": None}),
        (
            with_tasks(script()) | CHILD,
            {"load.py": "for t in ('stock', 'x'): dbutils.notebook.run('child', 0, {'t': t})"},
        ),
        (with_tasks(script()) | CHILD, {"load.py": NOTEBOOK + '# MAGIC %run ./child $t="stock"'}),
        (with_tasks(script()) | {"load.py": "import_module('step')"}, {"step.py": STOCK}),
    ],
)
def test_an_edit_reaches_a_table_by_an_indirect_route(before, edits):
    assert names(touched(before, edits, TABLES)) == {"stock"}


@pytest.mark.parametrize(
    ("load", "others"),
    [
        ("dbutils.notebook.run('child', 0, settings())", CHILD),
        ("from lib import put\nput(t)", {"lib.py": "def put(t): df.writeTo(t)\nput('log')"}),
    ],
)
def test_a_name_that_another_file_gives_is_unresolved(load, others):
    (line,) = touched(with_tasks(script()) | others, {"load.py": load}, TABLES).unresolved
    assert line.endswith("{t}, a name known only at run time")


def test_a_settings_file_in_a_folder_that_no_code_names_touches_nothing():
    before = with_tasks(script()) | {"load.py": f"open(f'conf/{{x}}.yml')\n{STOCK}"}
    assert names(touched(before, {".github/ci.yml": "", "conf/a.json": ""}, TABLES)) == set()


def test_a_broken_bundle_may_use_code_outside_its_folder():
    broken = BUNDLE | {"etl/databricks.yml": "a: ["}
    assert "cannot be read" in touched(broken, edit("lib/helpers/money.py"), TABLES).unresolved[0]
    assert touched(broken, {"README.md": ""}, TABLES).unresolved == ()


@pytest.mark.parametrize(
    ("ci", "said"), [({"bundle_target": "prd"}, "Did you mean 'prod'"), ({"bundles": "elt"}, "elt")]
)
def test_a_misspelt_target_or_folder_is_an_error(ci, said):
    with pytest.raises(ConfigError, match=said):
        touched(BUNDLE, edit("etl/src/stock.py"), TABLES, ci=ci)
