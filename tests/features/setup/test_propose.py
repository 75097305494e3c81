import yaml

from tests.support.assertions import CUSTOMERS, NEW, ROWS, failures, row
from tests.support.cli import run
from tests.support.lake import ORDERS

TABLES = {ORDERS: {"keys": ["order_id"]}, CUSTOMERS: {"keys": ["customer_id"]}}


def fill(lake):
    lake.write("select range as customer_id from range(50)", CUSTOMERS)
    lake.write(f"select *, if(order_id > 0, order_id - 5, null) as balance from ({ROWS})")


def test_what_is_proposed_is_true_today_and_catches_a_bad_row(lake):
    fill(lake)
    proposed = yaml.safe_load(lake.sentry(tables=TABLES).propose([ORDERS]).yaml)["tables"]
    assertions = proposed[ORDERS]["assert"]
    for expected in (
        {"column": "amount", "not_null": True, "min": 0},
        {"column": "status", "not_null": True, "in": ["new", "paid"]},
        {"unique": ["email"]},
        {"column": "customer_id", "references": f"{CUSTOMERS}.customer_id"},
    ):
        assert expected in assertions
    assert {"unique": ["order_id"]} not in assertions, "the key is checked already"
    assert "balance" not in str(assertions), "it has a NULL and negative numbers"

    sentry = lake.sentry(tables={**TABLES, ORDERS: {**TABLES[ORDERS], "assert": assertions}})
    assert sentry.check([ORDERS]).verdict == "pass"
    assert sentry.propose([ORDERS]).yaml == ""
    bad = row(2000, status="'lost'")
    lake.append(f"select *, 0::bigint as balance from ({NEW} union all {bad})")
    assert list(failures(sentry.check([ORDERS]).tables[0]).values()) == [1]


def test_hidden_values_are_not_proposed_and_unread_tables_are_explained(lake):
    fill(lake)
    lake.write("select 1 as id", "main.sales.tiny")
    tables = {**TABLES, "main.sales.tiny": {}, "main.sales.absent": {}}
    tagged = lake.sentry(tables=tables, lineage={"column_tags": {ORDERS: {"status": ["pii"]}}})
    found = tagged.propose()
    assert "EMEA" in found.yaml
    assert "paid" not in str(found)
    assert [t.note for t in found.tables[2:]] == [
        "It has too few rows to go by.",
        "It does not exist yet.",
    ]
    assert "EMEA" not in str(lake.sentry(max_samples=0).propose())


def test_init_and_propose_print_the_same_yaml(lake):
    fill(lake)
    started = run("init", "--schema", "main.sales", "--format", "json", cwd=lake.folder).json
    assert "- {column: amount, not_null: true, min: 0}" in started["assertions"]["yaml"]
    printed = run("propose", cwd=lake.folder).out
    assert all(line in printed for line in started["assertions"]["yaml"].splitlines())
