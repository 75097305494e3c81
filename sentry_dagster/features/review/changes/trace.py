"""The result of tracing a change through one tool, such as dbt or Asset Bundles."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from sentry_dagster.code_analysis.facts import TableUse

T = TypeVar("T")


@dataclass
class Trace:
    writes: dict[str, str] = field(default_factory=dict)
    """The reason why each table is affected. Unresolved parts of a name are in braces."""
    unresolved: list[str] = field(default_factory=list)
    files: set[str] = field(default_factory=set)
    """The changed files whose effect this trace has determined."""
    known: set[str] = field(default_factory=set)
    """Every table that the code writes, changed or not."""

    def add(self, writes: Iterable[TableUse], reason: str) -> None:
        for use in writes:
            self.writes.setdefault(use.name, reason)


def spread(start: Mapping[T, str], onward: Mapping[T, Iterable[T]]) -> dict[T, str]:
    """Return everything reachable from `start` by `onward`, each with its nearest start's
    reason.
    """
    reached, queue = dict(start), list(start)
    for item in queue:
        for following in onward.get(item, ()):
            if following not in reached:
                reached[following] = reached[item]
                queue.append(following)
    return reached
