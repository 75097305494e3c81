"""Reads the cells of a CSV file as text, finding its encoding, its separator and its header."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sentry_dagster.backends.local.copies import Copy
from sentry_dagster.backends.local.stamps import file_stamps
from sentry_dagster.diff.types import STRING
from sentry_dagster.errors import ConfigError, ReadError
from sentry_dagster.features.table_diff.csv_side.style import CsvStyle
from sentry_dagster.model.schema import Column, DataType, TableSchema
from sentry_dagster.model.snapshot import Snapshot
from sentry_dagster.model.text import count, listing

if TYPE_CHECKING:
    import pyarrow

_SEPARATORS = ",;\t|"
_FIRST_LINES = 200
"""The header must be among this many lines."""
_CELLS_PER_BATCH = 500_000
_LONGEST_CELL = 2**30
_WINDOWS = "cp1252"


@dataclass(frozen=True)
class Cells:
    """A file's cells. `copy` has a text column for each of `names`, and then the line's number."""

    copy: Copy
    names: tuple[str, ...]
    separator: str
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Record:
    separator: str
    line: int
    cells: list[str]
    text: str
    """The record as it is written. It may take several lines, of which `line` is the last."""


def read_cells(
    path: Path, label: str, known: Collection[str], style: CsvStyle, keys: Collection[str] = ()
) -> Cells:
    """Read a file. `known` has the names that its columns are expected to have, if any.

    If there are none, the names of the `keys` help to find the header.
    """
    try:
        stamps = file_stamps([path])
        with path.open("rb") as data:
            # JSON's rule for telling the forms of Unicode apart, with or without a byte-order mark.
            encoding = style.encoding or json.detect_encoding(data.read(4))
        try:
            cells = _File(path, label, encoding).read(known, keys, style)
        except UnicodeDecodeError:
            if style.encoding or encoding != "utf-8":
                raise
            note = (
                f"{label} is not UTF-8, so it was read as Windows-1252. If its text looks wrong, "
                "name its encoding, like --csv encoding=cp1250."
            )
            cells = _File(path, label, _WINDOWS).read(known, keys, style, note)
        if file_stamps([path]) != stamps:
            raise ReadError(f"{label} was written while it was read. Try again.")
    except UnicodeError:
        raise ConfigError(
            f"{label} is not text in {style.encoding or 'Unicode or Windows-1252'}. Save it as "
            "UTF-8, or name its encoding, like --csv encoding=cp1250."
        ) from None
    except OSError as error:
        raise ReadError(f"Cannot read {label}: {error.strerror}.") from None
    return cells


@dataclass(frozen=True)
class _File:
    path: Path
    label: str
    encoding: str

    def read(
        self, known: Collection[str], keys: Collection[str], style: CsvStyle, *notes: str
    ) -> Cells:
        csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
        header, titles = self._header(known, keys, style.separator or _SEPARATORS)
        if titles:
            skipped = f"Skipped {count(titles, 'line')} above the header of {self.label}"
            notes = (*notes, f"{skipped}, which is on line {header.line}.")
        names = self._names(header, known)
        columns = (*(Column(name, STRING) for name in names), Column("", DataType("bigint")))
        snapshot = Snapshot(self.label, str(self.path.resolve()))
        copy = Copy(snapshot, TableSchema(columns), self._batches(header))
        return Cells(copy, names, header.separator, notes)

    def _open(self) -> io.TextIOWrapper:
        utf_8 = self.encoding.lower().replace("-", "") == "utf8"
        return self.path.open(encoding="utf-8-sig" if utf_8 else self.encoding, newline="")

    def _header(
        self, known: Collection[str], keys: Collection[str], separators: str
    ) -> tuple[_Record, int]:
        """Find the line that has the most expected names, or else the first full one.

        Between separators, the one wins that gives the most lines as many cells as the header.
        The number of title lines above it is returned too.
        """
        with self._open() as text:
            lines = list(islice(text, _FIRST_LINES))
        wanted, scored = set(map(_plain, known or keys)), []
        records = {separator: list(_records(lines, separator)) for separator in separators}
        for rows in records.values():
            widths = Counter(len(row.cells) for row in rows)
            for row in rows:
                cells = row.cells
                shape = (widths[len(cells)] * (len(cells) > 1 or bool(known)), len(_trimmed(cells)))
                scored.append(((len(wanted & set(map(_plain, cells))), *shape), row))
        if not scored:
            raise ConfigError(f"{self.label} is empty. Even a table of no rows needs a header.")
        (matches, *_), header = max(scored, key=lambda entry: entry[0])
        if known and not matches:
            raise ConfigError(
                f"{self.label} has no header that names any of {listing(list(known))}. Add one, or "
                "name its separator, like --csv separator=: or its encoding."
            )
        above = [row for row in records[header.separator] if row.line < header.line]
        header = replace(header, cells=_trimmed(header.cells))
        for row in above:
            if not _is_title(row.cells, len(header.cells), named=bool(matches)):
                key = "" if matches else " Or give --key, so that the header is found by that name."
                raise ConfigError(
                    f"{self.label}: line {header.line} looks like the header, but line {row.line} "
                    "above it may be the header or a row, and would be left out. Give every column "
                    f"a name, and remove any lines above the header.{key}"
                )
        return header, len(above)

    def _names(self, header: _Record, known: Collection[str]) -> tuple[str, ...]:
        """Name each column as the other side does, so that `Order ID` can be `order_id`."""
        alike = Counter(map(_plain, known))
        spelled = {_plain(name): name for name in known if alike[_plain(name)] == 1}
        names = tuple(
            spelled.get(_plain(cell), cell.strip()) or f"column {number}"
            for number, cell in enumerate(header.cells, 1)
        )
        name, times = Counter(name.lower() for name in names).most_common(1)[0]
        if times > 1:
            raise ConfigError(
                f"{self.label}, line {header.line}: {times} columns are named '{name}'. Rename one."
            )
        return names

    def _batches(self, header: _Record) -> "Iterator[pyarrow.RecordBatch]":
        import pyarrow

        rows, width = self._rows(header), len(header.cells)
        while batch := list(islice(rows, _CELLS_PER_BATCH // width + 1)):
            *cells, lines = zip(*batch, strict=True)
            arrays = [pyarrow.array(column, pyarrow.large_string()) for column in cells]
            yield pyarrow.record_batch([*arrays, pyarrow.array(lines)], [""] * (width + 1))

    def _rows(self, header: _Record) -> Iterator[list[Any]]:
        """Yield each row below the header, with its line's number. Empty rows are left out."""
        width, line = len(header.cells), header.line + 1
        with self._open() as text:
            list(islice(text, header.line))
            # A space after a separator is part of a value, unless the header has such spaces too.
            bare = re.sub(r'"[^"]*"', '""', header.text).rstrip(f"{header.separator} \r\n")
            spaced = header.separator != " " and f"{header.separator} " in bare
            reader = csv.reader(
                text, delimiter=header.separator, skipinitialspace=spaced, strict=True
            )
            try:
                for row in reader:
                    if _filled(row):
                        if len(row) != width and (len(row) < width or _filled(row[width:])):
                            raise csv.Error(
                                f"it has {count(len(row), 'cell')}, and the header has {width}"
                            )
                        yield [*row[:width], line]
                    line = header.line + reader.line_num + 1
            except csv.Error as error:
                raise ConfigError(
                    f"{self.label}, line {line}: {error}. Remove a line that is no row, and put "
                    f"quotes around a value that has a {header.separator!r}, a quote or a line "
                    "break."
                ) from None


