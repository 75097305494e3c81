# ruff: noqa: F811
import subprocess
import sys
from datetime import timedelta

import duckdb
import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from sentry_dagster.backends.local.session import open_session
from sentry_dagster.errors import ConfigError, RefusedError
from sentry_dagster.features.preview.embedded import Statement
from sentry_dagster.features.preview.sandboxes.local import run_locked
from sentry_dagster.model.spark_sql import identifier, literal
from tests.support.cli import run
from tests.support.lake import ORDERS, orders
from tests.support.previews import MERGE, UPDATES, files, scratch, shop, untouched  # noqa: F401

APAC = "DELETE FROM {{target}} WHERE region = 'APAC'"
WRITES = {
    APAC: ("needs_human", 0, 250, 0),
    "DELETE FROM main.sales.orders WHERE false": ("pass", 0, 0, 0),
    'UPDATE orders o SET o.amount = amount + 1 WHERE "order_id" < 7': ("pass", 0, 0, 7),
    "INSERT INTO {{target}} (order_id, region) VALUES (2000, 'a;b')": ("pass", 1, 0, 0),
    "INSERT INTO {{target}} SELECT * FROM {{target}} WHERE order_id < 40": ("block", 40, 0, 0),
    "\ufeffDELETE FROM {{target}} WHERE dayofweek('2024-01-06') = 7": ("needs_human", 0, 1000, 0),
    "UPDATE {{target}} SET amount = DEFAULT WHERE order_id = 1": ("pass", 0, 0, 1),
    """DELETE FROM {{target}} "o" WHERE "o"."region" = "APAC" AND "order_id" < (
       SELECT percentile_approx(order_id, 0.008) FROM {{target}}
       ) AND from_unixtime(unix_timestamp("2024-01-06", "yyyy-MM-dd"), "dd") = "06"
    """: ("pass", 0, 2, 0),
    MERGE: ("pass", 5, 0, 5),
    """WITH few AS (SELECT * FROM {{target}} WHERE order_id >= 3)
       INSERT OVERWRITE {{target}} SELECT * FROM few""": ("pass", 0, 3, 0),
    "INSERT INTO {{target}} REPLACE WHERE order_id < 2 VALUES (0, 'NA', 1)": ("pass", 0, 1, 1),
    """CREATE OR REPLACE TABLE {{target}} USING DELTA
       AS SELECT order_id, region FROM {{target}}""": ("needs_human", 0, 0, 0),
}


def outcome(assessment):
    (table,) = assessment.tables
    assert table.diff, table.error
    rows = table.diff.rows
    return assessment.verdict, rows.added, rows.removed, rows.changed


@pytest.mark.slow
@pytest.mark.parametrize(("sql", "expected"), WRITES.items())
def test_a_write_to_a_delta_table_is_judged_on_a_copy(untouched, sql, expected):
    found = untouched.sentry().preview_write(sql, ORDERS)
    assert outcome(found) == expected
    dropped = ["column_removed"] if "CREATE" in sql else []
    assert [change.kind for change in found.tables[0].diff.schema] == dropped


@pytest.mark.parametrize(
    ("sql", "said"),
    [
        ("DELETE FROM {{target}}; DROP TABLE {{target}}", "2 statements"),
        ("DELETE FROM main.sales.updates", "writes to main.sales.updates"),
        ("DELETE FROM {{target}} WHERE regoin = 'a'", "regoin"),
        ("INSERT INTO {{target}} SELECT * FROM update", "main.sales.update, which does not exist"),
        ("UPDATE {{target}} SET amount = region", "a value does not fit its type"),
        ("UPDATE {{target}} SET region = raise_error(region)", "may quote a value"),
        ("UPDATE {{target}} SET amount = 1 / order_id", "divides by zero"),
        ("DELETE FROM {{target}} WHERE hash(region) > 0", "its hash() may differ"),
        ("INSERT INTO orders REPLACE WHERE order_id < 2 VALUES (2, 'NA', 1)", "outside REPLACE"),
        (MERGE.replace("t.order_id = u.order_id", "true"), "several source rows"),
    ],
)
def test_a_refused_or_failed_write_exits_2_and_records_nothing(untouched, sql, said):
    sentry = untouched.sentry()
    ran = run("preview", ORDERS, "--sql", sql, cwd=untouched.folder)
    assert (ran.code, ran.out) == (2, "")
    assert said in ran.err
    assert "APAC" not in ran.err
    assert sentry.history(ORDERS) == []


