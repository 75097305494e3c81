"""The results of the acceptance workflows: a table's state and history, bypasses, rollbacks and
alerts.
"""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from sentry_dagster.model.assertions import AssertionResult
from sentry_dagster.model.assessment import TableAssessment
from sentry_dagster.model.cause import Cause
from sentry_dagster.model.diff import Profile
from sentry_dagster.model.freshness import Freshness
from sentry_dagster.model.names import TableName
from sentry_dagster.model.slice import SliceVerdict
from sentry_dagster.model.snapshot import Commit, Snapshot
from sentry_dagster.model.verdict import FiredRule, Mode, Verdict

AcceptedBy = Literal["verdict", "approval", "upkeep", "rollback", "publish", "observe"]


@dataclass(frozen=True)
class Baseline:
    """The version that a table's next check is compared with.

    `ground`, a stored field name, says how the version was accepted. It is None until the table has
    an accepted version. The baseline is then the version that was pinned at the first check, and
    has no snapshot if there was no earlier version.
    """

    snapshot: Snapshot | None
    profile: Profile | None = None
    ground: AcceptedBy | None = None
    assessment: str | None = None
    at: datetime | None = None
    drift: str | None = None
    """The `drift` of the assessment that accepted it."""
    stamp: str | None = None
    """What the backend recognises this version by, if it has the capability `StampsVersions`."""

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
    def in_force(self) -> bool:
        return self.until > datetime.now(UTC)

    @property
    def text(self) -> str:
        """The bypass on one line, in the form used by the run tag and the environment variable."""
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
    slices: tuple[SliceVerdict, ...] = ()
    """The verdicts on the reader's slices of a held table. If all are clear, the gate is open."""


@dataclass(frozen=True)
class PastCheck:
    """One of a table's last verdicts. `rows` counts the rows that the load added or changed."""

    assessment: str
    at: datetime
    version: int | None
    verdict: Verdict
    rows: int | None
    approved: bool = False


@dataclass(frozen=True)
class TableStatus:
    """Whether a table is accepted, held or unchecked, worked out without running a diff."""

    table: str
    state: Literal["accepted", "held", "unchecked", "absent", "unreadable"]
    mode: Mode
    live: Snapshot | None = None
    accepted: Snapshot | None = None
    assessment: TableAssessment | None = None
    bypass: Bypass | None = None
    error: str | None = None
    freshness: Freshness | None = None
    since: datetime | None = None
    """When the hold began, or when the accepted version was accepted."""
    waiting: tuple[str, ...] = ()
    """The consumers that Dagster halts while the table stays as it is."""
    outside: tuple[str, ...] = ()
    """The other consumers of such a table, which only a call to the gate would halt."""
    recent: tuple[PastCheck, ...] = ()
    """Newest first."""


@dataclass(frozen=True)
class Status:
    tables: tuple[TableStatus, ...]
    not_covered: tuple[str, ...] = ()
    """Tables known from lineage, dbt or the stored list that no entry of `tables:` protects."""


@dataclass(frozen=True)
class Event:
    """One entry in a table's history."""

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
    """Empty if there is nothing to undo."""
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
    earlier: tuple[int, ...] = ()
    """If there is nothing to undo, the accepted versions with other data, newest first."""
    command: str | None = None
    """The command that carries out this plan, and refuses if the table has been written since."""
    obstacle: str | None = None
    """Why the backend cannot carry the plan out, and what to do instead."""
    orphans: tuple[AssertionResult, ...] = ()
    """The `references` of other tables that the restore breaks."""
    assessment: TableAssessment | None = None
    """Once the plan is carried out, the assessment of the live table."""


@dataclass(frozen=True)
class Publication:
    """A staged load that is now production.

    It is `accepted` unless another write came between, or the table does not have the audited data.
    `problem` then says which.
    """

    table: str
    assessment: str
    snapshot: Snapshot
    accepted: bool
    problem: str | None = None


@dataclass(frozen=True)
class Replay:
    """The verdict that the gate would have given one past commit, if nobody had approved anything.

    If this commit is harmless but the table would still be held because of an earlier one,
    `held_since` is that earlier version.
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
    """News of a hold or of lateness, or of its end. A plain webhook gets these fields as JSON."""

    event: Literal["held", "cleared", "late", "fresh"]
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
    causes: tuple[Cause, ...] = ()
    origin: str | None = None
    """Where a hold began: at this table or one upstream. Holds of one origin send one alert."""
    freshness: Freshness | None = None
