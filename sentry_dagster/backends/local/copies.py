"""Sources for rows that DuckDB cannot read where they are, such as those of another engine."""

import shutil
import tempfile
import weakref
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from sentry_dagster.backends.local.session import PROGRESS, Session
from sentry_dagster.backends.local.source import Source
from sentry_dagster.diff.duckdb.spelling import literal, type_sql
from sentry_dagster.errors import ReadError
from sentry_dagster.model.schema import INTEGERS, Column, DataType, TableSchema
from sentry_dagster.model.snapshot import Snapshot
from sentry_dagster.model.text import count

if TYPE_CHECKING:
    import pyarrow
    from pyarrow.parquet import ParquetWriter

_ROWS_PER_REPORT = 500_000


class Copy(Source):
    """Arrow batches, written one at a time to a temporary file that lasts as long as this object.

    Their columns are those of `schema`, in order. A diff reads its sides several times, and this
    lets it do so although the batches come only once.
    """

    def __init__(
        self, snapshot: Snapshot, schema: TableSchema, batches: "Iterable[pyarrow.RecordBatch]"
    ) -> None:
        self.snapshot, self.schema, self._rows = snapshot, schema, 0
        folder = tempfile.mkdtemp(prefix="sentry-dagster-")
        remove = weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self._file = Path(folder, "rows.parquet")
        try:
            self._write(batches)
        except BaseException:
            remove()
            raise

    def _write(self, batches: "Iterable[pyarrow.RecordBatch]") -> None:
        """Write each batch on another thread while the next arrives, so the sender never waits."""
        PROGRESS.debug(f"Reading {self.snapshot.label}")
        names = [f"column_{i}" for i in range(len(self.schema.columns))]
        with ExitStack() as stack:
            writer, writing = None, None
            for batch in (b.rename_columns(names) for b in batches if b.num_rows):
                if writer is None:
                    writer = stack.enter_context(self._writer(batch.schema))
                    thread = stack.enter_context(ThreadPoolExecutor(1))
                if writing:
                    writing.result()
                writing = thread.submit(self._append, writer, batch)
            if writing:
                writing.result()

    def _writer(self, schema: "pyarrow.Schema") -> "ParquetWriter":
        from pyarrow.parquet import ParquetWriter

        # Only an integer key lets a scan skip rows, so other statistics would be wasted work.
        keys = [f"column_{i}" for i, c in enumerate(self.schema.columns) if c.type.name in INTEGERS]
        return ParquetWriter(
            self._file, schema, write_statistics=keys or False, dictionary_pagesize_limit=2**16
        )

    def _append(self, writer: "ParquetWriter", batch: "pyarrow.RecordBatch") -> None:
        try:
            writer.write_batch(batch)
        except OSError as error:
            raise ReadError(
                f"Cannot keep a copy of {self.snapshot.label} in {self._file.parent}: {error}. "
                "Free some space, or set TMPDIR."
            ) from None
        reported, self._rows = self._rows // _ROWS_PER_REPORT, self._rows + batch.num_rows
        if self._rows // _ROWS_PER_REPORT > reported:
            PROGRESS.debug(f"Reading {self.snapshot.label}: {count(self._rows, 'row')}")

    def select(self, session: Session) -> str:
        values = ", ".join(
            f"CAST({f'column_{i}' if self._rows else 'NULL'} AS {type_sql(c.type)}) AS column_{i}"
            for i, c in enumerate(self.schema.columns)
        )
        rows = f"FROM read_parquet({literal(self._file)}, hive_partitioning = false)"
        return f"SELECT {values} {rows if self._rows else 'LIMIT 0'}"

    def row_count(self) -> int:
        return self._rows

    def paths(self) -> list[str]:
        return [str(self._file)]


class Converted(Source):
    """The rows of an open source, with each column computed from its `column_0`, `column_1`, ..."""

    def __init__(self, inner: Source, columns: Sequence[tuple[Column, str]]) -> None:
        self.snapshot, self._inner = inner.snapshot, inner
        self.schema = replace(inner.schema, columns=tuple(column for column, _ in columns))
        self._values = [f"CAST({sql} AS {type_sql(column.type)})" for column, sql in columns]

    def select(self, session: Session) -> str:
        values = ", ".join(f"{sql} AS column_{i}" for i, sql in enumerate(self._values))
        return f"SELECT {values} FROM ({self._inner.select(session)})"

    def row_count(self) -> int | None:
        return self._inner.row_count()

    def paths(self) -> list[str]:
        return self._inner.paths()


class Unfilled(Source):
    """The columns of an open source, and none of its rows."""

    def __init__(self, inner: Source) -> None:
        self.snapshot, self.schema, self._inner = inner.snapshot, inner.schema, inner

    def select(self, session: Session) -> str:
        return f"SELECT * FROM ({self._inner.select(session)}) WHERE false"


@dataclass(frozen=True)
class TypedSource:
    """A source, with its schema as its own engine `declared` it, if it has one."""

    source: Source
    declared: TableSchema | None = None
    notes: tuple[str, ...] = ()
    """What a report should say about how it was read."""


Conversion = tuple[str, DataType]
"""An expression on a source's columns, and the type of its result."""


def converted(source: Source, conversions: Mapping[int, Conversion]) -> Converted:
    """Return a source in which the columns at some positions are converted."""
    columns = []
    for position, column in enumerate(source.schema.columns):
        sql, kind = conversions.get(position, (f"column_{position}", column.type))
        columns.append((replace(column, type=kind), sql))
    return Converted(source, columns)
