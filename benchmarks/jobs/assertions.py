"""`check` of version 1 with 20 assertions, with a ledger that has accepted version 0."""

import duckdb
from lake import project
from tpch import KEYS

from sentry_dagster import Sentry

PARTS = "main.tpch.part"
ASSERTIONS = [
    *({"column": name, "not_null": True} for name in ("l_partkey", "l_suppkey", "l_comment")),
    *({"column": name, "min": 0, "max": 1} for name in ("l_discount", "l_tax")),
    {"column": "l_quantity", "min": 1, "max": 50},
    {"column": "l_extendedprice", "min": 0},
    {"column": "l_linenumber", "min": 1, "max": 7},
    {"column": "l_shipdate", "min": "1992-01-01"},
    {"column": "l_returnflag", "in": ["A", "N", "R"]},
    {"column": "l_linestatus", "in": ["F", "O"]},
    {"column": "l_shipmode", "matches": "[A-Z ]+"},
    {"column": "l_shipinstruct", "matches": "[A-Z ]+"},
    {"sql": "l_receiptdate > l_shipdate"},
    {"sql": "l_extendedprice >= l_quantity"},
    {"sql": "l_returnflag = 'N'", "where": "l_linestatus = 'O'"},
    {"unique": KEYS, "where": "l_linestatus = 'O'"},
    {"column": "l_partkey", "references": f"{PARTS}.p_partkey"},
    {"frozen": "l_orderkey <= 1000000"},
    {"rows_added": {"min": 100}},
]


def prepare(path, scale):
    keys = duckdb.sql(f"SELECT range + 1 AS p_partkey FROM range({round(200_000 * float(scale))})")
    parts = keys.to_arrow_table()
    config = project(path, accepted=True, settings={"assert": ASSERTIONS}, others={PARTS: parts})

    def work():
        with Sentry(config) as sentry:
            (table,) = sentry.check().tables
            return [table.diff.rows.added, sum(result.passed for result in table.assertions)]

    return work
