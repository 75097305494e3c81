"""Each column's most frequent changes, and the patterns in them, on the embedded engine."""

import pytest

from sentry_dagster.backends.local import describe
from sentry_dagster.reports.agents import table_reply, without_values
from sentry_dagster.reports.diff import diff_document
from sentry_dagster.reports.terminal import to_terminal
from tests.support import column_changes
from tests.support.lake import ORDERS, orders

SIDES = f"{ORDERS}@v0", ORDERS
TABLES = {ORDERS: {"keys": "id", "learn": False}}


def test_the_report_says_how_each_column_changed(lake):
    lake.write(column_changes.BEFORE)
    sentry = lake.sentry(tables=TABLES)
    sentry.check()
    lake.write(column_changes.AFTER)
    checked = sentry.assessment(sentry.check().id).tables[0]
    column_changes.check(checked.diff)
    text = to_terminal(diff_document(checked.diff))
    for line in (
        "status: paid → void, 6 rows; paid → NULL, 3 rows.",
        "taxed: every changed value was multiplied by 1.19.",
        "fee: every changed value fell by 0.1.",
        "at: every changed value is 5 hours and 30 minutes later.",
        "day: every changed value is 1 day earlier.",
        "name: the changed values differ only in letter case.",
    ):
        assert line in text
    assert "paid" in str(table_reply(checked))
    assert "paid" not in str(table_reply(without_values(checked)))


def test_hidden_values_are_not_described(lake):
    lake.write(column_changes.BEFORE)
    lake.write(column_changes.AFTER)
    tags = {"status": "pii", "cents": "pii"}
    sentry = lake.sentry(tables=TABLES, lineage={"column_tags": {ORDERS: tags}})
    columns = sentry.diff(*SIDES).columns
    assert (columns["status"].frequent, columns["cents"].pattern) == ((), None)
    assert columns["taxed"].pattern.by == "1.19"
    assert not any(
        c.frequent or c.pattern for c in sentry.diff(*SIDES, max_samples=0).columns.values()
    )


def test_repeated_keys_are_counted_once_for_each_pair(lake):
    lake.write("select range % 2 id, 'a' v from range(6)")
    lake.write("select range % 2 id, if(range < 5, 'b', 'a') v from range(6)")
    column = lake.sentry(tables=TABLES).diff(*SIDES).columns["v"]
    assert (column.changed, column.frequent[0].rows) == (5, 5)


def test_a_check_in_which_no_row_changed_does_not_look(lake, monkeypatch):
    monkeypatch.setattr(describe, "column_changes", lambda *_: pytest.fail("It looked."))
    lake.write(orders())
    sentry = lake.sentry(tables={ORDERS: {"keys": "order_id", "learn": False}})
    sentry.check()
    lake.write(orders(5, 1010))
    assert sentry.check().tables[0].diff.rows.differing == 15
