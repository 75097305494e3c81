"""Assertions across reviews, backtests, settings and history, on Delta folders."""

import json
import re

import pytest

from sentry_dagster.backends.local.session import Session
from sentry_dagster.errors import ConfigError, RefusedError
from sentry_dagster.reports.agents import table_reply, without_values
from sentry_dagster.reports.assessment import assessment_document
from sentry_dagster.reports.terminal import to_terminal
from tests.support.assertions import (
    ALL_FAILED,
    BAD,
    CUSTOMERS,
    EVERY_KIND,
    NEW,
    ROWS,
    failures,
    row,
)
from tests.support.lake import ORDERS

POSITIVE = {"name": "positive", "sql": "amount >= 0"}
REFERENCE = {"name": "fk", "column": "customer_id", "references": f"{CUSTOMERS}.customer_id"}


def customers(number):
    return f"select range as customer_id from range({number})"


@pytest.fixture
def shop(lake):
    lake.write(customers(50), CUSTOMERS)
    lake.write(ROWS)

    def open_with(assertions, **settings):
        orders = {"keys": ["order_id"], "assert": assertions}
        settings = {"tables": {ORDERS: orders, CUSTOMERS: {}}, "policy": {"rules": []}, **settings}
        return lake.sentry(
            **{**settings, "defaults": {"learn": False, **settings.get("defaults", {})}}
        )

    return open_with


def test_every_kind_is_judged_in_a_backtest_and_shown_to_people_but_not_to_agents(lake, shop):
    sentry = shop(EVERY_KIND)
    lake.append(BAD)
    first, second = sentry.backtest(ORDERS).commits
    assert (first.verdict, second.verdict) == ("pass", "block")
    assert {rule.name for rule in second.rules} == set(ALL_FAILED)

    checked = sentry.check([ORDERS])
    reported = checked.to_dict()["tables"][0]["assertions"][0]
    assert [reported[field] for field in ("name", "passed", "failed_rows", "examples")] == [
        "positive",
        False,
        1,
        [{"order_id": "2000", "amount": "-1.00"}],
    ]
    page = to_terminal(assessment_document(checked))
    assert "0 of 9 assertions passed" in page
    assert "a@b.test and more" in page
    assert "a@b.test" not in json.dumps(table_reply(without_values(checked.tables[0])))


def test_a_preview_of_deleting_a_parent_finds_its_children(shop):
    preview = shop([REFERENCE]).preview_write(
        f"DELETE FROM {CUSTOMERS} WHERE customer_id > 38", CUSTOMERS
    )
    assert failures(preview.tables[0]) == {f"{ORDERS}: fk": 1}


def test_a_review_takes_a_parent_as_the_same_change_builds_it(lake, shop):
    lake.write(customers(100), "main.sales_pr_1.customers")
    lake.write(f"{ROWS} union all {row(2000, customer_id=99)}", "main.sales_pr_1.orders")
    sentry = shop([REFERENCE])
    assert sentry.assess([ORDERS], pr=1).verdict == "needs_human"
    assert sentry.assess(pr=1).verdict == "pass"


def test_a_backtest_takes_a_parent_as_it_was_then(lake, shop):
    lake.append(row(2000, customer_id=99))
    lake.write(customers(100), CUSTOMERS)
    assert [r.verdict for r in shop([REFERENCE]).backtest(ORDERS).commits] == [
        "pass",
        "needs_human",
    ]


def test_rows_added_fails_an_empty_load_but_not_a_rollback_or_a_review_that_adds_nothing(
    lake, shop
):
    sentry = shop([{"name": "enough", "rows_added": {"min": 100, "max": 150}}])
    assert sentry.check([ORDERS]).verdict == "pass", "a new table has no upper limit"
    lake.append(f"{NEW} limit 0")
    assert sentry.check([ORDERS]).tables[0].rules[0].reason == "0 rows added (the minimum is 100)"
    lake.append(NEW)
    assert sentry.check([ORDERS]).tables[0].rules[0].reason == "200 rows added (the maximum is 150)"
    lake.delta().restore(0)
    assert sentry.check([ORDERS]).verdict == "pass"
    lake.write(ROWS, "main.sales_pr_1.orders")
    assert sentry.assess([ORDERS], pr=1).verdict == "pass"


def test_row_count_fails_only_a_change_that_takes_the_table_further_out_of_range(lake, shop):
    lake.append(NEW)
    sentry = shop([{"name": "size", "row_count": {"min": 5000}}])
    assert sentry.check([ORDERS]).verdict == "pass"
    lake.write(ROWS)
    assert failures(sentry.check([ORDERS]).tables[0]) == {"size": None}


