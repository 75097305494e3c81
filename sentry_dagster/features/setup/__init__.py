"""Commands for adopting sentry-dagster.

`init` writes a starter configuration. `doctor`, with `doctor_databricks`, tests connections and
grants. `backtest` replays a table's history through the policy. `model` has the results of `init`
and `doctor`, and `report` presents the results of all three.
"""
