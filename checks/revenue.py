"""Revenue has to add up to the accepted orders."""

import dagster as dg

from assets.lake import Lake, query
from assets.orders import ORDERS
from assets.reports import REVENUE, daily_revenue
from sentry_dagster import SentryResource


@dg.asset_check(asset=daily_revenue)
def revenue_matches_orders(lake: Lake, sentry: SentryResource) -> dg.AssetCheckResult:
    """The days add up to the total of the accepted orders."""
    totals = query(
        """select (select sum(revenue) from revenue) as reported,
                  (select sum(amount) from orders) as ordered""",
        revenue=lake.read(REVENUE),
        orders=lake.read(ORDERS, sentry.snapshot(ORDERS).version),
    ).to_pylist()[0]
    return dg.AssetCheckResult(
        passed=totals["reported"] == totals["ordered"],
        metadata={name: str(total) for name, total in totals.items()},
    )
