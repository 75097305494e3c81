from typing import get_args

import pytest

from sentry_dagster.config.scan import HeuristicName
from sentry_dagster.features.scan.heuristics import HEURISTICS
from sentry_dagster.features.scan.workflow import scan
from tests.support.scanning import HEADER, TOKEN, bundle, found, job, write

WRITER = HEADER + "df.write.saveAsTable('main.sales.orders')\n"
ALERT = {"on_failure": ["data@example.com"]}


def test_the_configuration_names_exactly_the_heuristics():
    assert sorted(get_args(HeuristicName)) == sorted(h.name for h in HEURISTICS)


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("SELECT * FROM t", True),
        ("select distinct\n* except (x) from t", True),
        ("SELECT id, o.* FROM (SELECT 1) s JOIN sales.orders AS o", True),
        ("SELECT * FROM STREAM(live.t)", True),
        ("WITH c AS (SELECT * FROM t) SELECT id FROM c", True),
        ("SELECT count(*), a * b FROM t -- SELECT * FROM t", False),
        ("SELECT 'SELECT * FROM t' /* SELECT * FROM t */", False),
        ("SELECT id FROM t WHERE NOT EXISTS (SELECT * FROM u)", False),
        ("WITH c AS (SELECT id FROM t) SELECT * FROM c", False),
        ("SELECT s.* FROM (SELECT id FROM t) s JOIN u", False),
        ("SELECT payload.after.* FROM t", False),
        ("SELECT * FROM STREAM read_files('/landing')", False),
        ("SELECT * FROM json.`/landing`", False),
        ("SELECT * FROM range(10)", False),
        ("MERGE INTO t USING u ON 1=1 WHEN MATCHED THEN UPDATE SET *", False),
    ],
)
def test_only_a_star_over_a_table_is_a_finding(tmp_path, sql, expected):
    assert ("select_star" in found(scan(None, write(tmp_path, {"q.sql": sql})))) is expected


@pytest.mark.parametrize(
    ("python", "expected"),
    [
        ("spark.table('main.bronze.t').write.saveAsTable('main.gold.t')", True),
        ("spark.table('t_silver').join(spark.table('t_raw')).write.saveAsTable('t_gold')", True),
        ("spark.read.load('/mnt/bronze/t').write.save('/mnt/gold/t')", True),
        ("spark.sql('INSERT INTO gold.t SELECT id FROM bronze.t')", True),
        (
            "spark.table('bronze.t').write.saveAsTable('silver.t')\n"
            "spark.table('silver.t').write.saveAsTable('gold.t')",
            False,
        ),
        ("spark.table('silver.raw_materials').write.saveAsTable('gold.t')", False),
        ("spark.table('bronze.t').write.saveAsTable('silver.gold_prices')", False),
        ("spark.table('drawings').write.saveAsTable('gold.t')", False),
    ],
)
def test_gold_is_judged_by_the_rows_that_flow_into_it(tmp_path, python, expected):
    result = scan(None, write(tmp_path, {"a.py": python}))
    assert ("gold_direct_write" in found(result)) is expected


@pytest.mark.parametrize(
    ("settings", "lacks"),
    [
        (job(), "alert retries timeout"),
        (job(task={"max_retries": 0}, timeout_seconds=0), "alert retries timeout"),
        (job(task={"max_retries": -1}, timeout_seconds=60, email_notifications=ALERT), ""),
        (job(task={"timeout_seconds": 60, "webhook_notifications": ALERT}), "retries"),
        (job(email_notifications={"on_success": ["data@example.com"]}), "alert retries timeout"),
        (job(task={"for_each_task": {"task": {"max_retries": 2}}}), "alert timeout"),
        (job(task={"pipeline_task": {"pipeline_id": "1"}}), "alert timeout"),
        (job(schedule=None), ""),
        (job(schedule={"pause_status": "PAUSED"}), ""),
        (job(schedule=None, trigger={"periodic": {"interval": 1}}), "alert retries timeout"),
        (job(schedule=None, continuous={"pause_status": "UNPAUSED"}), "alert"),
    ],
)
def test_a_scheduled_job_needs_retries_a_timeout_and_an_alert(tmp_path, settings, lacks):
    result = scan(None, write(tmp_path, {"databricks.yml": bundle(nightly=settings)}))
    assert sorted(found(result)) == [f"job_without_{what}" for what in lacks.split()]


def test_an_orphan_is_a_writer_that_no_job_of_any_target_reaches(tmp_path):
    root = bundle(nightly=job(schedule=None))
    root["resources"]["pipelines"] = {"p": {"libraries": [{"glob": {"include": "etl/**"}}]}}
    root["targets"] = {"prod": None, "dev": {"resources": {"jobs": {"seed": job("seed.py")}}}}
    files = dict.fromkeys(["lib/step.py", "etl/a/b.py", "seed.py", "stray.py"], WRITER)
    files |= {"load.py": HEADER + "# MAGIC %run ./lib/step", "databricks.yml": root}
    files |= {"reader.py": HEADER + "df.write.csv('/out')", "module.py": WRITER[len(HEADER) :]}
    assert found(scan(None, write(tmp_path, files))) == {"orphan_notebook": ["stray.py"]}


@pytest.mark.parametrize(
    "files", [{}, {"databricks.yml": "resources: ["}, {"databricks.yml": {"python": {"x": "y"}}}]
)
def test_orphans_are_not_judged_unless_all_jobs_are_known(tmp_path, files):
    result = scan(None, write(tmp_path, {"stray.py": WRITER, **files}))
    assert found(result) == {}
    assert "orphan_notebook" in result.sources[0].not_judged


def test_a_waiver_covers_its_own_line_and_heuristic(tmp_path):
    sql = (
        "SELECT * FROM a; -- sentry: ignore\n"
        "SELECT * FROM b;\n"
        "-- sentry: ignore[select_star, gold_direct_write]\n"
        "SELECT * FROM c;\n"
        "SELECT * FROM d; -- sentry: ignore[gold_direct_write]\n"
        f"SELECT '{TOKEN}' -- pragma: allowlist secret"
    )
    jobs = "resources:\n  jobs:\n    j:  # sentry: ignore\n      schedule: {a: b}\n"
    files = {"q.sql": sql, "databricks.yml": jobs + "      tasks: [{task_key: t}]"}
    result = scan(None, write(tmp_path, files))
    assert [asset.lines for f in result.findings for asset in f.assets] == [(2, 5)]
    assert result.sources[0].waived == 6