def test_the_command_reads_a_file_and_exits_on_the_verdict(untouched):
    untouched.configure()
    (untouched.folder / "fix.sql").write_text(f"-- tidy\r\n{APAC};\r\n", encoding="utf-16")
    ran = run("preview", ORDERS, "--file", "fix.sql", "-f", "json", cwd=untouched.folder)
    assert (ran.code, ran.json["context"], ran.json["verdict"]) == (1, "review", "needs_human")
    assert ran.json["tables"][0]["rollback"]["version"] == 0


@pytest.mark.slow
def test_an_approved_preview_lets_nothing_through_the_gate(shop):
    sentry = shop.sentry()
    sentry.check()
    sql = "CREATE OR REPLACE TABLE {{target}} AS SELECT order_id, region FROM {{target}}"
    found = sentry.preview_write(sql, ORDERS)
    assert found.tables[0].preview
    assert found.tables[0].candidate.version is None
    sentry.approve(found.id, by="finance", reason="unused")
    with pytest.raises(RefusedError, match="not the audit"):
        sentry.publish(found.id)
    assert sentry.status().tables[0].accepted.version == 0
    shop.write(f"select order_id, region from ({orders()})")
    assert sentry.check().tables[0].held


def test_keys_serve_a_table_without_any_and_cannot_replace_its_own(untouched):
    sentry, sql = untouched.sentry(), "INSERT INTO {{target}} SELECT 1, region, 995 FROM {{target}}"
    assert sentry.preview_write(sql, UPDATES, ["order_id"]).verdict == "block"
    with pytest.raises(ConfigError, match="Did you mean 'order_id'"):
        sentry.preview_write(sql, UPDATES, ["orderid"])
    with pytest.raises(RefusedError, match="always compared by order_id"):
        sentry.preview_write(sql, ORDERS, ["order_id", "amount"])


def test_only_a_protected_table_can_be_previewed_into_being(untouched):
    sentry = untouched.sentry(tables={ORDERS: {}, "main.sales.new": {"keys": "a"}})
    sql = "CREATE OR REPLACE TABLE {{target}} AS SELECT 1 AS a FROM range(2)"
    assert sentry.preview_write(sql, "main.sales.new").verdict == "block"
    with pytest.raises(ConfigError, match=f"Did you mean '{ORDERS}'"):
        sentry.preview_write(sql, "main.sales.order")


@pytest.mark.slow
def test_a_write_can_read_an_earlier_version(shop):
    shop.write(orders(0, 990))
    sql = "INSERT OVERWRITE {{target}} SELECT * FROM {{target}} VERSION AS OF 0"
    assert outcome(shop.sentry().preview_write(sql, ORDERS)) == ("pass", 10, 0, 0)


def test_a_write_cannot_copy_a_masked_column_into_view(untouched):
    sentry = untouched.sentry(lineage={"column_tags": {UPDATES: {"region": "pii"}}})
    assert sentry.preview_write(MERGE, ORDERS).tables[0].diff.samples == ()


@pytest.mark.parametrize(
    ("limit", "said"),
    [({"max_copy_size": 100}, "max_copy_size"), ({"preview_timeout": "0.2s"}, "preview_timeout")],
)
def test_a_preview_has_limits(untouched, limit, said):
    endless = "DELETE FROM {{target}} WHERE 0 > (SELECT min(a % 7) FROM range(99999999999999) r(a))"
    with pytest.raises(RefusedError, match=said):
        untouched.sentry(agents=limit).preview_write(endless, ORDERS)


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT * FROM read_csv('{folder}/in.csv')",
        "COPY (SELECT 1) TO '{folder}/out.csv'",
        "ATTACH '{folder}/other.duckdb'",
        "SET enable_external_access = true",
        "SELECT 1; SELECT 2",
    ],
)
def test_the_engine_is_locked_even_without_the_guard(tmp_path, sql):
    (tmp_path / "in.csv").write_text("a\n1\n")
    with open_session() as session, pytest.raises(RefusedError, match="failed in the sandbox"):
        run_locked(session, [Statement(sql.format(folder=tmp_path))], timedelta(minutes=1))
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        (APAC, ("needs_human", 0, 250, 0)),
        ("UPDATE {{target}} SET `drop` = 1 WHERE order_id < 3", ("warn", 0, 0, 3)),
        (
            "INSERT INTO sales.orders BY NAME FROM sales.fresh ON CONFLICT DO NOTHING",
            ("pass", 5, 0, 0),
        ),
        (MERGE.replace("updates", "(SELECT *, 0 FROM fresh)"), ("pass", 5, 0, 0)),
        ("CREATE OR REPLACE TABLE {{target}} AS FROM fresh", ("needs_human", 5, 995, 0)),
    ],
)
def test_a_write_to_a_duckdb_file_is_judged_on_a_copy(lake, scratch, sql, expected):
    (lake.folder / "data").mkdir()
    with duckdb.connect(lake.folder / "data/shop.duckdb") as connection:
        connection.execute(f"""
            CREATE SCHEMA sales;
            CREATE TABLE sales.orders (order_id BIGINT PRIMARY KEY, region TEXT NOT NULL,
                amount DECIMAL(10, 2), "drop" INT DEFAULT 0);
            INSERT INTO sales.orders BY NAME {orders()};
            CREATE VIEW sales.fresh AS {orders(995, 1005)}""")
    before = files(lake.folder / "data")
    sentry = lake.sentry(backend={"type": "duckdb", "path": "data/shop.duckdb"})
    found = sentry.preview_write(sql, ORDERS)
    assert outcome(found) == expected
    assert bool(found.tables[0].diff.schema) == ("CREATE" in sql)
    assert files(lake.folder / "data") == before
    assert not list(scratch.iterdir())


