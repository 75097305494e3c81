"""What is built from the orders. Each reads the very version that the gate accepted."""

import dagster as dg

from assets.lake import Lake, query
from assets.orders import ORDERS, orders
from sentry_dagster import SentryResource

REVENUE = "main.sales.daily_revenue"
FEATURES = "main.ml.customer_features"


@dg.asset(
    key=REVENUE.split("."),
    deps=[orders],
    group_name="finance",
    owners=["team:finance"],
    tags={"certified": "true"},
    kinds={"duckdb", "deltalake"},
)
def daily_revenue(lake: Lake, sentry: SentryResource) -> None:
    """Revenue by day and region, as finance reports it."""
    revenue = query(
        "select order_date, region, sum(amount) as revenue from orders group by all",
        orders=lake.read(ORDERS, sentry.snapshot(ORDERS).version),
    )
    lake.write(REVENUE, revenue, "overwrite")


@dg.asset(
    key=FEATURES.split("."),
    deps=[orders],
    group_name="ml",
    owners=["team:ml"],
    kinds={"duckdb", "deltalake"},
)
def customer_features(lake: Lake, sentry: SentryResource) -> None:
    """What the churn model knows of each customer."""
    features = query(
        """select customer_id, count(*) as orders, sum(amount) as spent,
                  max(order_date) as last_seen
           from orders group by all""",
        orders=lake.read(ORDERS, sentry.snapshot(ORDERS).version),
    )
    lake.write(FEATURES, features, "overwrite")
