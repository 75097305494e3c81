"""Noticing that files without versions were written while they were being read."""

from collections.abc import Iterable
from pathlib import Path

Stamps = list[tuple[int, int, int] | None]


def file_stamps(files: Iterable[Path]) -> Stamps:
    """Return each file's inode, size and modification time, or None if the file is missing.

    Take the stamps before and after reading. If they differ, a file was written or replaced.
    """
    found = (file.stat() if file.exists() else None for file in files)
    return [stat and (stat.st_ino, stat.st_size, stat.st_mtime_ns) for stat in found]
