"""One in-memory DuckDB, for one piece of work."""

import logging
import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor, wait
from contextlib import contextmanager
from itertools import count
from typing import Any, TypeVar

import duckdb

from sentry_dagster.diff.duckdb.spelling import literal

DEFAULT_MEMORY = 4 * 10**9
PROGRESS = logging.getLogger("sentry_dagster.progress")
"""Each step of a diff is logged here, at DEBUG, as it starts."""

_T = TypeVar("_T")
_PATIENCE = 0.1
"""Seconds between looks at a running statement. A signal may not end a longer wait."""
_UNITS = {"KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "TiB": 2**40}


class Session:
    """Runs statements, and names the tables and views that they make."""

    def __init__(
        self, connection: duckdb.DuckDBPyConnection, memory: int, thread: Executor
    ) -> None:
        self.connection = connection
        self.memory = memory
        self.statements = 0
        self._numbers = count()
        self._thread = thread

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return self._run(lambda: self.connection.execute(sql).fetchall())

    def row(self, sql: str) -> tuple[Any, ...]:
        return self.rows(sql)[0]

    def row_in_order(self, sql: str) -> tuple[Any, ...]:
        """For a query whose LIMIT must take the first rows, not those of the quickest thread."""
        self.rows("SET preserve_insertion_order = true")
        found = self.row(sql)
        self.rows("SET preserve_insertion_order = false")
        return found

    def column(self, sql: str) -> Any:
        """A query's one column, as a NumPy array."""
        (values,) = self._run(lambda: self.connection.execute(sql).fetchnumpy()).values()
        return values

    def name(self, stem: str) -> str:
        return f"{stem}_{next(self._numbers)}"

    def view(self, sql: str) -> str:
        name = self.name("view")
        self.rows(f"CREATE VIEW {name} AS {sql}")
        return name

    def table(self, sql: str) -> tuple[str, int]:
        """Keep a query's result, on disk if memory runs short. Gives its name and its rows."""
        name = self.name("table")
        return name, self.row(f"CREATE TABLE {name} AS {sql}")[0]

    def keep(self, arrow: object) -> str:
        """Copy Arrow data into a table."""
        name = self.name("arrow")
        self.connection.register(name, arrow)
        table, _ = self.table(f"SELECT * FROM {name}")
        self.connection.unregister(name)
        return table

    def drop(self, table: str) -> None:
        self.rows(f"DROP TABLE {table}")

    def lock(self, paths: Iterable[str] = ()) -> None:
        """From here on, statements can open only these files and can change no setting."""
        self.rows(f"SET allowed_paths = [{', '.join(map(literal, paths))}]")
        self.rows("SET enable_external_access = false")
        self.rows("SET lock_configuration = true")

    def _run(self, statement: Callable[[], _T]) -> _T:
        """In another thread, since DuckDB may keep its caller too busy to notice Ctrl-C."""
        self.statements += 1
        running = self._thread.submit(statement)
        try:
            while not wait([running], _PATIENCE).done:
                pass
        finally:
            while not running.done():
                self.connection.interrupt()
                wait([running], _PATIENCE)
        return running.result()


@contextmanager
def open_session(memory_limit: int | None = None) -> Iterator[Session]:
    """A session in UTC that downloads nothing. What it spills is gone when it ends, however."""
    with tempfile.TemporaryDirectory(prefix="sentry-dagster-") as spill:
        settings: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "enable_external_file_cache": False,
            "preserve_insertion_order": False,
            "temp_directory": spill,
        }
        connection = duckdb.connect(config=settings)
        try:
            memory = memory_limit or min(DEFAULT_MEMORY, _available(connection))
            connection.execute(
                f"SET memory_limit = '{memory}B'; SET GLOBAL TimeZone = 'UTC';"
                " SET GLOBAL Calendar = 'gregorian'; SET enable_progress_bar = false;"
                " SET parquet_metadata_cache = true"
            )
            with ThreadPoolExecutor(1, "sentry-dagster-query") as thread:
                yield Session(connection, memory, thread)
        except RuntimeError as error:
            if str(error) == "Query interrupted":  # How DuckDB passes on Ctrl-C.
                raise KeyboardInterrupt from None
            raise
        finally:
            connection.interrupt()
            connection.close()


def _available(connection: duckdb.DuckDBPyConnection) -> int:
    """DuckDB's own limit, which respects a container's."""
    ((setting,),) = connection.execute("SELECT current_setting('memory_limit')").fetchall()
    size, unit = setting.split()
    return int(float(size) * _UNITS.get(unit, DEFAULT_MEMORY))
