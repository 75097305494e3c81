from dataclasses import replace

import pytest

from sentry_dagster.model.acceptance import (
    Bypass,
    Clearance,
    Event,
    Publication,
    RollbackPlan,
    Status,
    TableStatus,
)
from sentry_dagster.model.lineage import BlastRadius
from sentry_dagster.model.snapshot import Commit
from sentry_dagster.reports.acceptance import (
    clearance_document,
    history_document,
    publication_document,
    rollback_document,
)
from sentry_dagster.reports.advice import rollback_command
from sentry_dagster.reports.impact import impact_document
from sentry_dagster.reports.status import status_document
from sentry_dagster.reports.terminal import to_terminal
from tests.support.lake import ORDERS
from tests.support.results import BASE, BOARD, LIVE, NOON, REVENUE, blocked

PLAN = RollbackPlan(
    ORDERS, "RESTORE x", 3, LIVE, True, NOON, (Commit(4, "MERGE", False),), stale=("a.b",)
)
PLAN = replace(PLAN, command=rollback_command(ORDERS, 3, LIVE.version))
STATUS = Status(
    (
        TableStatus("a.fine", "accepted", "enforce", BASE, BASE),
        TableStatus("a.new", "unchecked", "enforce", LIVE),
        TableStatus("a.lost", "unreadable", "enforce", error="access denied"),
        TableStatus(ORDERS, "held", "enforce", LIVE, BASE, blocked()),
    ),
    not_covered=("a.bare",),
)


@pytest.mark.parametrize(
    ("document", "in_order"),
    [
        (
            status_document(STATUS),
            ["4 tables: 1 held", "--execute", "access denied", "sentry-dagster check\n", "a.bare"],
        ),
        (status_document(Status(())), ["No table is protected"]),
        (history_document(ORDERS, []), ["History", "Nothing is recorded"]),
        (
            history_document(ORDERS, [Event(NOON, ORDERS, "approved", 0, by="on-call")]),
            ["History", "2026-03-01 12:00 UTC", "approved", "v0", "on-call"],
        ),
        (
            rollback_document(PLAN),
            ["Plan", "Nothing has been changed", "until 2026", "MERGE", "a.b", "--to 3 --execute"],
        ),
        (
            rollback_document(replace(PLAN, restored=LIVE)),
            ["Restored", "Undid 1 write", "RESTORE x"],
        ),
        (
            clearance_document(Clearance(ORDERS, False, "It is held.", LIVE, blocked())),
            ["SHUT", "It is held.", "fan-out", "--execute", "--force"],
        ),
        (
            clearance_document(
                Clearance(ORDERS, True, "", bypass=Bypass(None, "fire", "ops", NOON))
            ),
            ["OPEN", "Bypassed by ops until 2026-03-01 12:00 UTC: fire"],
        ),
        (
            publication_document(
                Publication(ORDERS, "x1", LIVE, False, "Another write came between")
            ),
            ["Published", "not accepted yet", "sentry-dagster check main.sales.orders"],
        ),
        (
            impact_document(BlastRadius(ORDERS, error="denied")),
            ["Downstream of", "unknown", "denied"],
        ),
        (
            impact_document(
                BlastRadius(ORDERS, downstream=(REVENUE, replace(BOARD, impact="breaking")))
            ),
            ["Downstream of", "Board", "breaks", "main.sales.revenue", "finance", "at risk"],
        ),
    ],
)
def test_a_report_leads_with_the_standing_and_ends_with_what_to_do(document, in_order):
    text = to_terminal(document)
    places = [text.index(part) for part in in_order]
    assert places[0] == 0
    assert places == sorted(places)
