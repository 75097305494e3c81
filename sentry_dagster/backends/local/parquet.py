"""A Parquet file, or a folder of them, as one table. What cannot be read exactly is refused."""

import glob
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

import duckdb

from sentry_dagster.backends.local.calendars import (
    FIRST_SAFE,
    GREGORIAN,
    Calendar,
    legacy_files,
    rebased,
)
from sentry_dagster.backends.local.session import Session
from sentry_dagster.backends.local.source import Source, describe, positional
from sentry_dagster.backends.local.stamps import file_stamps
from sentry_dagster.diff.duckdb.spelling import identifier, literal
from sentry_dagster.diff.types import common_type, is_nested, parts_of, walk
from sentry_dagster.errors import ConfigError, ReadError
from sentry_dagster.model.schema import Column, DataType, TableSchema
from sentry_dagster.model.snapshot import Snapshot

_MAGIC = b"PAR1"
_FILE = "sentry_dagster_file"
"""The name of the added column that says which file a row is from."""
_MOST_DIGITS = 38
"""The widest decimal that can be compared exactly. DuckDB reads a wider one as a double."""
_PARTITION = re.compile(r"([^=?\\\n]+)=([^=?\\\n]*)")
"""The `name=value` folder names that DuckDB treats as partitions. It ignores all others."""
_TYPED = re.compile(
    r"0|-?[1-9]\d*|\d{4}-\d\d-\d\d([ T]\d\d:\d\d:\d\d(\.\d{1,6})?)?|NULL|__HIVE_DEFAULT_PARTITION__"
)
"""The partition values whose type DuckDB may guess.

Others are kept as text, because a guess could make `0x10` equal `16`.
"""


class ParquetFiles(Source):
    def __init__(self, path: Path, name: str) -> None:
        self.snapshot = Snapshot(name, str(path.resolve()))
        self._path, self._files = path, _files(path, name)
        self._written = file_stamps(self._files)

    def open(self, session: Session) -> None:
        try:
            session.will_read([file.stat().st_size for file in self._files])
            stored = describe(session, _read(self._files))
            widened = _check_types(session, self._files, stored)
            self._stored = stored
            self._legacy: dict[str, Calendar] = {}
            if any(map(_times, stored)):
                self._legacy = legacy_files(session, map(str, self._files), widened)
            self._relation = _with_partitions(self._path, self._files, stored)
            self.schema = TableSchema(describe(session, self._relation))
        except duckdb.Error as error:
            cause = str(error).splitlines()[0]
            raise ReadError(f"Cannot read {self.snapshot.table}: {cause}") from None

    def select(self, session: Session) -> str:
        if not self._legacy:
            return positional(session, self._relation, self.schema, collated=False)
        groups: dict[Calendar, list[str]] = {}
        for file in map(str, self._files):
            groups.setdefault(self._legacy.get(file, GREGORIAN), []).append(file)
        parts = [self._rebased(session, files, calendar) for calendar, files in groups.items()]
        return f"SELECT * FROM ({' UNION ALL '.join(parts)})"

    def _rebased(self, session: Session, files: list[str], calendar: Calendar) -> str:
        """Select the rows of some files. Values in the names of folders need no rebasing."""
        named = _with_partitions(self._path, self._files, self._stored, f", filename = '{_FILE}'")
        chosen = f"{_FILE} IN ({', '.join(map(literal, files))})"
        relation = f"(SELECT * EXCLUDE ({_FILE}) FROM {named} WHERE {chosen})"
        in_folders = {n.lower() for f in files for n, _ in _partitions(self._path, Path(f).parent)}
        columns = [
            f"{rebased(f'column_{i}', column.type, calendar, column.name)} AS column_{i}"
            if column.name.lower() not in in_folders
            else f"column_{i}"
            for i, column in enumerate(self.schema.columns)
        ]
        rows = positional(session, relation, self.schema, collated=False)
        return f"SELECT {', '.join(columns)} FROM ({rows})"

    def close(self) -> None:
        """Raise `ReadError` if a file changed, since the statements may then have seen different
        rows.
        """
        if file_stamps(self._files) != self._written:
            raise ReadError(f"{self.snapshot.table} was written while it was read. Try again.")


def _files(path: Path, name: str) -> list[Path]:
    """List the Parquet files at a path.

    A file is recognised by its suffix or by its first bytes, since Hive writes files without a
    suffix.
    """
    files = [path]
    if path.is_dir():
        if inner := next(path.rglob("_delta_log"), None):
            raise ConfigError(
                f"{name} is not a table, but contains one. Did you mean {inner.parent}?"
            )
        if any((parent / "_delta_log").is_dir() for parent in path.parents):
            raise ConfigError(
                f"{name} is part of a Delta table. Give the table's folder, and --where."
            )
        files = [f for f in _walk(path) if f.suffix.lower() == ".parquet" or _is_parquet(f)]
    if not files:
        raise ConfigError(f"{name} has no Delta log and no .parquet file.")
    for file in files:
        if not _is_parquet(file):
            raise ConfigError(f"{file} is not a Parquet file. Give one, or a Delta folder.")
    return files