def _records(lines: list[str], separator: str) -> Iterator[_Record]:
    """Yield the records that have a value, except Excel's `sep=` line."""
    reader, start = csv.reader(lines, delimiter=separator, skipinitialspace=separator != " "), 0
    for cells in reader:
        text = "".join(lines[start : reader.line_num])
        if _filled(cells) and (start or not re.fullmatch(r"sep=.\s*", text)):
            yield _Record(separator, reader.line_num, cells, text)
        start = reader.line_num


def _is_title(cells: list[str], width: int, named: bool) -> bool:
    """Say whether a line above a header of `width` cells can be skipped.

    A title has one value and is narrower than the header. If the header was found by its names,
    either will do, because a spreadsheet pads a title with empty cells.
    """
    narrow, single = len(cells) < width, sum(bool(cell.strip()) for cell in cells) == 1 < width
    return (narrow or single) if named else (narrow and single)


def _plain(name: str) -> str:
    return re.sub(r"[\s_\-\ufeff]+", "_", name.lower()).strip("_")


def _filled(cells: list[str]) -> bool:
    return any(map(str.strip, cells))


def _trimmed(cells: list[str]) -> list[str]:
    """Drop the empty cells that a spreadsheet adds at the end of a row."""
    return cells[: max(place for place, cell in enumerate(cells, 1) if cell.strip())]
