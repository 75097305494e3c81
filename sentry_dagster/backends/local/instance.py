"""Starts the embedded DuckDB, and keeps an emptied instance for the next session.

Starting one takes longer than all the queries on a small table, and a sensor or a `check` of many
tables would pay for that again and again.
"""

import atexit
import os
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

import duckdb

from sentry_dagster.diff.duckdb.spelling import identifier, literal

DEFAULT_MEMORY = 4 * 10**9
_MOST_SECONDS = 5
"""An instance that has worked this long in all is closed, which frees the memory that it took."""
_UNITS = {"KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "TiB": 2**40}
_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "enable_external_file_cache": False,
    "preserve_insertion_order": False,
}


class _Instance:
    def __init__(self) -> None:
        self.keeper = duckdb.connect(config=_SETTINGS)
        self.seconds, self._uses = 0.0, 0
        # DuckDB's own default takes a container's limit into account.
        size, unit = self._setting("memory_limit").split()
        self.memory = min(DEFAULT_MEMORY, int(float(size) * _UNITS.get(unit, DEFAULT_MEMORY)))
        self.keeper.execute(
            "SET GLOBAL TimeZone = 'UTC'; SET GLOBAL Calendar = 'gregorian';"
            # Parquet's statistics leave NaN out, so a filter must not trust them on floats.
            " SET GLOBAL parquet_can_have_nan = true"
        )

    def empty(self) -> bool:
        """Drop all that a session made or attached, and return whether the instance is as new.

        It is not if it has read an object store, or has cached footers, which it would still trust
        after a file was replaced. Nor is it if it has spilled to disk or been locked, and DuckDB
        then refuses to change `temp_directory`.
        """
        keeper, self._uses = self.keeper, self._uses + 1
        if self.seconds > _MOST_SECONDS or keeper.list_filesystems():
            return False
        with suppress(duckdb.Error):
            if self._setting("parquet_metadata_cache"):
                return False
            keeper.execute("SET temp_directory = ''")
            used = keeper.execute("SELECT database_name FROM duckdb_databases() WHERE NOT internal")
            detach = "".join(f"; DETACH {identifier(name)}" for (name,) in used.fetchall())
            fresh = f"sentry_dagster_{self._uses}"
            keeper.execute(f"ATTACH ':memory:' AS {fresh}; USE {fresh}{detach}")
            return True
        return False

    def _setting(self, name: str) -> Any:
        return self.keeper.execute(f"SELECT current_setting('{name}')").fetchall()[0][0]


_idle: list[_Instance] = []


@contextmanager
def connect(memory: int | None, spill: str) -> Iterator[tuple[duckdb.DuckDBPyConnection, int]]:
    """Yield a connection to an empty database that nobody else uses, and its memory limit."""
    instance, started, keep = _take(), time.monotonic(), False
    memory = memory or instance.memory
    try:
        instance.keeper.execute(
            f"SET memory_limit = '{memory}B'; SET temp_directory = {literal(spill)}"
        )
        with closing(instance.keeper.cursor()) as connection:
            yield connection, memory
        instance.seconds += time.monotonic() - started
        keep = not _idle and instance.empty()
    finally:
        if keep:
            _idle.append(instance)
        else:
            instance.keeper.close()


def _take() -> _Instance:
    with suppress(IndexError):
        return _idle.pop()
    return _Instance()


def _close_idle() -> None:
    with suppress(IndexError):
        while True:
            _idle.pop().keeper.close()


atexit.register(_close_idle)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_close_idle)  # A child would have the instance without its threads.
