import pytest

from sentry_dagster.errors import RefusedError
from sentry_dagster.features.preview.guard import guard
from sentry_dagster.features.preview.parse import MAX_LENGTH, MAX_NESTING
from sentry_dagster.features.preview.write import Read, to_sql
from sentry_dagster.model.names import TableName

ORDERS, SANDBOX = TableName("main.sales.orders"), TableName("main.sandbox.copy")
INSERT = "INSERT INTO {{target}} "
WHERE = "DELETE FROM {{target}} WHERE "


def redirected(sql, **options):
    write = guard(sql, ORDERS, **options)
    tree = write.redirected(SANDBOX, lambda read: Read(SANDBOX) if read == Read(ORDERS) else read)
    return to_sql(tree, "databricks").replace("`", "").replace(SANDBOX, "BOX")


REFUSED = {
    "": "no statement",
    "-- DELETE FROM {{target}}\n;": "no statement",
    "DROP TABLE {{target}}": "DROP cannot",
    "/* DELETE */ truncate table {{target}}": "TRUNCATE cannot",
    "ALTER TABLE {{target}} DROP COLUMN amount": "ALTER cannot",
    "GRANT SELECT ON {{target}} TO analysts": "GRANT cannot",
    "VACUUM {{target}}": "VACUUM cannot",
    "RESTORE TABLE {{target}} TO VERSION AS OF 0": "RESTORE cannot",
    "COPY {{target}} TO 'out.csv'": "COPY cannot",
    "SELECT * FROM {{target}}": "SELECT cannot",
    "WITH a AS (SELECT 1) SELECT * FROM a": "not a write",
    "FROM a INSERT INTO {{target}} SELECT * INSERT INTO b SELECT *": "FROM cannot",
    "DELETE FROM {{target}}; DROP TABLE main.sales.orders": "2 statements",
    "DELETE FROM {{target}} -- note\n; DELETE FROM {{target}}": "2 statements",
    WHERE + "true DROP TABLE main.sales.orders": "cannot be parsed",
    WHERE + "a = 'open": "cannot be parsed",
    WHERE: "cannot be parsed",
    WHERE + "a = '\0'": "NUL",
    "UPDATE {{target}} WHERE a = 1": "sets nothing",
    "DELETE FROM main.sales.customers": "writes to main.sales.customers",
    "DELETE FROM dev.sales.orders": "writes to dev.sales.orders",
    "DELETE FROM main.sales.customers AS orders": "writes to main.sales.customers",
    "DELETE FROM `main.sales.orders`": "is a path",
    "DELETE other FROM {{target}}": "one named table",
    "INSERT INTO other SELECT * FROM {{target}}": "writes to main.sales.other",
    "MERGE INTO other USING {{target}} ON true WHEN MATCHED THEN DELETE": "writes to",
    "WITH gone AS (DELETE FROM other) DELETE FROM {{target}}": "a DELETE statement",
    INSERT + "SELECT * INTO other FROM a": "second table",
    "INSERT OVERWRITE DIRECTORY 'out' SELECT 1": "one named table",
    "DELETE FROM IDENTIFIER('main.sales.orders')": "IDENTIFIER",
    INSERT + "SELECT * FROM identifier('a' || 'b')": "IDENTIFIER",
    WHERE + "`IDENTIFIER`('a') = 1": "IDENTIFIER",
    "DELETE FROM {{target}}@v3": "VERSION AS OF n",
    "DELETE FROM {{target}} VERSION AS OF 3": "has a version",
    "DELETE FROM {{table}}": "only placeholder",
    WHERE + "a = :value": "parameter",
    WHERE + "a = ${value}": "parameter",
    INSERT + "SELECT * FROM a TIMESTAMP AS OF '2026-01-01'": "only VERSION AS OF",
    INSERT + "SELECT * FROM read_files('in')": "read_files() reaches files",
    INSERT + "SELECT * FROM read_csv('in.csv')": "read_csv() reaches files",
    INSERT + "SELECT * FROM a, LATERAL read_parquet('in')": "reaches files",
    INSERT + "SELECT * FROM delta_scan('in')": "delta_scan() is not known",
    INSERT + "SELECT * FROM query('SELECT 1')": "reaches files",
    INSERT + "SELECT * FROM 'in.csv'": "is a path",
    INSERT + "SELECT * FROM parquet.`in`": "is a path",
    INSERT + "TABLE delta.`lake/orders`": "is a path",
    INSERT + "SELECT http_request('c', 'GET', 'p')": "http_request() reaches",
    INSERT + "SELECT ai_query('model', a) FROM b": "ai_query() reaches",
    INSERT + "SELECT secret('scope', 'key')": "secret() reaches",
    INSERT + "SELECT `Java_Method`('a', 'b')": "java_method() reaches",
    INSERT + "SELECT getenv('NAME')": "getenv() reaches",
    INSERT + "SELECT TRANSFORM(a) USING 'program' AS b FROM c": "runs a program",
    "CREATE TABLE {{target}} AS SELECT 1": "only CREATE OR REPLACE TABLE",
    "CREATE OR REPLACE VIEW {{target}} AS SELECT 1": "only CREATE OR REPLACE TABLE",
    "CREATE OR REPLACE TEMPORARY TABLE {{target}} AS SELECT 1": "TEMPORARY",
    "CREATE OR REPLACE TABLE {{target}} LOCATION 'lake' AS SELECT 1": "outside the sandbox",
    "CREATE OR REPLACE TABLE {{target}} OPTIONS (path 'lake') AS SELECT 1": "nothing was run",
    "CREATE OR REPLACE TABLE {{target}} TBLPROPERTIES ('PATH' = 'a') AS SELECT 1": "outside the",
    "CREATE OR REPLACE TABLE {{target}} USING jdbc AS SELECT 1": "USING jdbc",
    "CREATE OR REPLACE TABLE {{target}} SHALLOW CLONE a": "CLONE",
    "CREATE OR REPLACE TABLE {{target}} (a INT REFERENCES b (a))": "foreign key",
}
TOO_BIG = {
    "long": (WHERE + f"a = '{'x' * MAX_LENGTH}'", "the limit is 100,000"),
    "brackets": (WHERE + "(" * (MAX_NESTING + 1) + "a" + ")" * (MAX_NESTING + 1), "too deeply"),
    "no brackets": (WHERE + "NOT " * 5000 + "a", "too deeply"),
    "exponential": (WHERE + "date(" * 30 + "a" + ")" * 30, "too deeply"),
}
ACCEPTED = {
    "delete from MAIN.Sales.`ORDERS`;;": "DELETE FROM BOX AS ORDERS",
    "DELETE FROM {{ target }} WHERE {{target}}.a = 1": (
        "DELETE FROM BOX AS orders WHERE orders.a = 1"
    ),
    "-- DROP it\nDELETE FROM sales.orders o /* ; TRUNCATE */": "DELETE FROM BOX AS o",
    "UPDATE orders SET drop = 1, `grant` = alter WHERE drop > 0": (
        "UPDATE BOX AS orders SET drop = 1, grant = alter WHERE drop > 0"
    ),
    WHERE + "a = 'x; DROP TABLE {{target}} -- it\\'s'": (
        "DELETE FROM BOX AS orders WHERE a = 'x; DROP TABLE {{target}} -- it\\'s'"
    ),
    "WITH a AS (SELECT * FROM a), b AS (SELECT * FROM a) " + INSERT + "SELECT * FROM b": (
        "WITH a AS (SELECT * FROM main.sales.a AS a), b AS (SELECT * FROM a) "
        "INSERT INTO BOX SELECT * FROM b"
    ),
    "WITH orders AS (SELECT 1) INSERT INTO orders SELECT * FROM orders": (
        "WITH orders AS (SELECT 1) INSERT INTO BOX SELECT * FROM orders"
    ),
    INSERT + "SELECT /*+ BROADCAST(o) */ * FROM orders o CROSS JOIN orders VERSION AS OF 2 p": (
        "INSERT INTO BOX SELECT * FROM BOX AS o CROSS JOIN main.sales.orders VERSION AS OF 2 AS p"
    ),
    INSERT + "SELECT xxhash64(id), now() FROM range(3) LATERAL VIEW explode(a) t AS b": (
        "INSERT INTO BOX SELECT XXHASH64(id), CURRENT_TIMESTAMP() FROM RANGE(3) "
        "LATERAL VIEW EXPLODE(a) t AS b"
    ),
    "MERGE INTO {{target}} t USING dev.a.b u ON t.a = u.a WHEN MATCHED THEN UPDATE SET *": (
        "MERGE INTO BOX AS t USING dev.a.b AS u ON t.a = u.a WHEN MATCHED THEN UPDATE SET *"
    ),
    "CREATE OR REPLACE TABLE {{target}} USING DELTA TBLPROPERTIES ('a' = 'b') AS SELECT 1": (
        "CREATE OR REPLACE TABLE BOX AS SELECT 1"
    ),
}


