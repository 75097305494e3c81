"""A Databricks job builds the next orders table, which is published only if its audit passes.

    pip install "sentry-dagster[jobs]"
    export DATABRICKS_HOST=... DATABRICKS_TOKEN=... DATABRICKS_WAREHOUSE_ID=... ORDERS_JOB_ID=...
    dagster dev -f definitions.py

The job takes the parameter `target`, and replaces that table with the whole of the next orders.
"""

from pathlib import Path

import dagster as dg
from dagster_databricks import DatabricksClientResource

from sentry_dagster import SentryResource, protect
from sentry_dagster.orchestration.databricks import DatabricksSentryResource

ORDERS = "main.sales.orders"
STAGED = "main.sales_staging.orders"


class OrdersJob(dg.Config):
    job_id: int = dg.EnvVar.int("ORDERS_JOB_ID")


@dg.asset(key=STAGED.split("."), kinds={"databricks"})
def staged_orders(
    context: dg.AssetExecutionContext, config: OrdersJob, databricks: DatabricksClientResource
) -> None:
    client = databricks.get_client()
    run = client.workspace_client.jobs.run_now(config.job_id, job_parameters={"target": STAGED})
    client.wait_for_run_to_complete(
        context.log, run.run_id, poll_interval_sec=10, max_wait_time_sec=3600
    )


@dg.asset(key=ORDERS.split("."), deps=[staged_orders], kinds={"databricks"})
def orders(sentry: SentryResource) -> dg.MaterializeResult[None]:
    """A load that is held raises an error here, and production stays as it was."""
    audit = sentry.client.audit(ORDERS)
    sentry.client.publish(audit.id)
    return dg.MaterializeResult(metadata={"audit": audit.id, "summary": audit.tables[0].summary})


databricks = DatabricksClientResource(
    host=dg.EnvVar("DATABRICKS_HOST"), token=dg.EnvVar("DATABRICKS_TOKEN")
)
sentry = DatabricksSentryResource(
    config_path=str(Path(__file__).with_name("sentry.yml")), databricks=databricks
)
defs = protect(
    dg.Definitions(
        assets=[staged_orders, orders], resources={"databricks": databricks, "sentry": sentry}
    )
)
