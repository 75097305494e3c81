"""Limits the requests, bytes and time of one source's scan, and records what was left unread."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase

from sentry_dagster.config.scan import ScanSettings
from sentry_dagster.errors import ConfigError, ReadError
from sentry_dagster.features.scan.inventory import Inventory
from sentry_dagster.features.scan.model import Gap


class SpentError(Exception):
    """Raised when a limit is reached or the service stops answering, so no more requests should be
    made.
    """


class Budget:
    def __init__(self, settings: ScanSettings, inventory: Inventory) -> None:
        self.settings = settings
        self.inventory = inventory
        self.requests = 0
        self.bytes = 0
        self._started = time.monotonic()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    @property
    def seconds_left(self) -> float:
        return self.settings.timeout.total_seconds() - self.seconds

    def request(self) -> None:
        """Count a request that is about to be made, or raise `SpentError` if a limit is reached."""
        if self.requests >= self.settings.max_requests:
            raise SpentError(f"stopped at scan.max_requests ({self.settings.max_requests:,})")
        self.receive(0)
        self.requests += 1

    def receive(self, size: int) -> None:
        self.bytes += size
        if self.bytes > self.settings.max_bytes:
            raise SpentError(f"stopped at scan.max_bytes ({self.settings.max_bytes:,})")
        if self.seconds_left <= 0:
            seconds = self.settings.timeout.total_seconds()
            raise SpentError(f"stopped at scan.timeout ({seconds:g} s)")

    def excludes(self, path: str) -> bool:
        globs = (glob.rstrip("/") for glob in self.settings.exclude)
        return any(fnmatchcase(path, g) or fnmatchcase(f"{path}/", f"{g}/*") for g in globs)

    @contextmanager
    def collection(self, name: str) -> Iterator[None]:
        """Wrap the reading of a collection. A read error or a limit is recorded as a gap, not
        raised.
        """
        try:
            with self.item(name, None):
                yield
        except SpentError as error:
            self.inventory.gaps.append(Gap(name, str(error)))

    @contextmanager
    def item(self, collection: str, name: str | None) -> Iterator[None]:
        """Wrap the reading of one item. A read error is recorded as a gap, so that the rest are
        still read.
        """
        try:
            yield
        except (ReadError, ConfigError) as error:
            self.inventory.gaps.append(Gap(collection, str(error), name))
