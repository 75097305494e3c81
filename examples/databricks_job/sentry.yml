backend:
  type: databricks
  warehouse_id: ${DATABRICKS_WAREHOUSE_ID}

tables:
  main.sales.orders:
    keys: [order_id]
    staging: "{catalog}.{schema}_staging.{table}"
