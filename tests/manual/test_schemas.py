"""The declarations of docs/schemas.md. Their keys need Unity Catalog, so they are only planned."""

from sentry_dagster.schema.planner import Planner
from tests.support.manual import DOCS, blocks


def test_the_declarations_are_planned_and_the_narrow_one_agrees_with_them():
    found = {}
    for example in blocks(DOCS / "schemas.md", "python"):
        exec(example, found)

    def plan(table, tables, live):
        planner = Planner(tables, live)
        return planner.plan(planner.transition(table))

    orders = plan(found["orders"], found["TABLES"], {})
    assert [step.kind for step in orders.steps] == [
        "create_table",
        "add_primary_key",
        "add_foreign_key",
    ]
    assert orders.refusals == ()
    governed, customers = found["governed"], found["customers"]
    assert plan(governed, [governed], {}).status == "deferred"
    assert plan(governed, [governed], {customers.name: customers.state}).status == "unchanged"
