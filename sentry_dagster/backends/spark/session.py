"""Statements on a SparkSession, in a notebook or a job."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from sentry_dagster.backends.spark.runner import Parameters, Runner, failure
from sentry_dagster.errors import ConfigError
from sentry_dagster.model.names import TableName
from sentry_dagster.model.spark_sql import literal

_T = TypeVar("_T")
_SETTINGS = {"spark.sql.ansi.enabled": "true", "spark.sql.session.timeZone": "UTC"}
_DECLARED_TYPE = "__CHAR_VARCHAR_TYPE_STRING"
_QUOTED_OR_MARKER = re.compile(
    r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`[^`]*`|(?<![\w`:)\]]):(?P<name>\w+)""", re.DOTALL
)


class SessionRunner(Runner):
    """Uses the given session, or else whichever is active when a statement runs."""

    def __init__(self, session: Any = None) -> None:
        super().__init__()
        self._session = session

    def _execute(self, statement: str, parameters: Parameters, repeatable: bool) -> Any:
        with self.session() as session:
            return session.sql(_bound(statement, parameters)).toArrow()

    def _stream(self, statement: str, consume: Callable[[Iterator[Any]], _T]) -> _T:
        """Spark streams only rows, a partition at a time, so each Arrow batch is sent as a row."""
        import pyarrow

        def pack(batches: Iterator[Any]) -> Iterator[Any]:
            # This runs on the executors, which need not have this package.
            options = pyarrow.ipc.IpcWriteOptions(compression="lz4")
            for batch in batches:
                sink = pyarrow.BufferOutputStream()
                with pyarrow.ipc.new_stream(sink, batch.schema, options=options) as writer:
                    writer.write_batch(batch)
                yield pyarrow.record_batch({"batch": [sink.getvalue().to_pybytes()]})

        with self.session() as session:
            rows = session.sql(statement).mapInArrow(pack, "batch binary").toLocalIterator()
            return consume(batch for row in rows for batch in pyarrow.ipc.open_stream(row.batch))

    def declared_types(self, table: TableName) -> dict[str, str]:
        """Open-source Delta describes CHAR and VARCHAR as `string`, but its schema has them."""
        with self._using() as session:
            fields = session.table(table.sql).schema.fields
        return {f.name: f.metadata[_DECLARED_TYPE] for f in fields if _DECLARED_TYPE in f.metadata}

    @contextmanager
    def session(self) -> Iterator[Any]:
        """Give the session in ANSI mode and UTC, and translate its failures."""
        with self._using() as session, _our_settings(session):
            yield session

    @contextmanager
    def _using(self) -> Iterator[Any]:
        """Give the session, and translate its failures."""
        session = self._session or _active_session()
        from py4j.protocol import Py4JError  # type: ignore[import-untyped]
        from pyspark.errors import PySparkException

        try:
            yield session
        except (PySparkException, Py4JError) as error:
            raise failure(message_of(error)) from None


def _bound(statement: str, parameters: Parameters) -> str:
    """Write each parameter into the statement as a literal.

    Spark 4.2 leaves every parameter unbound in a session that has Delta Lake's SQL parser.
    """

    def spell(match: re.Match[str]) -> str:
        value = parameters.get(match["name"])
        if value is None:
            return match[0]
        return literal(value) if isinstance(value, str) else f"{value:d}"

    return _QUOTED_OR_MARKER.sub(spell, statement) if parameters else statement


def message_of(error: Exception) -> str:
    """Return the message of the real failure.

    Fetching results as Arrow wraps it in an `awaitResult` error that gives no cause.
    """
    cause = getattr(error, "java_exception", None)
    while cause and "awaitResult" in str(cause.getMessage()) and cause.getCause():
        cause = cause.getCause()
    return str(cause.getMessage() if cause else error)


def _active_session() -> Any:
    remedy = "Run it in a notebook or a job, or use `backend: {type: databricks}`."
    try:
        from pyspark.errors import PySparkRuntimeError
        from pyspark.sql import SparkSession
    except ImportError:
        raise ConfigError(f"The `spark` backend needs pyspark. {remedy}") from None
    try:
        return SparkSession.active()
    except PySparkRuntimeError:
        raise ConfigError(f"The `spark` backend found no SparkSession. {remedy}") from None


@contextmanager
def _our_settings(session: Any) -> Iterator[None]:
    """Switch on ANSI mode and UTC for one statement, and then restore the caller's settings."""
    theirs = {name: session.conf.get(name) for name in _SETTINGS}
    differing = [name for name, value in _SETTINGS.items() if theirs[name] != value]
    try:
        for name in differing:
            session.conf.set(name, _SETTINGS[name])
        yield
    finally:
        for name in differing:
            session.conf.set(name, theirs[name])
