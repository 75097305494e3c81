"""Where a table stands with the gate, how it got there, and the ways out of a hold."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from sentry_dagster.model.assessment import TableAssessment
from sentry_dagster.model.diff import Profile
from sentry_dagster.model.names import TableName
from sentry_dagster.model.snapshot import Commit, Snapshot
from sentry_dagster.model.verdict import FiredRule, Mode, Verdict

AcceptedBy = Literal["verdict", "approval", "upkeep", "rollback", "publish", "observe"]


@dataclass(frozen=True)
class Baseline:
    """What a table's next `run` assessment is compared with.

    `ground` says why it was accepted. Until something is, `ground` is None and the baseline is
    the version pinned when the table was first seen, or has no snapshot if there was none.
    """

    snapshot: Snapshot | None
    profile: Profile | None = None
    ground: AcceptedBy | None = None
    assessment: str | None = None
    at: datetime | None = None
    drift: str | None = None
    """The `drift` of the assessment that accepted it."""

    @property
    def accepted(self) -> Snapshot | None:
        return self.snapshot if self.ground else None


@dataclass(frozen=True)
class Bypass:
    """An emergency override of the gate. `table` None covers every table. It accepts nothing."""

    table: str | None
    reason: str
    by: str
    until: datetime

    @property
    def text(self) -> str:
        """The bypass on one line, as a run tag or an environment variable holds it."""
        until = self.until.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        table = self.table or "*"
        table = TableName(table).sql if set(table) & {";", ","} else table
        return f"table={table}; until={until}; reason={' '.join(self.reason.split())}"


@dataclass(frozen=True)
class Clearance:
    """The gate's answer for one table.

    Read `snapshot` to be sure of the data that was judged. It is None under a bypass, and in
    observe mode when the table cannot be read.
    """

    table: str
    open: bool
    message: str
    snapshot: Snapshot | None = None
    assessment: TableAssessment | None = None
    bypass: Bypass | None = None


@dataclass(frozen=True)
class TableStatus:
    """A table's standing, worked out without reading its rows."""

    table: str
    state: Literal["accepted", "held", "unchecked", "absent", "unreadable"]
    mode: Mode
    live: Snapshot | None = None
    accepted: Snapshot | None = None
    assessment: TableAssessment | None = None
    bypass: Bypass | None = None
    error: str | None = None


@dataclass(frozen=True)
class Status:
    tables: tuple[TableStatus, ...]
    not_covered: tuple[str, ...] = ()
    """Tables known from lineage, dbt or the stored list that no entry of `tables:` protects."""


@dataclass(frozen=True)
class Event:
    """One line of a table's trail."""

    at: datetime
    table: str
    kind: Literal["assessed", "accepted", "approved", "bypassed"]
    version: int | None = None
    verdict: Verdict | None = None
    assessment: str | None = None
    by: str | None = None
    detail: str = ""


@dataclass(frozen=True)
class RollbackPlan:
    """How to put a table back. `restored` is the new version once the plan has been carried out."""

    table: str
    sql: str
    version: int
    live: Snapshot
    accepted: bool
    """False when nothing was ever accepted, and the target is the version first pinned."""
    expires_at: datetime | None = None
    undoes: tuple[Commit, ...] = ()
    bad_since: datetime | None = None
    stale: tuple[str, ...] = ()
    """Downstream tables written since the first commit that this undoes."""
    notes: tuple[str, ...] = ()
    restored: Snapshot | None = None


@dataclass(frozen=True)
class Publication:
    """A staged load that is now production. It is `accepted` unless another write came between."""

    table: str
    assessment: str
    snapshot: Snapshot
    accepted: bool


@dataclass(frozen=True)
class Replay:
    """What the gate would have said of one past commit, had nobody approved anything.

    `held_since` names the earlier commit at fault when this one is harmless in itself.
    """

    commit: Commit
    verdict: Verdict
    held: bool
    rules: tuple[FiredRule, ...]
    summary: str
    held_since: int | None = None


@dataclass(frozen=True)
class Backtest:
    table: str
    commits: tuple[Replay, ...]
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Alert:
    """News of a hold or of its end. A plain webhook gets these fields as JSON."""

    event: Literal["held", "cleared"]
    table: str
    version: int | None
    assessment: str
    verdict: Verdict
    summary: str
    rules: tuple[FiredRule, ...] = ()
    notify: tuple[str, ...] = ()
    next_step: str | None = None
    stale: tuple[str, ...] = ()
    link: str | None = None