def test_a_query_fails_only_a_change_that_takes_its_result_further_out(lake, shop):
    most = {"name": "most", "query": "SELECT max(amount) FROM {table}", "result": {"below": 40}}
    lake.append(NEW)
    sentry = shop([], defaults={"assert": [most]})
    orders, parents = sentry.check().tables
    assert ([(a.passed, a.old_rows) for a in orders.assertions], parents.assertions) == (
        [(True, 1)],
        (),
    )
    lake.append(row(2000, amount=77.25))
    (result,) = sentry.check([ORDERS]).tables[0].assertions
    assert (result.passed, result.examples) == (False, ({"before": "49.5", "now": "77.25"},))
    (hidden,) = shop([most], max_samples=0).check([ORDERS]).tables[0].assertions
    assert (hidden.passed, "77" in str(hidden)) == (False, False)


def test_shared_assertions_add_up_and_skip_a_table_that_lacks_the_column(lake, shop):
    tables = {
        "main.sales.*": {"assert": [{"name": "id", "column": "customer_id", "min": 0}]},
        ORDERS: {"assert": [{"name": "id", "column": "customer_id", "max": 5, "then": "warn"}]},
        CUSTOMERS: {},
    }
    sentry = shop([], defaults={"assert": [POSITIVE]}, tables=tables)
    orders, parents = sentry.check().tables
    assert [(a.name, a.passed) for a in orders.assertions] == [("positive", True), ("id", False)]
    assert [(a.name, a.passed) for a in parents.assertions] == [("id", True)]
    assert orders.verdict == "warn"

    lake.write(f"select * exclude (amount) from ({ROWS})")
    assert "no column 'amount'" in sentry.check([ORDERS]).tables[0].assertions[0].error


def test_a_new_column_has_no_old_violations_and_a_renamed_one_keeps_them(lake, shop):
    lake.write(f"select * replace (-amount as amount) from ({ROWS})")
    lake.write(f"select * exclude (amount), -amount as total, null::int as tax from ({ROWS})")
    assertions = [
        {"name": "total", "column": "total", "min": 0},
        {"name": "tax", "column": "tax", "not_null": True},
    ]
    orders = {"keys": ["order_id"], "renames": {"amount": "total"}, "assert": assertions}
    assert failures(shop([], tables={ORDERS: orders}).check().tables[0]) == {"tax": 1000}


def test_after_a_failed_diff_no_assertion_passes(lake, shop):
    (file,) = lake.path().glob("*.parquet")
    file.write_bytes(b"damaged")
    orders = {"keys": ["order_id"], "assert": [POSITIVE]}
    policy = {"rules": [{"when": {"diff_error": True}, "then": "warn"}]}
    (found,) = shop([], tables={ORDERS: orders}, policy=policy).check().tables
    assert found.diff_error
    assert (found.verdict, failures(found)) == ("needs_human", {"positive": None})


def test_stored_counts_serve_once_the_base_is_vacuumed(lake, shop):
    lake.append(row(2000, amount=-1))
    lake.append(NEW)
    sentry = shop([POSITIVE])
    assert sentry.check([ORDERS]).verdict == "pass"
    lake.write(f"{ROWS} union all {row(2000, amount=-1)} union all {row(2001, amount=-2)}")
    lake.vacuum()
    (result,) = sentry.check([ORDERS]).tables[0].assertions
    assert (result.failed_rows, result.old_rows) == (1, 1)


def test_fifty_assertions_take_one_pass_over_only_the_new_files(lake, shop, monkeypatch):
    lake.append(row(2000, amount=-100))
    lake.append(row(2001))
    sentry = shop([{"sql": f"amount >= -{n}"} for n in range(50)])
    sentry.check([ORDERS])
    old_files = lake.delta().file_uris()
    lake.append(NEW)
    statements, run = [], Session.rows
    monkeypatch.setattr(Session, "rows", lambda s, sql: statements.append(sql) or run(s, sql))
    (found,) = sentry.check([ORDERS]).tables
    assert [(result.passed, result.old_rows) for result in found.assertions] == [(True, 1)] * 50
    (test,) = (sql for sql in statements if "flag_0" in sql)
    assert "sentry_whole" not in test
    views = [sql for sql in statements if "VIEW sentry_new" in sql or "VIEW sentry_old" in sql]
    assert len(views) == 2
    assert not any(file in view for file in old_files for view in views)


