"""Looks up the versions of many tables side by side, through the Statement Execution API.

A connection of the SQL connector sends one request at a time, and each takes as much CPU to open
as twenty statements. This API needs no session, so one HTTP client serves every thread.
"""

import json
import re
import ssl
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from typing import Any, NoReturn

import httpx

from sentry_dagster.backends.databricks.workspace import Workspace
from sentry_dagster.backends.spark.catalog import Catalog
from sentry_dagster.backends.spark.runner import Parameters, Row, Runner, StatementError, failure
from sentry_dagster.backends.spark.versions import Versions
from sentry_dagster.errors import ReadError, SentryError
from sentry_dagster.model.names import TableName
from sentry_dagster.model.snapshot import Snapshot

_AT_ONCE = 25
_WAIT_SECONDS = 30
_READERS: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys(("INT", "LONG"), int),
    **dict.fromkeys(("ARRAY", "MAP", "STRUCT"), json.loads),
    "TIMESTAMP": datetime.fromisoformat,
}
"""The API sends every value as text."""


class Lookups:
    def __init__(self, workspace: Workspace) -> None:
        self.statements = 0
        self._workspace = workspace
        self._client: httpx.Client | None = None

    def snapshots(self, tables: Sequence[TableName]) -> dict[TableName, Snapshot] | None:
        """Return the versions that were found, or None if the API did not serve every table.

        It serves only warehouses. Nothing is tried twice, since the connector can take over.
        """
        workspace, failed = self._workspace, threading.Event()
        if not (warehouse := re.search(r"/(?:warehouses|endpoints)/(\w+)", workspace.http_path)):
            return None
        try:
            self._client = self._client or _client()
        except (ImportError, ValueError, httpx.InvalidURL):  # A proxy that httpx cannot use.
            return None
        runners = [_Runner(self._client, workspace, warehouse[1]) for _ in tables]

        def look_up(table: TableName, runner: Runner) -> Snapshot | None:
            try:
                versions = Versions(runner, Catalog(runner, workspace))
                return None if failed.is_set() else versions.latest(table)
            except StatementError:
                return None  # The fault is this table's own, and its check reports it.
            except SentryError:
                failed.set()
                return None

        with ThreadPoolExecutor(_AT_ONCE) as pool:
            found = dict(zip(tables, pool.map(look_up, tables, runners), strict=True))
        self.statements += sum(runner.statements for runner in runners)
        return None if failed.is_set() else {t: live for t, live in found.items() if live}

    def close(self) -> None:
        client, self._client = self._client, None
        if client:
            client.close()


def _client() -> httpx.Client:
    return httpx.Client(
        verify=ssl.create_default_context(),  # The same certificates as the connector's.
        timeout=httpx.Timeout(_WAIT_SECONDS + 10, connect=10),
        limits=httpx.Limits(max_keepalive_connections=_AT_ONCE),
        headers={"User-Agent": "sentry-dagster"},
    )


class _Runner(Runner):
    """Runs statements that describe a table, each in one request."""

    def __init__(self, client: httpx.Client, workspace: Workspace, warehouse: str) -> None:
        super().__init__()
        self._client, self._workspace, self._warehouse = client, workspace, warehouse

    def rows(self, statement: str, parameters: Parameters | None = None) -> list[Row]:
        assert not parameters
        request = {
            "warehouse_id": self._warehouse,
            "statement": self._tagged(statement),
            "wait_timeout": f"{_WAIT_SECONDS}s",
            "on_wait_timeout": "CANCEL",
        }
        workspace = self._workspace
        try:
            headers = workspace.headers | workspace.config.authenticate()
            url = f"{workspace.host}/api/2.0/sql/statements"
            answer = self._client.post(url, json=request, headers=headers).raise_for_status()
            return _rows(answer.json())
        except (httpx.HTTPError, OSError, ValueError, LookupError, TypeError) as error:
            raise ReadError(f"The Statement Execution API failed: {type(error).__name__}") from None

    def _execute(self, *_: object, **__: object) -> NoReturn:
        raise NotImplementedError("It runs only the statements that describe a table.")

    _stream = _execute


def _rows(answer: dict[str, Any]) -> list[Row]:
    status = answer["status"]
    if status["state"] == "FAILED":
        raise failure(status["error"]["message"])
    columns = answer["manifest"]["schema"]["columns"]  # Only a statement that succeeded has these.
    return [
        {
            column["name"]: text and _READERS.get(column.get("type_name"), str)(text)
            for column, text in zip(columns, row, strict=True)
        }
        for row in answer["result"]["data_array"]
    ]
