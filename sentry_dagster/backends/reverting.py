"""Finds what reverts the writes to a backend's tables."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

from sentry_dagster.backends.base import Backend
from sentry_dagster.backends.capabilities import RevertsWrites, StoresDeltaFolders
from sentry_dagster.backends.reverter import Reverter
from sentry_dagster.model.revert import RevertRequest
from sentry_dagster.model.snapshot import Snapshot


def reverts_of(backend: Backend) -> RevertsWrites | None:
    """Return None if the backend cannot revert a write. Any with Delta folders can."""
    if isinstance(backend, RevertsWrites):
        return backend
    return _InFolders(backend) if isinstance(backend, StoresDeltaFolders) else None


@dataclass(frozen=True)
class _InFolders:
    backend: StoresDeltaFolders

    @contextmanager
    def reverting(self, request: RevertRequest, live: Snapshot) -> Iterator[Reverter]:
        from sentry_dagster.backends.delta.revert import DeltaReverter
        from sentry_dagster.backends.local.backend import reading

        source, memory = cache(self.backend.source), getattr(self.backend, "memory_limit", None)
        with reading([source(s) for s in (live, request.after, request.before)], memory) as session:
            yield DeltaReverter(request, live, session, source, self.backend.folder)