def test_unique_and_references_read_only_the_columns_that_they_need(lake, shop, monkeypatch):
    sentry = shop([{"unique": ["code"]}, REFERENCE])
    sentry.check()
    lake.append(NEW)
    plans, run = [], Session.rows

    def explained(session, sql):
        if "sentry_" in sql and "VIEW" not in sql and ("value_" in sql or "flag_" in sql):
            plans.append(str(run(session, f"EXPLAIN (FORMAT json) {sql}")))
        return run(session, sql)

    monkeypatch.setattr(Session, "rows", explained)
    assert sentry.check([ORDERS]).verdict == "pass"
    names = [column.name for column in lake.delta().schema().fields]
    read = {names[int(place)] for place in re.findall(r"stored_(\d)", " ".join(plans))}
    assert read == {"order_id", "code", "customer_id"}


def test_a_failing_table_with_a_less_than_rule_is_released_by_a_rollback(lake, shop):
    sentry = shop([], policy={"rules": [{"when": {"added_pct_lt": 1}, "then": "block"}]})
    assert sentry.check([ORDERS]).verdict == "pass"
    for _ in range(2):
        lake.append(f"{NEW} limit 0")
        assert sentry.check([ORDERS]).verdict == "block"
    lake.append(f"{NEW} limit 9")
    assert sentry.check([ORDERS]).verdict == "block"
    lake.delta().restore(0)
    assert sentry.check([ORDERS]).verdict == "pass"
    lake.append(f"{NEW} limit 10")
    assert sentry.check([ORDERS]).verdict == "pass"


def test_an_assertion_that_cannot_be_evaluated_undoes_no_load(lake, shop):
    shop([]).check()
    lake.append(row(2000, code="'odd'"))
    sentry = shop([{"name": "cast", "sql": "substr(code, 2)::int >= 0"}])
    held = sentry.check([ORDERS])
    report = to_terminal(assessment_document(held))
    assert (held.tables[0].held, "rollback" in report, "revert" in report) == (True, False, False)
    with pytest.raises(RefusedError, match="could not be evaluated"):
        sentry.rollback(ORDERS, execute=True)
    assert lake.delta().version() == 1


def test_a_mistake_stops_a_backtest_and_a_review_unless_they_alter_the_parent(lake, shop):
    with pytest.raises(ConfigError, match=r"sentry.yml:\d+: .*no_such_function"):
        shop([{"sql": "no_such_function(amount) > 0"}]).backtest(ORDERS)
    lake.write(ROWS, "main.sales_pr_1.orders")
    with pytest.raises(ConfigError, match="has no column 'id'"):
        shop([{**REFERENCE, "references": f"{CUSTOMERS}.id"}]).assess([ORDERS], pr=1)
    lake.write("select 1 as id", "main.sales_pr_1.customers")
    assert [t.verdict for t in shop([REFERENCE]).assess(pr=1).tables] == ["needs_human"] * 2


def test_a_publish_keeps_the_counted_violations_and_needs_the_parent_as_audited(lake, shop):
    sentry = shop([REFERENCE, POSITIVE])
    sentry.check()
    lake.write(f"{ROWS} union all {NEW}", "main.sales_staging.orders")
    audit = sentry.audit(ORDERS)
    lake.write(customers(60), CUSTOMERS)
    with pytest.raises(RefusedError, match="a table that its assertions read"):
        sentry.publish(audit.id)
    audit = sentry.audit(ORDERS)
    assert sentry.publish(audit.id).accepted
    ledger = sentry.project.ledger
    counted = ledger.assessments.profile(audit.id).violations
    assert ledger.baselines.current(ORDERS).profile.violations == counted != {}


def test_a_shared_query_with_a_subquery_skips_a_table_that_lacks_its_column(shop):
    query = "select max(n) from (select count(*) n from {table} group by order_id)"
    sentry = shop([], defaults={"assert": [{"query": query, "result": {"max": 1}}]})
    passed = {t.table: [result.passed for result in t.assertions] for t in sentry.check().tables}
    assert passed == {ORDERS: [True], CUSTOMERS: []}


@pytest.mark.parametrize(
    "column",
    ["range as renamed", pytest.param("[range] as customer_id", marks=pytest.mark.exhaustive)],
)
def test_a_held_change_to_a_parents_column_is_no_mistake_in_its_child(lake, shop, column):
    sentry = shop([REFERENCE])
    assert sentry.check([CUSTOMERS]).verdict == "pass"
    lake.write(f"select {column} from range(50)", CUSTOMERS)
    lake.append(row(2000))
    checked = {table.table: table for table in sentry.check().tables}
    assert checked[CUSTOMERS].held
    assert "could not be evaluated" in checked[ORDERS].assertions[0].reason
    with pytest.raises(ConfigError, match="no column 'typo'"):
        shop([{**REFERENCE, "references": f"{CUSTOMERS}.typo"}]).check([ORDERS])