def _walk(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Yield the files under a folder that are not hidden. Links are followed, unless they loop."""
    if (real := folder.resolve()) in above:
        return
    for entry in sorted(folder.iterdir()):
        is_partition = entry.is_dir() and "=" in entry.name
        if entry.name[0] == "." or (entry.name[0] == "_" and not is_partition):
            continue
        if entry.is_dir():
            yield from _walk(entry, (*above, real))
        elif entry.is_file() or entry.suffix.lower() == ".parquet":
            yield entry


def _is_parquet(file: Path) -> bool:
    with file.open("rb") as data:
        return data.read(len(_MAGIC)) == _MAGIC


def _listed(files: list[Path]) -> str:
    return f"[{', '.join(literal(glob.escape(str(file))) for file in files)}]"


def _read(files: list[Path], hive: str = "false", more: str = "") -> str:
    options = f"union_by_name = {len(files) > 1}, hive_partitioning = {hive}"
    return f"read_parquet({_listed(files)}, {options}{more})"


def _with_partitions(
    path: Path, files: list[Path], stored: tuple[Column, ...], more: str = ""
) -> str:
    """Return a relation for the files, with a column for each `name=value` folder in the table.

    DuckDB also makes columns of such folders above the table, so those are removed. `more` has
    further options for `read_parquet`.
    """
    folders = {file.parent for file in files}
    if not (inside := [found for folder in folders for found in _partitions(path, folder)]):
        return _read(files, more=more)
    above = {found[1].lower() for found in map(_PARTITION.fullmatch, path.parts) if found}
    if hidden := above & {name.lower() for name in (*dict(inside), *(c.name for c in stored))}:
        raise ConfigError(
            f"A folder in {path} is named like the column '{min(hidden)}', and would hide its "
            "values. Rename the folder, or give a link to the table."
        )
    texts = sorted({name for name, value in inside if not _TYPED.fullmatch(unquote(value))})
    types = ", ".join(f"{literal(name)}: 'VARCHAR'" for name in texts)
    hive = f"true, hive_types = {{{types}}}" if types else "true"
    left_out = f" EXCLUDE ({', '.join(map(identifier, sorted(above)))})" if above else ""
    return f"(SELECT *{left_out} FROM {_read(files, hive, more)})"


def _partitions(table: Path, folder: Path) -> list[tuple[str, str]]:
    """The names and values of the `name=value` folders that lead from the table to this one."""
    parts = [part for part in folder.parts[len(table.parts) :] if "=" in part]
    found = [(match[1], match[2]) for match in map(_PARTITION.fullmatch, parts) if match]
    if len({name.lower() for name, _ in found}) < len(parts):
        raise ConfigError(
            f"A partition value in {folder} cannot be read. Name each column once, and write "
            "any other =, ? or \\ as %3D, %3F or %5C."
        )
    return found


def _check_types(session: Session, files: list[Path], stored: tuple[Column, ...]) -> bool:
    """Refuse files whose values would lose precision when they are read together.

    One file of each distinct schema is checked. Return whether some date or time is read as
    another type than its file has.
    """
    parts = "name, type, converted_type, scale, precision, logical_type, num_children"
    schemas = (
        f"SELECT file_name, list(row({parts}) ORDER BY column_id) AS parts,"
        f" max(name) FILTER (precision > {_MOST_DIGITS}) AS long"
        f" FROM parquet_schema({_listed(files)}) GROUP BY file_name"
    )
    together = {column.name.lower(): column.type for column in stored}
    times = {path: kind for column in stored for path, kind in _times(column).items()}
    widened = False
    for file, long in session.rows(
        f"SELECT min(file_name), long FROM ({schemas}) GROUP BY parts, long"
    ):
        if long is not None:
            raise ReadError(
                f"'{long}' in {file} has more than {_MOST_DIGITS} digits, so it cannot be "
                "compared exactly. Write it as text."
            )
        for column in describe(session, _read([Path(file)])):
            widened |= any(times.get(path, own) != own for path, own in _times(column).items())
            if not _can_represent(
                kind := together.get(column.name.lower(), column.type), column.type
            ):
                raise ReadError(
                    f"'{column.name}' is {column.type} in {file}, and would be read as {kind} "
                    "beside the other files. Write them all with one type."
                )
    return widened


def _times(column: Column) -> dict[str, str]:
    """Return the type of each date and time in a column, by its path in lower case."""
    parts = walk(column.name, column.type)
    return {path.lower(): kind.name for path, kind in parts if kind.name in FIRST_SAFE}


def _can_represent(wide: DataType, own: DataType) -> bool:
    """Say whether every value of type `own` can be read as type `wide` without loss."""
    if wide.name != own.name or not is_nested(own):
        return own.name == "void" or common_type(own, wide) == wide
    parts = {name.lower(): kind for name, kind in parts_of(wide).items()}
    return all(
        _can_represent(parts.get(name.lower(), kind), kind) for name, kind in parts_of(own).items()
    )