PAUSED = """
import sys
from sentry_dagster import Sentry
from sentry_dagster.features.preview import workflow as preview
preview.assess_table = lambda *_: (print("paused", flush=True), sys.stdin.read())
Sentry().preview_write("DELETE FROM {{target}}", "main.sales.orders")
"""


@pytest.mark.slow
def test_cleanup_removes_what_a_killed_preview_left_and_nothing_else(shop, scratch):
    shop.configure()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", PAUSED], cwd=shop.folder, **pipes) as process:
        assert process.stdout.readline() == b"paused\n"
        (sandbox,) = scratch.iterdir()
        others = [scratch / "notes", scratch / "sentry_preview_1700000000_0123456789abcdef"]
        for folder in others:
            folder.mkdir()
        found = run("cleanup", "--older-than", "0", "-f", "json", cwd=shop.folder).json
        assert (found["removed"], found["kept"]) == ([], [str(sandbox)])
        process.kill()
    assert "Would remove 1 sandbox" in run("cleanup", "--dry-run", cwd=shop.folder).out
    assert sandbox.exists()
    assert run("cleanup", "-f", "json", cwd=shop.folder).json["removed"] == [str(sandbox)]
    assert sorted(scratch.iterdir()) == others


def test_a_delta_tables_defaults_and_constraints_apply(lake, scratch):
    default = pa.field("region", pa.string(), metadata={"CURRENT_DEFAULT": "'it\\'s'"})
    schema = pa.schema([pa.field("order_id", pa.int64(), nullable=False), default])
    write_deltalake(lake.path(), pa.table({"order_id": [1], "region": ["NA"]}, schema))
    lake.delta().alter.add_constraint({"named": "region <> 'none'"})
    sentry = lake.sentry()
    (table,) = sentry.preview_write("INSERT INTO orders (order_id) VALUES (2)", ORDERS).tables
    assert table.diff.samples[0].after == {"region": "it's"}
    for change, said in [("order_id = NULL", "NOT NULL"), ("region = NULL", "CHECK")]:
        with pytest.raises(RefusedError, match=said):
            sentry.preview_write(f"UPDATE orders SET {change}", ORDERS)


@pytest.mark.parametrize(
    ("metadata", "said"),
    [
        ({"delta.generationExpression": "'a'"}, "t is a generated column"),
        ({"__CHAR_VARCHAR_TYPE_STRING": "char(3)"}, r"t is char\(3\)"),
    ],
)
def test_a_column_that_duckdb_cannot_imitate_is_refused_by_name(lake, scratch, metadata, said):
    DeltaTable.create(lake.path(), pa.schema([pa.field("t", pa.string(), metadata=metadata)]))
    with pytest.raises(RefusedError, match=said):
        lake.sentry(tables={ORDERS: {}}).preview_write("UPDATE orders SET t = 'a'", ORDERS)


def test_odd_names_and_values_stay_text(lake, scratch):
    name, value = "a\"`'; DROP TABLE x --\n|", "it's \\ \"; --"
    write_deltalake(lake.path(), pa.table({"order_id": [1], name: ["a"]}))
    sql = f"INSERT INTO orders BY NAME SELECT 2 order_id, {literal(value)} AS {identifier(name)}"
    (table,) = lake.sentry(tables={ORDERS: {"keys": "order_id"}}).preview_write(sql, ORDERS).tables
    assert table.diff, table.error
    assert table.diff.samples[0].after == {name: value}
