"""Ordinary loads of every usual kind raise no alarm."""

import pytest

from sentry_dagster import Sentry
from tests.support.shop import ORDERS, Shop

pytestmark = pytest.mark.slow


def run(lake, days, columns, first=0):
    """The assessments of each day from `first` on."""
    shop, tables = Shop(lake, columns), []
    for day in range(first, days):
        shop.write(day)
        with Sentry(lake.configure(tables=shop.tables)) as sentry:
            tables += sentry.check().tables
        assert [(day, t.table, t.error, t.rules) for t in tables if t.held] == []
    return tables


def warnings(tables):
    return [
        (t.table, t.candidate.version, t.rules[0].reason) for t in tables if t.verdict != "pass"
    ]


def test_ten_days_of_a_shop_that_was_protected_in_its_eighth_week(lake):
    tables = run(lake, days=63, columns=30, first=53)
    assert warnings(tables) == []
    assert max(t.load.purged for t in tables if t.table == ORDERS) > 2000
    assert min(t.load.history for t in tables[4:]) >= 28


@pytest.mark.exhaustive
def test_a_year_of_a_shop(lake):
    tables = run(lake, days=365, columns=500)
    print(f"{len(warnings(tables))} warnings in {len(tables)} checks", *warnings(tables), sep="\n")
    assert len(warnings(tables)) < 0.02 * len(tables)
