"""A table's identity is its continuous log, whatever `CREATE OR REPLACE` does to its id."""

import pytest

from sentry_dagster.errors import RefusedError
from tests.support.lake import ORDERS, orders


def checked(sentry):
    return sentry.check().tables[0]


def test_a_replace_keeps_the_row_diff_the_history_and_the_rollback(lake, sentry):
    first = sentry.check().tables[0].candidate
    lake.replace(orders(5000, 6000))
    held = checked(sentry)
    assert held.candidate.identity != first.identity
    assert (held.verdict, held.diff.method, held.diff.rows.removed) == (
        "needs_human",
        "keyed",
        1000,
    )
    assert [write.version for write in held.writes] == [1]
    assert held.rollback.version == 0
    assert sentry.rollback(ORDERS, execute=True).restored.version == 2
    assert not checked(sentry).held
    assert sentry.status().tables[0].state == "accepted"


def test_versions_accepted_under_earlier_ids_can_be_restored(lake, sentry):
    for stop in (1010, 1020, 1030):
        lake.replace(orders(0, stop))
        found = checked(sentry)
        assert (found.verdict, found.diff.rows.added) == ("pass", 10)
    assert sentry.rollback(ORDERS, to=1, execute=True).restored.version == 4
    assert checked(sentry).diff.rows.candidate == 1010


def test_a_first_check_compares_across_a_replace_and_keeps_its_base(lake):
    lake.write(orders())
    sentry = lake.sentry()
    for start in (5000, 7000):
        lake.replace(orders(start, start + 1000))
        found = checked(sentry)
        assert (found.held, found.base.version, found.diff.method) == (True, 0, "keyed")


def test_holds_can_be_approved_in_turn_across_replaces(lake, sentry):
    holds = []
    for stop in (500, 100):
        lake.replace(orders(0, stop))
        holds.append(checked(sentry))
    for held in holds:
        sentry.approve(held.id, by="ana", reason="intended", force=True)
    assert sentry.status().tables[0].accepted.version == 2


def test_a_table_dropped_and_then_replaced_is_another_table(lake, sentry):
    lake.drop()
    lake.write(orders(0, 10))
    lake.replace(orders(0, 10))
    held = checked(sentry)
    assert (held.held, held.diff.method, held.rollback) == (True, "profile", None)
    with pytest.raises(RefusedError, match="created again"):
        sentry.rollback(ORDERS)
