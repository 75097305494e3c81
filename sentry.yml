# A shop's lakehouse: Delta tables under lake/, and what protects them.
backend: {type: delta, root: lake}

tables:
  main.sales.orders:
    keys: [order_id]
    segment_by: [region]
    paths: ["assets/orders.py"]
    fresh_within: 26h
    assert:
      - {name: positive, column: amount, not_null: true, min: 0}
      - {column: region, in: [AMER, APAC, EMEA, LATAM]}
  main.sales.products:
    keys: [product_id]
    paths: ["assets/products.py"]

# Dagster's own graph is always added, so only what lies outside it is written here.
lineage:
  edges:
    main.sales.daily_revenue: ["dashboard:Revenue"]
    main.ml.customer_features: ["model:churn"]
  owners:
    "dashboard:Revenue": finance
    "model:churn": ml

policy:
  include_default: true
  rules:
    - name: revenue
      when: {context: review, column: amount, sum_change_pct_gt: 2}
      then: needs_human
