"""Results to report on, made without an engine."""

from dataclasses import replace
from datetime import UTC, datetime

from sentry_dagster.model.assessment import Assessment, Rollback, TableAssessment
from sentry_dagster.model.diff import (
    ColumnDiff,
    Counts,
    Diff,
    Duplicates,
    KeyChecks,
    RowCounts,
    Sample,
    Segment,
    Totals,
)
from sentry_dagster.model.lineage import Downstream
from sentry_dagster.model.snapshot import Snapshot
from sentry_dagster.model.verdict import FiredRule, Verdict
from tests.support.lake import ORDERS

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)
BASE, LIVE = Snapshot(ORDERS, "a", 3), Snapshot(ORDERS, "a", 4)
REVENUE = Downstream("main.sales.revenue", "main.sales.revenue", "table", 1, "finance", via=ORDERS)
BOARD = Downstream("dashboard:Board", "Board", "dashboard", 2, via=REVENUE.id)

FANNED_OUT = Diff(
    "keyed",
    BASE,
    LIVE,
    RowCounts(1000, 1040, 40, 0, 0, 1000),
    moved=True,
    keys=KeyChecks(("order_id",), Duplicates(0, 40, 40), examples=({"order_id": "4"},)),
    columns={"amount": ColumnDiff(0, Counts(), Totals("25000.00", "25980.00"))},
    segments=(Segment("region", "APAC", 40, 100.0, 25.0),),
    samples=(Sample("added", {"order_id": "4"}, None, {"region": "APAC", "amount": "4.50"}),),
)


def blocked(**changes):
    table = TableAssessment(
        "x1",
        ORDERS,
        "run",
        Verdict.BLOCK,
        "40 rows added.",
        NOON,
        BASE,
        LIVE,
        FANNED_OUT,
        rules=(FiredRule("fan-out", Verdict.BLOCK, "40 new duplicate keys"),),
        downstream=(REVENUE, BOARD),
        notify=("finance",),
        rollback=Rollback.to(ORDERS, 3),
    )
    return replace(table, **changes)


def passed(**changes):
    return blocked(**{"verdict": Verdict.PASS, "rules": (), "notify": (), **changes})


def assessment(*tables, **fields):
    return Assessment("whole", "review", tables, **fields)
