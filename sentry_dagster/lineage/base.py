"""What the blast radius needs from a source of lineage."""

from collections.abc import Collection, Mapping, Sequence
from typing import Protocol, runtime_checkable

from sentry_dagster.model.lineage import ColumnEdge, Entity


class LineageProvider(Protocol):
    """One source of lineage, asked one hop at a time so that several can be walked together.

    Nodes go by `model.lineage.node_id`, and a provider passes over those it does not know. What
    cannot be read raises `ReadError`: it is never returned as nothing.
    """

    def consumers(self, nodes: Collection[str]) -> Mapping[str, Sequence[str]]:
        """The direct readers of each node."""

    def column_edges(self, nodes: Collection[str]) -> Sequence[ColumnEdge]:
        """Every known edge out of any column of these nodes."""

    def describe(self, nodes: Collection[str]) -> Mapping[str, Entity]:
        """Names, owners, tags and links."""


@runtime_checkable
class Incomplete(Protocol):
    """A provider that can tell "nothing reads it" from "I have no record of it"."""

    def blind_spot(self, table: str) -> str | None:
        """Why the table's consumers may be missing, if they may."""