@pytest.mark.parametrize(("sql", "reason"), REFUSED.items())
def test_the_guard_refuses_with_the_reason(sql, reason):
    for locked in (False, True):
        with pytest.raises(RefusedError) as refusal:
            guard(sql, ORDERS, locked=locked)
        assert reason in str(refusal.value)


@pytest.mark.parametrize(
    ("sql", "reason"),
    [
        (INSERT + "SELECT * FROM (SUMMARIZE a)", "SUMMARIZE statement"),
        (INSERT + "SELECT * FROM (PIVOT a ON b USING sum(c))", "PIVOT"),
        (INSERT + "VALUES (1) RETURNING *", "RETURNING"),
        (INSERT + "FROM glob('*')", "nothing was run"),
        ("ATTACH 'other.duckdb'", "ATTACH cannot"),
        ("SET enable_external_access = true", "SET cannot"),
    ],
)
def test_the_guard_refuses_what_only_duckdb_has(sql, reason):
    with pytest.raises(RefusedError, match=reason):
        guard(sql, ORDERS, "duckdb", locked=True)


@pytest.mark.slow
@pytest.mark.parametrize("case", TOO_BIG)
def test_the_guard_has_limits(case):
    sql, reason = TOO_BIG[case]
    with pytest.raises(RefusedError, match=reason):
        redirected(sql)


