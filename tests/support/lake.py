"""A folder with real Delta tables and a sentry.yml."""

import json
import shutil
import uuid
from contextlib import ExitStack
from functools import cache

import duckdb
import yaml
from deltalake import DeltaTable, write_deltalake

ORDERS = "main.sales.orders"


def orders(start=0, stop=1000):
    """A query for orders with those ids. One in four is from APAC."""
    return f"""
        select range as order_id, ['APAC', 'EMEA', 'LATAM', 'NA'][range % 4 + 1] as region,
               (range % 50 + 0.5)::decimal(10, 2) as amount
        from range({start}, {stop})"""


FAN_OUT = orders(0, 160) + " where range % 4 = 0"
"""Appended to `orders()`, this repeats 40 keys, all from APAC."""


@cache
def _database():
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    # A repeatable random number. Hashed only once, those of one row would be correlated.
    return database.execute("create macro dice(row, seed) as hash(hash(row, seed))")


def arrow(query):
    with _database().cursor() as connection:
        return connection.sql(query).to_arrow_table()


class Lake(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.config = folder / "sentry.yml"

    def path(self, table=ORDERS):
        return self.folder.joinpath("lake", *table.split("."))

    def delta(self, table=ORDERS):
        return DeltaTable(self.path(table))

    def write(self, query, table=ORDERS, **options):
        """Replace the table's rows and schema with a DuckDB query's."""
        data = arrow(query)
        write_deltalake(
            self.path(table), data, mode="overwrite", schema_mode="overwrite", **options
        )

    def replace(self, query, table=ORDERS):
        """Write as Spark's CREATE OR REPLACE does, which keeps the log and changes the id."""
        self.write(query, table)
        log = sorted(self.path(table).glob("_delta_log/*.json"))
        commits = [list(map(json.loads, file.read_text().splitlines())) for file in log]
        metadata = [a["metaData"] for actions in commits for a in actions if "metaData" in a][-1]
        actions = [action for action in commits[-1] if "metaData" not in action]
        actions[0]["commitInfo"]["operation"] = "CREATE OR REPLACE TABLE AS SELECT"
        actions.append({"metaData": {**metadata, "id": str(uuid.uuid4())}})
        log[-1].write_text("\n".join(map(json.dumps, actions)))

    def append(self, query, table=ORDERS, **options):
        write_deltalake(self.path(table), arrow(query), mode="append", **options)

    def vacuum(self, table=ORDERS):
        self.delta(table).vacuum(0, dry_run=False, enforce_retention_duration=False)

    def drop(self, table=ORDERS):
        shutil.rmtree(self.path(table))

    def configure(self, **settings):
        """Write sentry.yml. By default it protects the orders, by `order_id`."""
        tables = {ORDERS: {"keys": ["order_id"], "segment_by": ["region"]}}
        settings = {"backend": {"type": "delta", "root": "lake"}, "tables": tables, **settings}
        self.config.write_text(yaml.safe_dump(settings, sort_keys=False))
        return self.config

    def sentry(self, caller=None, **settings):
        """Write sentry.yml, and open it."""
        from sentry_dagster import Sentry
        from sentry_dagster.config.load import load_config
        from sentry_dagster.wiring import open_project

        path = self.configure(**settings)
        project = open_project(load_config(path), caller) if caller else path
        return self.enter_context(Sentry(project))
