"""What a revert is asked to undo, and the plan that it answers with."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from sentry_dagster.model.assertions import AssertionResult
from sentry_dagster.model.assessment import TableAssessment
from sentry_dagster.model.codec import fingerprint
from sentry_dagster.model.snapshot import Commit, Revert, Snapshot

Partitions = Mapping[str, tuple[str, ...]]
"""The values that a row may have in each of some columns. Empty text also stands for NULL."""


@dataclass(frozen=True)
class RevertRequest:
    """Undo the difference between two versions of one table, within `partition` if it is given.

    With no `keys` the table's primary key is used. `masked` names the columns whose values must
    stay out of reports and statements.
    """

    before: Snapshot
    after: Snapshot
    partition: Partitions = field(default_factory=dict)
    keys: tuple[str, ...] = ()
    masked: tuple[str, ...] = ()

    @property
    def revert(self) -> Revert:
        """The versions to undo, with an id that is the same for the same rows."""
        narrowing = (self.partition, self.keys) if self.partition else ()
        id = fingerprint(self.before, self.after, narrowing)[:12]
        return Revert((self.before.version or 0) + 1, self.after.version or 0, id)


@dataclass(frozen=True)
class Conflicts:
    """The keys, or with no key the rows, that both the reverted write and a later one touched."""

    count: int = 0
    examples: tuple[Mapping[str, str | None], ...] = ()


@dataclass(frozen=True)
class RevertPlan:
    """How to undo the writes from `version` to `through`, and keep all others.

    A row that the writes changed counts twice: its new form is taken out, and its old one is put
    back. Once the plan is carried out, `reverted` is the new version, and `assessment` is that of
    the live table.
    """

    table: str
    id: str
    version: int
    through: int
    partition: Partitions
    live: Snapshot
    takes_out: int
    puts_back: int
    quarantine: str
    conflicts: Conflicts = Conflicts()
    undoes: tuple[Commit, ...] = ()
    keeps: tuple[Commit, ...] = ()
    """The later writes, newest first."""
    bad_since: datetime | None = None
    stale: tuple[str, ...] = ()
    """Downstream tables written since the first commit that this undoes."""
    notes: tuple[str, ...] = ()
    reverted: Snapshot | None = None
    assessment: TableAssessment | None = None
    orphans: tuple[AssertionResult, ...] = ()
    """The `references` of other tables that it would break. Afterwards `assessment` has them."""
