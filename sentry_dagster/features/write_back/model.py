"""Warnings written onto the consumers of a table, in the catalogs where people look."""

from dataclasses import dataclass
from typing import Literal

from sentry_dagster.model.lineage import Impact

Cause = Literal["hold", "plan"]
Action = Literal["written", "removed", "unchanged", "queued", "absent", "failed"]


@dataclass(frozen=True)
class Notice:
    """A warning to one consumer, in one catalog, about `table`. An `impact` of None
    withdraws it.
    """

    table: str
    cause: Cause
    outlet: str
    entity: str
    impact: Impact | None
    text: str = ""


@dataclass(frozen=True)
class Delivery:
    notice: Notice
    action: Action
    error: str | None = None


@dataclass(frozen=True)
class WriteBack:
    """The result of a write-back: what was delivered or, in a dry run, what would be."""

    table: str
    deliveries: tuple[Delivery, ...] = ()
    dry_run: bool = False
    notes: tuple[str, ...] = ()

    @property
    def failed(self) -> bool:
        return any(delivery.action == "failed" for delivery in self.deliveries)
