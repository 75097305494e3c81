"""The caps on one scan of one source, and the record of what they or a refusal left unread."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase

from sentry_dagster.config.scan import ScanSettings
from sentry_dagster.errors import ConfigError, ReadError
from sentry_dagster.features.scan.inventory import Inventory
from sentry_dagster.features.scan.model import Gap


class SpentError(Exception):
    """A cap was reached, or the service is gone, so there is no point in asking again."""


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
        """Call before each request."""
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
        """Read a collection. Whatever stops that is listed, and the scan goes on."""
        try:
            with self.item(name, None):
                yield
        except SpentError as error:
            self.inventory.gaps.append(Gap(name, str(error)))

    @contextmanager
    def item(self, collection: str, name: str | None) -> Iterator[None]:
        """Read one part of a collection. If it is refused, the other parts are still read."""
        try:
            yield
        except (ReadError, ConfigError) as error:
            self.inventory.gaps.append(Gap(collection, str(error), name))
