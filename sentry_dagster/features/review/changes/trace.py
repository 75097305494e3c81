"""What one way of tracing a change found."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from sentry_dagster.code_analysis.facts import TableUse

T = TypeVar("T")


@dataclass
class Trace:
    writes: dict[str, str] = field(default_factory=dict)
    """Why each table is affected. In a name, what could not be resolved is in braces."""
    unresolved: list[str] = field(default_factory=list)
    files: set[str] = field(default_factory=set)
    """The changed files that it accounts for."""
    known: set[str] = field(default_factory=set)
    """Every table that the code writes, changed or not."""

    def add(self, writes: Iterable[TableUse], reason: str) -> None:
        for use in writes:
            self.writes.setdefault(use.name, reason)


def spread(start: Mapping[T, str], onward: Mapping[T, Iterable[T]]) -> dict[T, str]:
    """Everything that the start leads to, each with the reason of the start nearest to it."""
    reached, queue = dict(start), list(start)
    for item in queue:
        for following in onward.get(item, ()):
            if following not in reached:
                reached[following] = reached[item]
                queue.append(following)
    return reached
