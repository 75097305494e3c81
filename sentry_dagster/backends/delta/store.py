"""Listing and reading the files of a lake, in a folder or in an object store."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote, urlsplit

from deltalake.exceptions import DeltaError

from sentry_dagster.errors import ReadError, redacted

if TYPE_CHECKING:
    from deltalake.fs import DeltaStorageHandler


@dataclass(frozen=True)
class Folder:
    """A path or an object-store URL, and the options that open it."""

    uri: str
    options: Mapping[str, str] = field(default_factory=dict, repr=False)

    @property
    def is_local(self) -> bool:
        return "://" not in self.uri

    @property
    def storage_options(self) -> dict[str, str] | None:
        """A fresh copy of the options, because deltalake modifies the dictionary it is given."""
        return dict(self.options) or None

    @cached_property
    def handler(self) -> "DeltaStorageHandler":
        from deltalake.fs import DeltaStorageHandler

        return DeltaStorageHandler(self.uri, self.storage_options)

    def child(self, name: str) -> "Folder":
        return Folder(f"{self.uri}/{name if self.is_local else quote(name)}", self.options)

    def entries(self, inside: str = "") -> dict[str, int | None]:
        """The size of each file, and None for each folder. Empty if there is no such folder."""
        with self.translating(f"list {self.uri}"):
            if not self.is_local:
                from pyarrow.fs import FileSelector

                found = self.handler.get_file_info_selector(FileSelector(inside, True))
                return {info.base_name: info.size if info.is_file else None for info in found}
            try:
                with os.scandir(Path(self.uri, inside)) as entries:
                    return dict(filter(None, map(_sized, entries)))
            except (FileNotFoundError, NotADirectoryError):
                return {}

    def read(self, path: str) -> bytes:
        with self.translating(f"read {self.uri}/{path}"):
            if self.is_local:
                return Path(self.uri, path).read_bytes()
            data: bytes = self.handler.open_input_file(path).read()
            return data

    def has(self, path: str) -> bool:
        """Say whether a file exists.

        It is called for every file of a version, so it avoids the slower pathlib.
        """
        with self.translating(f"read {self.uri}/{path}"):
            try:
                if self.is_local:
                    os.stat(os.path.join(self.uri, path))  # noqa: PTH116, PTH118
                else:
                    self.handler.open_input_file(path)
            except FileNotFoundError:
                return False
        return True

    def find(self, name: str) -> "Folder | None":
        """The folder of that name, in any letter case."""
        found = [n for n, size in self.entries().items() if size is None and n.lower() == name]
        if len(found) > 1:
            names = " and ".join(sorted(found))
            raise ReadError(f"{self.uri} has both {names}, which are one name. Rename one of them.")
        return self.child(found[0]) if found else None

    @contextmanager
    def translating(self, action: str) -> Iterator[None]:
        """Turn what a store raises into a `ReadError`."""
        try:
            yield
        except BaseException as error:
            if not _from_store(error):
                raise
            raise ReadError(f"Cannot {action}: {self.cause(error)}") from None

    def cause(self, error: BaseException) -> str:
        """The error on one line, without the secrets that opened the store."""
        text = " ".join(str(error).replace("\x1b[31m", "").replace("\x1b[0m", "").split())
        options = (value for value in self.options.values() if len(value) > 7)  # Skips flags.
        return redacted(text, *options, urlsplit(self.uri).password)[:500]


def _sized(entry: os.DirEntry[str]) -> tuple[str, int | None] | None:
    try:
        return entry.name, None if entry.is_dir() else entry.stat().st_size
    except FileNotFoundError:  # A writer's temporary file.
        return None


def _from_store(error: BaseException) -> bool:
    """Say whether an error came from the storage layer rather than from a bug of ours.

    deltalake also raises bare `Exception`s, and panics on a path that it cannot parse.
    """
    unnamed = type(error).__name__ in ("Exception", "PanicException")
    return unnamed or isinstance(error, DeltaError | OSError | ValueError)
