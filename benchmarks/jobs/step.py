"""The first step after the large project has loaded. The answer is its queries of the ledger."""

import gc

import dagster as dg
import sqlalchemy as sa
from large_project import dependencies, load, load_small

QUIET = {"loggers": {"console": {"config": {"log_level": "ERROR"}}}}


def prepare(asset, config=None, small_config=None):
    databases = []
    instance = dg.DagsterInstance.local_temp(overrides={"telemetry": {"enabled": False}})
    load_small(small_config).execute_in_process(QUIET, instance)
    job = load(dependencies(), asset, config)
    sa.event.listen(
        sa.Engine, "before_cursor_execute", lambda on, *_: databases.append(on.engine.url.database)
    )
    gc.collect()  # Or a collection of all that was loaded may fall in one step and not the other.

    def work():
        job.execute_in_process(QUIET, instance)
        return sum(str(name).endswith("ledger.db") for name in databases)

    return work
