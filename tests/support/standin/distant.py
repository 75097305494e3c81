"""A warehouse that only says what version its tables have, and answers every request late.

It speaks the connector's Thrift and the Statement Execution API, the latter as the SDK documents
it. It needs no Spark, so a client's time is all round trips. Run as a module, it prints its URL and
serves until its input is closed.
"""

import json
import re
import sys
import threading
import time
from collections import defaultdict
from datetime import UTC, datetime

import pyarrow as pa

from sentry_dagster.model.acceptance import Baseline
from sentry_dagster.model.snapshot import Snapshot
from tests.support.standin.server import Server
from tests.support.standin.thrift import ThriftService

STATEMENTS = "/api/2.0/sql/statements"
CREATED = "2026-03-01T00:00:00Z"
_STATEMENT = re.compile(
    r"DESCRIBE (TABLE EXTENDED|HISTORY) `main`.`sales`.`(\w+)` (AS JSON|LIMIT 1)$"
)


class DistantWarehouse(Server):
    request_queue_size = 128

    def __init__(self, delay):
        super().__init__(ThriftService(self._run), lambda _: None)
        self.delay = delay
        self.routes[STATEMENTS] = self._execute
        self.versions = defaultdict(int)
        self.created = defaultdict(lambda: CREATED)
        self.most_at_once, self._waiting, self._lock = 0, 0, threading.Lock()

    def take_fault(self, request):
        with self._lock:
            self._waiting += 1
            self.most_at_once = max(self.most_at_once, self._waiting)
        time.sleep(self.delay)
        with self._lock:
            self._waiting -= 1
        return super().take_fault(request)

    def _execute(self, request):
        if request["warehouse_id"] != "test" or not 5 <= int(request["wait_timeout"][:-1]) <= 50:
            return {"error_code": "INVALID_PARAMETER_VALUE"}
        try:
            [row] = self._run(request["statement"], {}).to_pylist()
        except ValueError as error:
            return {"status": {"state": "FAILED", "error": {"message": str(error)}}}
        kinds = {str: "STRING", int: "LONG", datetime: "TIMESTAMP"}
        columns = [{"name": name, "type_name": kinds[type(value)]} for name, value in row.items()]
        texts = [
            f"{v:%Y-%m-%dT%H:%M:%S}.000Z" if type(v) is datetime else str(v) for v in row.values()
        ]
        return {
            "status": {"state": "SUCCEEDED"},
            "manifest": {"schema": {"columns": columns}},
            "result": {"data_array": [texts]},
        }

    def _run(self, statement, parameters):
        if not (found := _STATEMENT.search(statement)):
            raise ValueError(f"[UNSUPPORTED_OPERATION] {statement}")
        kind, name = found[1], found[2]
        if self.created[name] is None:
            raise ValueError(f"[TABLE_OR_VIEW_NOT_FOUND] `main`.`sales`.`{name}` cannot be found.")
        if kind == "HISTORY":
            commit = {"version": self.versions[name], "timestamp": datetime.now(UTC)}
            return pa.Table.from_pylist([{**commit, "operation": "WRITE"}])
        names = {"catalog_name": "main", "schema_name": "sales", "table_name": name}
        facts = {"type": "MANAGED", "provider": "delta", "created_time": self.created[name]}
        return pa.table({"json_metadata": [json.dumps(names | facts)]})


def settings(url, tables):
    """A sentry.yml for tables that `accept` has put in the ledger."""
    return {
        "backend": {"type": "databricks", "host": url, "warehouse_id": "test"},
        "tables": {table: {"fresh_within": False} for table in tables},
    }


def accept(project, tables):
    """Record version 0 of each table as accepted, as no diff can be run here."""
    with project.ledger.database.write():
        for table in tables:
            baseline = Baseline(Snapshot(table, CREATED, 0), None, "verdict", table)
            project.ledger.baselines.accept(table, baseline, over="")


if __name__ == "__main__":
    print(DistantWarehouse(float(sys.argv[1])).url, flush=True)
    sys.stdin.read()
