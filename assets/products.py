"""The product list, which is audited in staging before it is published."""

import dagster as dg
from pydantic import Field

from assets.lake import Lake, query

STAGING = "main.sales_staging.products"


class ExportConfig(dg.Config):
    products: int = Field(500, description="Lower it to play an export that was cut short.")


# The graph shows the last part of a key, so this one differs from that of the published table.
@dg.asset(
    key_prefix=["main", "sales_staging"],
    metadata={"dagster/table_name": STAGING},
    group_name="sales",
    kinds={"duckdb", "deltalake"},
)
def staged_products(config: ExportConfig, lake: Lake) -> None:
    """The supplier's whole product list, as last exported."""
    export = query(f"""
        select range as product_id, 'SKU-' || range as sku,
               (5 + range * 7919 % 9500 / 100)::decimal(10, 2) as price
        from range({config.products})""")
    lake.write(STAGING, export, "overwrite")
