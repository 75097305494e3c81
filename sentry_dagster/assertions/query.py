"""Evaluates a `query`, which is one number about the whole table."""

from sentry_dagster.assertions.claim import Claim
from sentry_dagster.assertions.engine import Rows, Statement
from sentry_dagster.assertions.plan import AssertionPlan
from sentry_dagster.diff.plan import SidePlan


def measure(plan: AssertionPlan, claim: Claim, side: SidePlan, rows: Rows) -> float | None:
    """Run a claim's query on one side. True is 1, and a query that gives no row gives None."""
    assert claim.query
    dialect = plan.change.dialect
    columns = enumerate(side.schema.columns)
    named = ", ".join(f"column_{i} AS {dialect.identifier(column.name)}" for i, column in columns)
    views = {"sentry_named": f"SELECT {named} FROM ({plan.kept(side, rows.whole)})"}
    result = f"SELECT CAST(({claim.query.sql(dialect.name, 'sentry_named')}) AS double) AS result"
    (row,) = plan.change.run(Statement(views, {}, {"result": result}))["result"]
    return None if row.get("result") is None else float(row["result"])
