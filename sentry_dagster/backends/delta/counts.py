"""Counts a version's rows without reading them, to verify upkeep and stored profiles."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sentry_dagster.backends.delta.files import DataFile
from sentry_dagster.backends.delta.store import Folder
from sentry_dagster.errors import ReadError

if TYPE_CHECKING:
    from sentry_dagster.backends.delta.version import DeltaVersion


def row_count(version: "DeltaVersion") -> int | None:
    """Return the number of rows in a version, or None if that of some file is unknown."""
    counts = [_rows(version, file) for file in version.files]
    return None if None in counts else sum(filter(None, counts))


def only_rearranged(earlier: "DeltaVersion", later: "DeltaVersion") -> bool:
    """Whether two versions have the same columns, and as many rows in each partition.

    Only the files that they do not share are counted. The writer of the later version is the one
    in doubt, so its files are counted from their footers and not from its statistics.
    """
    if earlier.layout != later.layout:
        return False
    before, after = Counter(earlier.files), Counter(later.files)
    balance: Counter[str] = Counter()
    for file in (before - after).elements():
        if (rows := _rows(earlier, file)) is None:
            return False
        balance[repr(file.partition)] -= rows
    for file in (after - before).elements():
        rows = _footer_rows(later, file)
        if rows is None and later.version < later.log.latest:
            rows = _rows(later, file)  # The file may have been replaced and vacuumed since.
        if rows is None:
            return False
        balance[repr(file.partition)] += rows
    return not any(balance.values())


def _rows(version: "DeltaVersion", file: DataFile) -> int | None:
    """Count a file's live rows from the log's statistics, or from its footer if it has none."""
    return _footer_rows(version, file) if file.rows is None else file.rows - file.deleted_rows


def _footer_rows(version: "DeltaVersion", file: DataFile) -> int | None:
    """Count a file's live rows from its Parquet footer, or return None if that cannot be read."""
    import pyarrow.parquet as pq

    folder, path = version.folder, version.relative(file.path)
    try:
        with folder.translating(f"read {path}"), _open(folder, path) as opened:
            rows: int = pq.read_metadata(opened).num_rows
    except ReadError:
        return None
    return rows - file.deleted_rows


def _open(folder: Folder, path: str) -> Any:
    import pyarrow as pa

    if folder.is_local:
        return Path(folder.uri, path).open("rb")
    return pa.PythonFile(folder.handler.open_input_file(path))
