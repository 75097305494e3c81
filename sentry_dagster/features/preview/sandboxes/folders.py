"""The private temporary folders of local sandboxes.

Each contains a lock that the operating system releases when its process dies, which tells an
abandoned folder from one in use. The lock is SQLite's, because that works on every platform.
"""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from sentry_dagster.errors import ReadError
from sentry_dagster.features.preview.sandboxes.base import made_at

_LOCK, _MARK = "sandbox.lock", "sandbox.mark"


@contextmanager
def private_folder(name: str) -> Iterator[Path]:
    folder = Path(tempfile.gettempdir(), name)
    folder.mkdir(mode=0o700)
    try:
        with closing(sqlite3.connect(folder / _LOCK)) as lock:
            lock.execute("BEGIN EXCLUSIVE")
            # Cleanup finds folders by this mark, so it is made only once the lock is taken.
            (folder / _MARK).touch()
            yield folder
    finally:
        remove(folder)


def sandbox_folders() -> list[Path]:
    """This user's sandboxes, in use or not."""
    found = sorted(Path(tempfile.gettempdir()).iterdir())
    return [
        path
        for path in found
        if made_at(path.name) and not path.is_symlink() and os.access(path / _MARK, os.W_OK)
    ]


def in_use(folder: Path) -> bool:
    try:
        with closing(sqlite3.connect(folder / _LOCK, timeout=0)) as lock:
            lock.execute("BEGIN EXCLUSIVE")
    except sqlite3.OperationalError:
        return True
    return False


def remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        raise ReadError(f"Cannot remove the sandbox {folder}. It has table rows: delete it.")
