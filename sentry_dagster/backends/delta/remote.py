"""Lets DuckDB read ranges of files in an object store, through deltalake's own client.

So one set of `storage_options` serves both the log and the data, and no extension is needed.
"""

import io
import threading
from collections import OrderedDict
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from fsspec import AbstractFileSystem

from sentry_dagster.backends.delta.store import Folder
from sentry_dagster.backends.local.session import Session
from sentry_dagster.errors import ReadError

_BLOCK = 2 * 2**20
"""Files are fetched in blocks of this size, since DuckDB asks for many small ranges."""
_MOST_KEPT = 64 * _BLOCK
"""The bytes that are kept of one version's files, since a diff reads each file several times."""


class _Store(AbstractFileSystem):  # type: ignore[misc]
    """The data files of one version. Their sizes come from the log, so only reads are requests."""

    cachable = False

    def __init__(self, session: Session, folder: Folder, sizes: Mapping[str, int]) -> None:
        super().__init__()
        self._failures, self._sizes = session.failures, sizes
        self._read = folder.reader(sizes)
        self._blocks: OrderedDict[tuple[str, int], bytes] = OrderedDict()
        self._kept = 0
        self._lock = threading.Lock()
        self._fetching = {path: threading.Lock() for path in sizes}

    def _open(self, path: str, mode: str = "rb", **_: Any) -> "_File":
        return _File(self, path, self._sizes[path])

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        return {"name": path, "size": self._sizes[self._strip_protocol(path)], "type": "file"}

    def glob(self, path: str, **_: Any) -> list[str]:
        """Return the one file that a pattern names. Our patterns are only ever escaped paths."""
        for character in "*?[":
            path = path.replace(f"[{character}]", character)
        return [self._strip_protocol(path)]

    def modified(self, path: str) -> datetime:
        """Return a constant time, which is safe because Delta never rewrites a data file."""
        return datetime.fromtimestamp(0, UTC)

    def block(self, path: str, number: int) -> bytes:
        """Return one block of a file. Threads that want a small file wait for the first of them."""
        if self._sizes[path] > _BLOCK:
            return self._block(path, number)
        with self._fetching[path]:
            return self._block(path, number)

    def _block(self, path: str, number: int) -> bytes:
        key = path, number
        with self._lock:
            if key in self._blocks:
                self._blocks.move_to_end(key)
                return self._blocks[key]
        try:
            data = self._read(path, number * _BLOCK, _BLOCK)
        except ReadError as error:
            self._failures.append(error)
            raise
        with self._lock:
            self._kept += 0 if key in self._blocks else len(data)
            self._blocks[key] = data
            while self._kept > _MOST_KEPT:
                self._kept -= len(self._blocks.popitem(last=False)[1])
        return data


class _File(io.IOBase):
    """An open file with a position for each thread.

    DuckDB's threads share one handle, and each seeks and then reads with no lock around the two.
    """

    def __init__(self, store: _Store, path: str, size: int) -> None:
        self._store, self._path, self._size = store, path, size
        self._positions: dict[int, int] = {}

    def tell(self) -> int:
        return self._positions.get(threading.get_ident(), 0)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self.tell(), self._size)[whence]
        self._positions[threading.get_ident()] = position
        return position

    def read(self, length: int = -1) -> bytes:
        start = self.tell()
        stop = self.seek(self._size if length < 0 else min(start + length, self._size))
        return b"".join(
            self._store.block(self._path, at // _BLOCK)[max(start - at, 0) : stop - at]
            for at in range(start - start % _BLOCK, stop, _BLOCK)
        )


def mount(session: Session, protocol: str, folder: Folder, sizes: Mapping[str, int]) -> None:
    """Make the files with these paths and sizes readable as `protocol://path`."""
    if not session.connection.filesystem_is_registered(protocol):
        store = type("Store", (_Store,), {"protocol": protocol})
        session.connection.register_filesystem(store(session, folder, sizes))
