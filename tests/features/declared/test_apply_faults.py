"""`apply`, killed before and after each commit to a table or to the ledger."""

import itertools
import shutil

import pytest
from deltalake import DeltaTable

from tests.support.cli import run
from tests.support.lake import ORDERS, Lake, orders

REFUNDS = "main.sales.refunds"
APPLY = ["apply", "tables.py:TABLES"]
DECLARATIONS = f"""
from sentry_dagster.declare import Column, Table

columns = [Column("order_id", "bigint"), Column("region", "string")]
columns += [Column("amount", "decimal(10,2)"), Column("at", "timestamp_ntz"), Column("n", "int")]
TABLES = [Table("{ORDERS}", columns, comment="Orders"), Table("{REFUNDS}", columns)]
"""
STEPS = 4  # Of the orders: a table feature, two columns and the comment.


def contents(lake):
    """The version, and the rows in the columns that were always there, read without the product."""
    table = lake.delta()
    batches = table.scan(columns=["order_id", "region", "amount"])
    rows = [zip(*(column.to_pylist() for column in b.columns), strict=True) for b in batches]
    return table.version(), sorted(itertools.chain(*rows))


@pytest.mark.slow
def test_an_approved_plan_killed_at_any_step_is_finished_by_the_next_apply(
    lake,
    killed,
    tmp_path_factory,
):
    lake.write(orders(0, 10))
    (lake.folder / "tables.py").write_text(DECLARATIONS)
    rule = {"name": "all", "when": {"context": "review", "schema_severity": "SAFE"}}
    sentry = lake.sentry(policy={"rules": [{**rule, "then": "needs_human"}]})
    held = sentry.plan("tables.py:TABLES").tables[0]
    assert (held.status, len(held.steps)) == ("held", STEPS)
    sentry.approve(held.assessment.id, by="sales", reason="Agreed")
    lake.close()
    _, rows = contents(lake)

    reached = {}
    for step in itertools.count():
        copy = Lake(shutil.copytree(lake.folder, tmp_path_factory.mktemp("killed") / "lake"))
        if not killed(copy.folder, ["apply", "tables.py:TABLES"], step):
            break
        version, kept = contents(copy)
        assert kept == rows
        state = version, DeltaTable.is_deltatable(str(copy.path(REFUNDS)))
        ledger = [path.read_bytes() for path in sorted(copy.folder.glob(".sentry/ledger.db*"))]
        if reached.get(state) == ledger:
            continue  # The kill before left the very same behind.
        reached[state] = ledger
        again = run(*APPLY, cwd=copy.folder)
        assert (again.code, contents(copy)) == (0, (STEPS, rows)), again.out
        assert copy.delta(REFUNDS).version() == 0
        assert run("plan", APPLY[1], "--fail-on-changes", cwd=copy.folder).code == 0
    assert set(reached) == {(version, False) for version in range(STEPS + 1)} | {(STEPS, True)}
