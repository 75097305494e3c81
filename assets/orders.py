"""Orders: each day's sales from the tills, joined to the store that made them."""

import dagster as dg
from pydantic import Field

from assets.lake import Lake, query

ORDERS = "main.sales.orders"
DAYS_OF_HISTORY = 90
SALES_A_DAY = 1_100

# A store that moves keeps its old row. Three of the stores in APAC have moved.
STORES = """
    select range as store_id, ['AMER', 'APAC', 'EMEA', 'LATAM'][range % 4 + 1] as region,
           true as is_current
    from range(100)
    union all
    select unnest([1, 5, 9]), 'APAC', false"""


class LoadConfig(dg.Config):
    reload: bool = Field(False, description="Build every day again, as after a change to the code.")
    faulty_join: bool = Field(False, description="Forget `is_current`, so that the join fans out.")
    in_cents: bool = Field(False, description="The tills send cents, where dollars are expected.")


@dg.asset(
    key=ORDERS.split("."), group_name="sales", owners=["team:sales"], kinds={"duckdb", "deltalake"}
)
def orders(config: LoadConfig, lake: Lake) -> None:
    """One row for each order. The first run loads the history, and each later one a day."""
    if not lake.exists(ORDERS):
        first, stop = 0, DAYS_OF_HISTORY * SALES_A_DAY
    else:
        loaded = query("select max(order_id) + 1 as n from t", t=lake.read(ORDERS))["n"][0].as_py()
        first, stop = (0, loaded) if config.reload else (loaded, loaded + SALES_A_DAY)
    load = query(f"""
        with sales as ({_sales(first, stop)}), stores as ({STORES})
        select order_id, order_date, customer_id, store_id, region,
               (amount * {100 if config.in_cents else 1})::decimal(10, 2) as amount
        from sales join stores using (store_id)
        {"" if config.faulty_join else "where is_current"}""")
    lake.write(ORDERS, load, "overwrite" if config.reload else "append")


def _sales(first: int, stop: int) -> str:
    """Made-up sales, the same on every machine."""
    return f"""
        select range as order_id,
               date '2026-01-01' + (range // {SALES_A_DAY})::int as order_date,
               range * 7919 % 20011 as customer_id,
               range * 104729 % 10007 % 100 as store_id,
               (5 + range * 15485863 % 19501 / 100)::decimal(10, 2) as amount
        from range({first}, {stop})"""
