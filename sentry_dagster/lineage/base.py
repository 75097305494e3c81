"""What the blast radius needs from a source of lineage."""

from collections.abc import Collection, Mapping, Sequence
from typing import Protocol, runtime_checkable

from sentry_dagster.model.lineage import ColumnEdge, Entity


class LineageProvider(Protocol):
    """One source of lineage, asked one hop at a time so that several can be walked together.

    Nodes are identified by `model.lineage.node_id`, and a provider skips those that it does not
    know. A failure to read must raise `ReadError`, because an empty answer means that there are no
    consumers.
    """

    def consumers(self, nodes: Collection[str]) -> Mapping[str, Sequence[str]]:
        """The direct readers of each node."""

    def column_edges(self, nodes: Collection[str]) -> Sequence[ColumnEdge]:
        """Every known edge out of any column of these nodes."""

    def describe(self, nodes: Collection[str]) -> Mapping[str, Entity]:
        """Return the name, owner, tags and link of each node that the provider knows."""


@runtime_checkable
class Incomplete(Protocol):
    """A provider that can tell "nothing reads it" from "I have no record of it"."""

    def blind_spot(self, table: str) -> str | None:
        """Return why the table may have consumers that were not reported, or None."""
