"""Runs statements, counts and tags them, and turns their failures into our errors."""

import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from sentry_dagster.errors import ConfigError, ReadError, VersionUnavailableError
from sentry_dagster.model.names import TableName

_T = TypeVar("_T")
Row = dict[str, Any]
Parameters = Mapping[str, str | int]

TAG = "/* sentry-dagster */"
"""Opens every statement, so that the query history can be filtered on it."""

SEE_DOCTOR = " `sentry-dagster doctor` prints the GRANT that is missing."

_CLASS = re.compile(r"ErrorClass=([A-Z_.]+)|\[([A-Z][A-Z0-9_.]+)\]|^([A-Z_]{8,}):")
_DENIED = ("INSUFFICIENT_PERMISSIONS", "PERMISSION_DENIED", "UNAUTHORIZED_ACCESS")
_VERSION_GONE = (
    "DELTA_UNSUPPORTED_TIME_TRAVEL_BEYOND_DELETED_FILE_RETENTION_DURATION",
    "DELTA_VERSION_NOT_FOUND",
    "DELTA_CANNOT_RESTORE_TABLE_VERSION",
    "DELTA_TRUNCATED_TRANSACTION_LOG",
    "DELTA_LOG_FILE_NOT_FOUND",
)
# These quote the value that they failed on, which may be one that must stay in the warehouse.
_QUOTES_A_VALUE = ("CAST_", "NUMERIC_VALUE_OUT_OF_RANGE", "CANNOT_PARSE_", "ARITHMETIC_OVERFLOW")


class StatementError(ReadError):
    """The engine refused or failed a statement."""

    def __init__(self, message: str, error_class: str = "") -> None:
        super().__init__(message)
        self.error_class = error_class

    def is_a(self, *prefixes: str) -> bool:
        return self.error_class.startswith(prefixes)

    def within(self, task: str) -> "StatementError":
        return StatementError(f"{task}: {self}", self.error_class)

    @property
    def denied(self) -> bool:
        return self.is_a(*_DENIED)


class Runner(ABC):
    """One session in ANSI mode and UTC, used by one statement at a time."""

    def __init__(self) -> None:
        self.statements = 0
        self.lock = threading.RLock()
        """Acquire it to run several statements with none from another thread between them."""

    def rows(self, statement: str, parameters: Parameters | None = None) -> list[Row]:
        """Run a query, binding each `:name`. It may be sent again if the connection fails.

        Maps and structs come back as dicts, and timestamps in UTC.
        """
        return self._counted(statement, parameters or {}, repeatable=True)

    def write(self, statement: str, parameters: Parameters | None = None) -> list[Row]:
        """Run a statement that changes something. It is sent once, whatever happens."""
        return self._counted(statement, parameters or {}, repeatable=False)

    def stream(self, statement: str, consume: Callable[[Iterator[Any]], _T]) -> _T:
        """Run a query, and give its result to `consume` in Arrow batches, as they arrive."""
        with self.lock:
            return self._stream(self._tagged(statement), consume)

    def _counted(self, statement: str, parameters: Parameters, repeatable: bool) -> list[Row]:
        with self.lock:
            result = self._execute(self._tagged(statement), parameters, repeatable)
        rows: list[Row] = result.to_pylist(maps_as_pydicts="strict")
        return rows

    def _tagged(self, statement: str) -> str:
        """Count a statement that is about to be sent, and return it with its tag."""
        if "${" in statement:
            raise ConfigError(
                "A name or an expression has '${', which Spark would replace with the value of "
                "a setting. Rename it, or leave it out."
            )
        self.statements += 1
        return f"{TAG} {statement}"

    @abstractmethod
    def _execute(self, statement: str, parameters: Parameters, repeatable: bool) -> Any:
        """The result as an Arrow table. A statement's failure is raised through `failure`."""

    @abstractmethod
    def _stream(self, statement: str, consume: Callable[[Iterator[Any]], _T]) -> _T:
        """Like `_execute`, without ever having the whole result in memory."""

    def declared_types(self, table: TableName) -> dict[str, str]:
        """Return the columns with CHAR or VARCHAR in their type, if there is a way besides SQL."""
        return {}

    def close(self) -> None:  # noqa: B027
        """Release the session. The next statement opens another."""


def failure(text: str) -> ReadError:
    """The error for a failed statement, without the stack and the SQL that the engine adds."""
    message = re.split(r"\n\s*(?:==|at |JVM stack|Search path)|;?\s*SQLSTATE|;\n", text.strip())[0]
    message = " ".join(message.split())[:600]
    found = _CLASS.search(message)
    error = StatementError(message, next(filter(None, found.groups())) if found else "")
    if error.is_a(*_VERSION_GONE):
        return VersionUnavailableError(message)
    if error.is_a(*_QUOTES_A_VALUE):
        message = (
            f"[{error.error_class}] A value could not be converted or added up. Check `where`, and "
            "any view that is read. The query history shows the value."
        )
    elif error.denied:
        message = f"{message.rstrip('.')}.{SEE_DOCTOR}"
    return StatementError(message, error.error_class)
