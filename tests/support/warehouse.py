"""A stand-in for a Databricks workspace: the real connector and SDK, on loopback, on real Spark.

Spark and open-source Delta Lake run every query, DML and DDL statement. What only Databricks has is
imitated in `standin/engine.py`, and `server.faults` fails HTTP requests.

Tests that use the `warehouse` fixture carry the `spark` marker.
"""

import json
import math
import threading
from datetime import UTC, datetime, timedelta

import pytest

from sentry_dagster.model.names import TableName
from tests.support.spark_site import SparkSite
from tests.support.standin.catalog import SqlError
from tests.support.standin.engine import Engine
from tests.support.standin.server import TOKEN, Server
from tests.support.standin.spark import start_spark


class Warehouse(SparkSite):
    """Starts empty, with the catalogs `main` and `dev`, in which every schema exists."""

    def __init__(self, spark, folder):
        from tests.support.standin.thrift import ThriftService

        super().__init__(spark, folder)
        self.engine = Engine(spark, self.root)
        self.catalog = self.engine.catalog
        self._lock = threading.RLock()
        self.thrift = ThriftService(self._serve)
        self.server = Server(self.thrift, self.catalog.entry)
        self.callback(self.server.server_close)
        self.callback(self.server.shutdown)
        self.routes = self.server.routes
        """REST answers by path: JSON, or a function of the request's arguments."""
        self.settings = {"type": "databricks", "host": self.server.url, "warehouse_id": "test"}

    def _serve(self, statement, parameters):
        with self._lock:
            self._arrive(statement)
            return self.engine.sql(statement, parameters).toArrow()

    def _run(self, statement):
        with self._lock:
            return self.engine.sql(statement)

    def backend(self, **settings):
        from sentry_dagster.backends import open_backend
        from sentry_dagster.config.backends import DatabricksSettings

        backend = open_backend(DatabricksSettings(**self.settings | settings))
        self.callback(backend.close)
        return backend

    def describe(self, table, **facts):
        """Give a table a `type`, `owner`, `storage_path`, `masked` columns or ABAC `policies`."""
        self.catalog.facts[TableName(table)].update(facts)

    def record_lineage(self, source, target=None, *, columns=None, days_ago=1, **fields):
        """Add a row to `table_lineage` or, with a pair of `columns`, to `column_lineage`."""
        at = datetime.now(UTC) - timedelta(days=days_ago)
        row = {
            "source_table_full_name": source,
            "source_type": source and "TABLE",
            "target_table_full_name": target,
            "target_type": target and "TABLE",
            "event_time": at,
            "event_date": at.date(),
            "direct_access": True,
            **fields,
        }
        if columns:
            row["source_column_name"], row["target_column_name"] = columns
        self.catalog.rows["column_lineage" if columns else "table_lineage"].append(row)

    def record_expectations(self, table, update, failed):
        """Log a pipeline flow's progress, a minute after the last: failed records by dataset."""
        events = self.catalog.events[TableName(table)]
        found = [{"dataset": name, "failed_records": count} for name, count in failed.items()]
        events.append(
            {
                "timestamp": datetime(2026, 1, 1, 0, len(events), tzinfo=UTC),
                "event_type": "flow_progress",
                "details": json.dumps({"flow_progress": {"data_quality": {"expectations": found}}}),
                "origin": {"update_id": update, "flow_name": next(iter(failed), table)},
            }
        )

    def fail(self, pattern, message, times=math.inf):
        self.before(pattern, lambda: _raise(SqlError(message)), times)

    def deny(self, pattern):
        message = "[INSUFFICIENT_PERMISSIONS] Insufficient privileges: User does not have SELECT."
        self.fail(pattern, message)


def _raise(error):
    raise error


@pytest.fixture(scope="session")
def spark_session(tmp_path_factory):
    spark = start_spark(tmp_path_factory.mktemp("spark"))
    yield spark
    spark.stop()


@pytest.fixture
def warehouse(spark_session, tmp_path, monkeypatch, _no_real_workspace):
    with Warehouse(spark_session, tmp_path) as warehouse:
        monkeypatch.setenv("DATABRICKS_HOST", warehouse.server.url)
        monkeypatch.setenv("DATABRICKS_TOKEN", TOKEN)
        yield warehouse
