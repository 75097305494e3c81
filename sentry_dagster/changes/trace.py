"""What one way of tracing a change found."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

T = TypeVar("T")


@dataclass
class Trace:
    writes: dict[str, str] = field(default_factory=dict)
    """Why each table is affected. In a name, `*` stands for what could not be resolved."""
    unresolved: list[str] = field(default_factory=list)
    known: set[str] = field(default_factory=set)
    """Every table that the code writes, changed or not."""


def spread(start: Mapping[T, str], onward: Mapping[T, Iterable[T]]) -> dict[T, str]:
    """Everything that the start leads to, each with the reason of the start nearest to it."""
    reached, queue = dict(start), list(start)
    for item in queue:
        for following in onward.get(item, ()):
            if following not in reached:
                reached[following] = reached[item]
                queue.append(following)
    return reached
