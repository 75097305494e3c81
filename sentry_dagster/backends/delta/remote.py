"""Lets DuckDB read ranges of files in an object store, through deltalake's own client.

So one set of `storage_options` serves both the log and the data, and no extension is needed.
"""

from datetime import UTC, datetime
from typing import Any

from fsspec import AbstractFileSystem

from sentry_dagster.backends.delta.store import Folder
from sentry_dagster.backends.local.session import Session
from sentry_dagster.model.codec import fingerprint


class _Store(AbstractFileSystem):  # type: ignore[misc]
    cachable = False

    def __init__(self, folder: Folder) -> None:
        super().__init__()
        self.folder = folder

    def _open(self, path: str, mode: str = "rb", **_: Any) -> Any:
        return self.folder.handler.open_input_file(path)

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        size = self._open(self._strip_protocol(path)).size()
        return {"name": path, "size": size, "type": "file"}

    def glob(self, path: str, **_: Any) -> list[str]:
        """Return the one file that a pattern names. Our patterns are only ever escaped paths."""
        for character in "*?[":
            path = path.replace(f"[{character}]", character)
        return [self._strip_protocol(path)]

    def modified(self, path: str) -> datetime:
        """Return a constant time, which is safe because Delta never rewrites a data file."""
        return datetime.fromtimestamp(0, UTC)


def address(folder: Folder, path: str) -> str:
    return f"{_protocol(folder)}://{path}"


def mount(session: Session, folder: Folder) -> None:
    protocol = _protocol(folder)
    if not session.connection.filesystem_is_registered(protocol):
        store = type("Store", (_Store,), {"protocol": protocol})
        session.connection.register_filesystem(store(folder))


def _protocol(folder: Folder) -> str:
    return f"lake{fingerprint(folder.uri)[:12]}"
