"""A shop's lakehouse. `protect` adds the checks, the gate, and the jobs that resolve a hold."""

from pathlib import Path

import dagster as dg

from assets.lake import Lake
from assets.orders import orders
from assets.products import staged_products
from assets.reports import customer_features, daily_revenue
from checks.revenue import revenue_matches_orders
from sensors.triggers import build_schedules, build_sensors
from sentry_dagster import build_publish_assets, protect

HERE = Path(__file__).parent
CONFIG = HERE / "sentry.yml"

products = build_publish_assets("main.sales.products", staged_products, CONFIG, group_name="sales")

defs = protect(
    dg.Definitions(
        assets=[orders, staged_products, *products, daily_revenue, customer_features],
        asset_checks=[revenue_matches_orders],
        sensors=build_sensors(CONFIG),
        schedules=build_schedules(CONFIG),
        resources={"lake": Lake(root=str(HERE / "lake"))},
    ),
    config=CONFIG,
)
