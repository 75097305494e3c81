"""What Delta Lake itself records of loads, empty commits and restores."""

import pytest

from sentry_dagster.acceptance.freshness import freshness
from sentry_dagster.assessment.compare import ProfiledSnapshot
from sentry_dagster.model.names import TableName

pytestmark = [pytest.mark.spark, pytest.mark.slow, pytest.mark.exhaustive]

ORDERS = TableName("main.sales.orders")


def test_only_a_load_that_is_still_there_dates_the_table(warehouse):
    warehouse.sql(
        f"CREATE TABLE {ORDERS} AS SELECT id FROM range(10)",
        f"INSERT INTO {ORDERS} VALUES (10)",
        f"RESTORE TABLE {ORDERS} TO VERSION AS OF 0",
        f"MERGE INTO {ORDERS} t USING (SELECT 1 AS id) s ON t.id = s.id WHEN MATCHED THEN DELETE",
        f"INSERT OVERWRITE {ORDERS} SELECT id FROM range(0)",
        f"ALTER TABLE {ORDERS} ADD COLUMN note STRING",
    )
    project = warehouse.sentry(tables={str(ORDERS): {"fresh_within": "26h"}}).project
    backend = project.backend(ORDERS)
    live = backend.snapshot(ORDERS)
    commits = backend.history(live, 10)[::-1]
    assert [commit.brings_rows for commit in commits] == [True, True, False, False, False, False]
    assert freshness(project, ORDERS, ProfiledSnapshot(live)).last_write == commits[0].at
    # The files of the same table, read without Spark, say the same.
    local = warehouse.sentry(backend={"type": "delta", "root": str(warehouse.root)}).project
    read = local.backend().history(local.backend().snapshot(ORDERS), 10)[::-1]
    assert [(c.brings_rows, c.restores) for c in read] == [
        (c.brings_rows, c.restores) for c in commits
    ]