def test_a_statement_at_the_limits_is_accepted():
    assert redirected(WHERE + "(" * MAX_NESTING + "a" + ")" * MAX_NESTING).endswith(
        ")" * MAX_NESTING
    )
    assert (
        redirected(INSERT + "VALUES " + ", ".join(["(1, 'a', -2.5)"] * 1000)).count("-2.5") == 1000
    )


@pytest.mark.parametrize(("sql", "expected"), ACCEPTED.items())
def test_ordinary_sql_is_aimed_at_the_sandbox(sql, expected):
    assert redirected(sql) == expected


@pytest.mark.parametrize("name", ["clean", "main.tools.clean", "main.tools.upper"])
def test_a_warehouse_runs_your_own_function_only_once_it_is_listed(name):
    sql = WHERE + f"{name}(a) = 1"
    with pytest.raises(RefusedError, match=rf"{name}\(\) is not known.*allow_functions"):
        guard(sql, ORDERS)
    assert f"{name}(a)" in redirected(sql, allow_functions=[name.upper()]).lower()


def test_no_setting_allows_a_function_that_reads_files():
    with pytest.raises(RefusedError, match="reaches files"):
        guard(INSERT + "SELECT * FROM read_files('in')", ORDERS, allow_functions=["read_files"])


def test_an_odd_target_name_stays_a_name():
    target = TableName.of("main", "a.b", "x`; DROP TABLE y; --")
    write = guard("DELETE FROM {{target}}", target)
    assert to_sql(write.tree, "databricks") == f"DELETE FROM {target.sql}"
