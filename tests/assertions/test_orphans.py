"""Undoing rows of a parent that a child has come to refer to, on Delta folders."""

import pytest

from sentry_dagster.errors import RefusedError
from sentry_dagster.reports.acceptance import rollback_document
from sentry_dagster.reports.advice import next_step_text
from sentry_dagster.reports.revert import revert_document
from sentry_dagster.reports.terminal import to_terminal
from tests.support.assertions import CUSTOMERS, ROWS, failures, row
from tests.support.lake import ORDERS

ORPHANED = {f"{ORDERS}: fk": 1}


def customers(start, stop, name="'fine'"):
    return f"select range as customer_id, {name} as name from range({start}, {stop})"


@pytest.fixture
def shop(lake):
    """A parent that is held for adding customers 50 to 59, and an accepted order of customer 55.

    The order of customer 99 is an old orphan.
    """

    def open_with(then="needs_human", name="'bad'"):
        lake.write(customers(0, 50), CUSTOMERS)
        lake.write(f"{ROWS} union all {row(1999, customer_id=99)}")
        lake.append(row(2000))
        parent = f"{CUSTOMERS}.customer_id"
        reference = {"name": "fk", "column": "customer_id", "references": parent, "then": then}
        tables = {
            ORDERS: {"keys": ["order_id"], "assert": [reference]},
            CUSTOMERS: {"keys": ["customer_id"], "assert": [{"sql": "name <> 'bad'"}]},
        }
        sentry = lake.sentry(tables=tables, policy={"rules": []}, defaults={"learn": False})
        assert sentry.check().verdict == "pass"
        lake.append(customers(50, 60, name), CUSTOMERS)
        lake.append(row(2001, customer_id=55))
        assert [table.held for table in sentry.check().tables] == [False, name == "'bad'"]
        return sentry

    return open_with


def test_a_rollback_names_its_orphans_and_is_held_until_the_child_is_repaired(lake, shop):
    sentry = shop()
    plan = sentry.rollback(CUSTOMERS)
    assert [orphans.examples for orphans in plan.orphans] == [({"customer_id": "55"},)]
    assert "Would leave orphans" in to_terminal(rollback_document(plan))

    done = sentry.rollback(CUSTOMERS, execute=True)
    assert (done.assessment.held, failures(done.assessment)) == (True, ORPHANED)
    assert "Left orphans" in to_terminal(rollback_document(done))
    advice = next_step_text(done.assessment)
    assert (f"In {ORDERS}, revert or repair" in advice, "--execute" in advice) == (True, False)
    with pytest.raises(RefusedError, match="undone already"):
        sentry.rollback(CUSTOMERS, execute=True)

    sentry.revert(ORDERS, version=2, execute=True)
    assert sentry.check().verdict == "pass"


def test_a_revert_names_only_the_values_that_no_row_would_keep(lake, shop):
    sentry = shop()
    lake.append(f"{row(2002, customer_id=56)} union all {row(2003, customer_id=60)}")
    lake.append(customers(60, 61), CUSTOMERS)
    lake.delta(CUSTOMERS).update({"name": "'renamed'"}, predicate="customer_id < 5")
    assert sentry.revert(CUSTOMERS, version=3).orphans == ()
    assert sentry.revert(CUSTOMERS, version=1, partition={"customer_id": 57}).orphans == ()
    plan = sentry.revert(CUSTOMERS, version=1)
    assert plan.orphans[0].examples == ({"customer_id": "55"}, {"customer_id": "56"})
    assert "Would leave orphans" in to_terminal(revert_document(plan))
    done = sentry.revert(CUSTOMERS, version=1, execute=True)
    assert (done.assessment.held, failures(done.assessment)) == (True, {f"{ORDERS}: fk": 2})


def test_a_staged_load_and_a_restore_by_hand_are_held_for_them_too(lake, shop):
    sentry = shop()
    lake.write(customers(0, 51), "main.sales_staging.customers")
    assert failures(sentry.audit(CUSTOMERS).tables[0]) == ORPHANED
    lake.delta(CUSTOMERS).restore(0)
    assert failures(sentry.check([CUSTOMERS]).tables[0]) == ORPHANED
    lake.vacuum(CUSTOMERS)
    lake.append(customers(70, 71), CUSTOMERS)
    (found,) = sentry.check([CUSTOMERS]).tables
    assert (found.held, "may be old or new" in found.assertions[1].error) == (True, True)
    lake.append(customers(55, 56), CUSTOMERS)
    lake.append(customers(99, 100), CUSTOMERS)
    assert sentry.check([CUSTOMERS]).verdict == "pass"


def test_a_reference_that_only_warns_lets_a_rollback_be_accepted(shop):
    sentry = shop(then="warn", name="'fine'")
    done = sentry.rollback(CUSTOMERS, to=0, execute=True)
    assert (done.assessment.verdict, failures(done.assessment)) == ("warn", ORPHANED)
    assert sentry.gate(CUSTOMERS).open
