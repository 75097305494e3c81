"""Statements on a SQL warehouse, through the Databricks SQL connector."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar
from urllib.parse import urlsplit

from sentry_dagster.backends.databricks.workspace import Workspace
from sentry_dagster.backends.spark.runner import Parameters, Runner, failure
from sentry_dagster.config.backends import DatabricksSettings
from sentry_dagster.errors import ConfigError, ReadError, RefusedError, SentryError, missing_extra

# The connector logs each failure that it then raises, and we report those.
logging.getLogger("databricks.sql").addHandler(logging.NullHandler())

_T = TypeVar("_T")
_ROWS_PER_FETCH = 50_000
_SOCKET_SECONDS = 120
_REMEDIES = {
    401: "The credentials were refused. Renew the token or the secret.",
    403: "Check that the credentials are current, and have CAN USE on the warehouse.",
    404: "There is no such warehouse. Check `warehouse_id` or `http_path`.",
}


class WarehouseRunner(Runner):
    """Connects on first use, and again when the warehouse has dropped the session."""

    def __init__(self, settings: DatabricksSettings, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._settings = settings
        self._timeout = math.ceil(settings.statement_timeout.total_seconds())
        self._connection: Any = None

    def _execute(self, statement: str, parameters: Parameters, repeatable: bool) -> Any:
        def run(cursor: Any) -> Any:
            return cursor.execute(statement, dict(parameters) or None).fetchall_arrow()

        return self._with_cursor(run, repeatable)

    def _stream(self, statement: str, consume: Callable[[Iterator[Any]], _T]) -> _T:
        def batches(cursor: Any) -> Iterator[Any]:
            cursor.execute(statement)
            while rows := cursor.fetchmany_arrow(_ROWS_PER_FETCH):
                yield from rows.to_batches()

        return self._with_cursor(lambda cursor: consume(batches(cursor)), repeatable=True)

    def _with_cursor(self, run: Callable[[Any], _T], repeatable: bool) -> _T:
        try:
            from databricks.sql import exc
        except ImportError:
            raise missing_extra("databricks", "The `databricks` backend") from None
        from thrift.Thrift import TException  # type: ignore[import-untyped]
        from urllib3.exceptions import HTTPError

        try:
            try:
                return self._send(run, repeatable)
            except exc.DatabaseError as error:
                if "Invalid SessionHandle" not in str(error):
                    raise
                # The session idled out or the warehouse stopped, so the statement never ran.
                self.close()
                return self._send(run, repeatable)
        except exc.ServerOperationError as error:
            raise failure(self._workspace.redact(str(error))) from None
        except (exc.Error, HTTPError, TException, OSError, EOFError, ValueError) as error:
            self.close()
            raise self._unreachable(error, repeatable) from None

    def _send(self, run: Callable[[Any], _T], repeatable: bool) -> _T:
        self._connection = self._connection or self._connect_when_started()
        if not repeatable and _retry_policy(self._connection) is None:
            raise RefusedError(
                "On a real-time warehouse the connector could send a write twice, so nothing was "
                "written. Name another SQL warehouse under `backend:`."
            )
        with (
            self._connection.cursor() as cursor,
            self._cancelled_if_late(cursor),
            _resending(self._connection, repeatable),
        ):
            return run(cursor)

    def _connect_when_started(self) -> Any:
        """Connect, retrying until `start_timeout` while the warehouse answers 503 as it starts.

        Any other failure, such as a wrong host, is raised at once.
        """
        deadline = time.monotonic() + self._settings.start_timeout.total_seconds()
        while True:
            try:
                return self._connect()
            except ImportError as error:
                if "kernel" not in str(error):
                    raise
                raise ConfigError(
                    "This is a real-time warehouse. Name another SQL warehouse or, only to read, "
                    'run: pip install "databricks-sql-connector[kernel]"'
                ) from None
            except Exception as error:
                if "too many 503" not in str(_cause(error)) or time.monotonic() >= deadline:
                    raise

    def _connect(self) -> Any:
        from databricks import sql

        config, host, path = self._workspace.config, self._workspace.host, self._workspace.http_path
        address = urlsplit(host)
        standard = address.scheme == "https" and not address.port
        return sql.connect(
            address.netloc,
            path,
            # Given this, the connector never falls back to its own browser login.
            credentials_provider=lambda: config.authenticate,
            session_configuration={
                "ANSI_MODE": "true",
                "TIMEZONE": "UTC",
                "STATEMENT_TIMEOUT": str(self._timeout),
            },
            query_tags=dict(self._settings.query_tags) or None,
            user_agent_entry="sentry-dagster",
            enable_telemetry=False,
            use_cloud_fetch=False,
            _connection_uri=None if standard else f"{host}/{path.lstrip('/')}",
            _socket_timeout=_SOCKET_SECONDS,
            _retry_stop_after_attempts_count=self._settings.retries,
            _retry_delay_min=0.1,
            _retry_delay_max=5,  # After a 429 or 503 it waits at least this long.
        )

    @contextmanager
    def _cancelled_if_late(self, cursor: Any) -> Iterator[None]:
        """Cancel the statement after `statement_timeout`, or on Ctrl-C.

        The server has a timeout too, but it does not count the time spent in its queue.
        """
        late = threading.Event()

        def cancel() -> None:
            late.set()
            with suppress(Exception):
                cursor.cancel()

        timer = threading.Timer(self._timeout, cancel)
        timer.daemon = True
        timer.start()
        try:
            yield
        except Exception as error:
            if late.is_set():
                raise ReadError(
                    f"A statement was cancelled after {self._timeout:,} s. Raise "
                    "`statement_timeout`, use a larger warehouse, or set `sample_pct`."
                ) from error
            raise
        except BaseException:
            cancel()
            raise
        finally:
            timer.cancel()

    def _unreachable(self, error: Exception, repeatable: bool) -> SentryError:
        status = getattr(error, "context", {}).get("http-code") or 0
        cause = _cause(error)
        remedy = _REMEDIES.get(status, "Check the host, the network and the warehouse's state.")
        if not repeatable and status not in _REMEDIES:
            remedy = "The write was not sent again, and may have been made: see the history."
        return ReadError(
            f"Could not reach the SQL warehouse at {self._workspace.host}: "
            f"{self._workspace.redact(' '.join(str(cause).split()))[:300].rstrip('.')}. {remedy}"
        )

    def close(self) -> None:
        with self.lock:
            connection, self._connection = self._connection, None
            if connection:
                # A session that cannot be closed expires by itself.
                with suppress(Exception), _resending(connection, False):
                    connection.close()


def _cause(error: Exception) -> object:
    """What went wrong, under the connector's wrapping and urllib3's."""
    cause = getattr(error, "context", {}).get("original-exception") or error
    return getattr(cause, "reason", cause)


def _retry_policy(connection: Any) -> Any:
    """Return None on a real-time warehouse, for which the connector uses another client."""
    return getattr(connection.session.backend, "retry_policy", None)


@contextmanager
def _resending(connection: Any, allowed: bool) -> Iterator[None]:
    """Allow or forbid the connector to resend a request whose answer was lost.

    It does so by default, which could run a write twice.
    """
    if (policy := _retry_policy(connection)) is None:
        yield
        return
    before = policy.read
    policy.read = before if allowed else 0
    try:
        yield
    finally:
        policy.read = before
