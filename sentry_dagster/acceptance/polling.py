"""Which live tables need a check: the polling behind the drift sensor and `watch`.

A table needs one while its last check is not of its present data, or an edit has outdated its
verdict. That is asked afresh whenever the table or its terms look different, so what is remembered
only saves work, and losing it repeats no check.
"""

import time
from base64 import urlsafe_b64encode
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

from sentry_dagster.acceptance.live_table import LiveTable, drift_digest, fingerprint_of
from sentry_dagster.assessment.commits import LONGEST_WAIT, same_data, settles_in
from sentry_dagster.assessment.compare import ProfiledSnapshot
from sentry_dagster.config.load import Config
from sentry_dagster.errors import ConfigError, SentryError
from sentry_dagster.ledger.baselines import baseline_key
from sentry_dagster.model.assessment import TableAssessment
from sentry_dagster.model.codec import fingerprint
from sentry_dagster.model.names import TableName
from sentry_dagster.model.snapshot import Snapshot
from sentry_dagster.project import Project

SHORT = 6
_MARKER, _VERSION, _UNVERSIONED = "m", "v", "u"
_LONGEST_PAUSE = 6 * 3600
COLD_START = 600
"""Seconds for which a table that cannot be read is tried at every round, whatever its interval."""


def short(*values: object) -> str:
    """A digest of 36 bits, for cursors."""
    return urlsafe_b64encode(bytes.fromhex(fingerprint(*values))).decode()[:SHORT]


def pause(attempts: int) -> float:
    """Seconds from one attempt to the next: none, then a minute, doubling."""
    return min(60 << min(attempts - 2, 10), _LONGEST_PAUSE) if attempts > 1 else 0


def wakes_warehouse(config: Config, table: str | None = None) -> bool:
    """Whether asking for a table's version starts compute that is paid for by the minute."""
    return config.backend(table).type == "databricks"


class Entry(NamedTuple):
    """What is remembered of a table. Times are seconds since 1970."""

    mark: str = ""
    """How the table was told (one letter), and a digest of how it then looked."""
    held: bool = False
    since: float = 0
    """When it began to wait for a look that has not happened yet."""
    asked: float = 0
    attempts: int = 0
    """How many checks of `mark` have been asked for, while none is known to have finished."""


@dataclass
class Memory:
    """Entries by `short(table)`. A round goes through the tables once, in the order of names."""

    entries: dict[str, Entry] = field(default_factory=dict)
    after: str | None = None
    """The last table visited, while a round is unfinished."""
    began: float = 0
    began_before: float = 0


@dataclass(frozen=True)
class Checked:
    """A check that finished. `held` is what it showed at the time."""

    assessment: str
    held: bool
    at: float


class Checks(Protocol):
    """Whoever runs the checks."""

    def last(self, table: TableName) -> Checked | None: ...

    def running(self, table: TableName) -> str | None:
        """The name of unfinished work that writes or checks the table."""


@dataclass(frozen=True)
class Visit:
    """`live` is given when the table was found different, and has gone quiet."""

    table: TableName
    entry: Entry
    state: Literal["current", "waiting", "unreadable", "changed"] = "current"
    reason: str = ""
    live: Snapshot | None = None


class Poller:
    """`visit` changes nothing, so one that hangs can be given up on. `note` keeps its result."""

    def __init__(self, project: Project, memory: Memory, checks: Checks) -> None:
        self._project = project
        self._memory = memory
        self._checks = checks
        self._settings = project.config.settings.sensors.drift
        self._last: TableName | None = None
        self._contracts: dict[str, str] = {}

    def remaining(self, tables: Iterable[TableName]) -> list[TableName]:
        """The rest of an unfinished round, or else a new one."""
        memory, ordered = self._memory, sorted(tables)
        self._last, self._contracts = ordered[-1] if ordered else None, {}
        if memory.after and (rest := [table for table in ordered if table > memory.after]):
            return rest
        memory.began_before, memory.began = memory.began, time.time()
        kept = set(map(short, ordered))
        memory.entries = {key: entry for key, entry in memory.entries.items() if key in kept}
        return ordered

    def note(self, visit: Visit) -> None:
        self._memory.entries[short(visit.table)] = visit.entry
        self._memory.after = None if visit.table == self._last else visit.table

    def visit(self, table: TableName) -> Visit:
        try:
            return self._follow_up(table, self._entry(table))
        except SentryError as error:
            return self.unreadable(table, error)

    def unreadable(self, table: TableName, error: SentryError) -> Visit:
        entry, now = self._entry(table), time.time()
        if self._interval(table, _VERSION):
            if now - (entry.since or now) < COLD_START:
                entry = entry._replace(since=entry.since or now)
            else:
                entry = Entry(_VERSION + short(), entry.held)
        return Visit(table, entry, "unreadable", str(error))

    def _follow_up(self, table: TableName, entry: Entry) -> Visit:
        """Learn what came of a check or a hold, which takes no look at the table."""
        if entry.attempts and (work := self._running(table, entry.asked)):
            return Visit(table, entry, "waiting", f"{work} is writing or checking it")
        if entry.attempts or entry.held:
            last, assessment = self._last_check(table)
            if not (last and assessment):
                entry = entry if entry.attempts else Entry()
            elif entry.attempts and last.at >= entry.asked and not _failed(assessment):
                entry = Entry(entry.mark, last.held)
            elif not entry.attempts and self._released(last, table):
                entry = Entry()
        if entry.since or self._due(table, entry) or (entry.attempts and not _pausing(entry)):
            return self._look(table, entry)
        return _as_before(table, entry)

    def _look(self, table: TableName, entry: Entry) -> Visit:
        """The marker is read first, so that a write after the snapshot moves it."""
        backend, known = self._project.backend(table), not entry.attempts or _pausing(entry)
        marker = backend.marker(table)
        mark = _MARKER + short(table, marker, self._terms(table)) if marker else None
        if known and mark == entry.mark:
            return _as_before(table, entry)
        live = backend.snapshot(table)
        mark = mark or self._mark(table, live)
        if known and mark == entry.mark:
            return _as_before(table, entry)
        return self._judge(table, entry if mark == entry.mark else _unasked(entry), mark, live)

    def _judge(self, table: TableName, entry: Entry, mark: str, live: Snapshot | None) -> Visit:
        now = time.time()
        waiting = entry._replace(since=entry.since or now)
        if work := self._running(table, waiting.since):
            return Visit(table, waiting, "waiting", f"{work} is writing or checking it")
        last, assessment = self._last_check(table)
        if last and assessment and self._covers(last, assessment, live):
            return Visit(table, Entry(mark, last.held), live=live)
        if live is None and not self._existed(table):
            return Visit(table, Entry(mark), "waiting", "it has not been created yet")
        longest = self._project.config.table(table).settle_for.total_seconds() * LONGEST_WAIT
        if live and now - waiting.since < longest and settles_in(self._project, table, live):
            return Visit(table, waiting, "waiting", "it was just written, and has yet to settle")
        return to_check(table, mark, live, entry.attempts)

    def _covers(self, last: Checked, assessment: TableAssessment, live: Snapshot | None) -> bool:
        """Without versions, only a check can tell whether the data is the same."""
        table = TableName(assessment.table)
        if live is None:
            return assessment.candidate is None
        if live.version is None or _failed(assessment) or self._released(last, table):
            return False
        same = same_data(self._project.backend(table), assessment.candidate, live)
        return same and not self._outdated(last, assessment, live)

    def _outdated(self, last: Checked, assessment: TableAssessment, live: Snapshot) -> bool:
        """An edited contract outdates any verdict. Edited settings or policy outdate a hold."""
        project, table = self._project, TableName(assessment.table)
        if assessment.drift != drift_digest(project, table, ProfiledSnapshot(live)):
            return True
        if not (last.held and assessment.candidate) or assessment.lineage_error:
            return False
        seen = LiveTable(
            table, project.ledger.baselines.current(table), ProfiledSnapshot(assessment.candidate)
        )
        standing = project.ledger.assessments.find(
            fingerprint_of(project, seen, drift_digest(project, table, seen.live))
        )
        return standing is None or standing.id != assessment.id

    def _terms(self, table: TableName) -> tuple[str, ...]:
        """What the table is judged by. A contract is read once a round, however many share it."""
        config = self._project.config
        settings = config.table(table)
        if (contract := settings.contract or "") and contract not in self._contracts:
            self._contracts[contract] = self._project.plugins.contracts.digest(
                self._project, contract
            )
        return settings.mode, config.criteria(table), self._contracts.get(contract, "")

    def _released(self, last: Checked, table: TableName) -> bool:
        """Whether a check still shows a hold that an approval or a rollback has ended."""
        ledger = self._project.ledger
        return last.held and ledger.assessments.baseline_of(last.assessment) != baseline_key(
            ledger.baselines.current(table)
        )

    def _last_check(self, table: TableName) -> tuple[Checked | None, TableAssessment | None]:
        if (last := self._checks.last(table)) is None:
            return None, None
        try:
            assessment = self._project.ledger.assessments.get(last.assessment).tables[0]
        except ConfigError:
            return last, None  # Pruned, or made with another ledger. A new check replaces it.
        is_live = assessment.table == table and assessment.context == "run"
        return last, assessment if is_live and not assessment.staged else None

    def _existed(self, table: TableName) -> bool:
        return self._project.ledger.baselines.current(table) is not None

    def _running(self, table: TableName, since: float) -> str | None:
        patient = time.time() - since < self._settings.max_wait.total_seconds()
        return self._checks.running(table) if patient else None

    def _mark(self, table: TableName, live: Snapshot | None) -> str:
        if live and live.version is None:
            period = self._memory.began // self._interval(table, _UNVERSIONED)
            return _UNVERSIONED + short(table, period)
        return _VERSION + short(table, live, self._terms(table))

    def _due(self, table: TableName, entry: Entry) -> bool:
        """Intervals follow the clock, so tables that share one wake their warehouse together."""
        interval, memory = self._interval(table, entry.mark[:1]), self._memory
        if not (entry.mark and interval):
            return True
        return memory.began // interval != memory.began_before // interval

    def _interval(self, table: TableName, told_by: str) -> float:
        config = self._project.config
        costly = told_by == _UNVERSIONED or (told_by == _VERSION and wakes_warehouse(config, table))
        own = config.table(table).check_interval
        return (self._settings.costly_interval if costly and not own else own).total_seconds()

    def _entry(self, table: TableName) -> Entry:
        return self._memory.entries.get(short(table), Entry())


def to_check(table: TableName, mark: str, live: Snapshot | None, attempts: int = 0) -> Visit:
    """The visit of a table whose check is to be asked for now."""
    return Visit(table, Entry(mark, asked=time.time(), attempts=attempts + 1), "changed", live=live)


def _failed(assessment: TableAssessment) -> bool:
    """Whether it judged no data, so that another try may do better."""
    return assessment.candidate is None or (assessment.held and assessment.diff is None)


def _pausing(entry: Entry) -> bool:
    return time.time() < entry.asked + pause(entry.attempts)


def _unasked(entry: Entry) -> Entry:
    """The table has moved on from the state whose check is outstanding."""
    return Entry(since=entry.since) if entry.attempts else entry


def _as_before(table: TableName, entry: Entry) -> Visit:
    entry = entry._replace(since=0)
    if entry.attempts:
        reason = f"its check gave no verdict {entry.attempts} times, and will be tried again"
        return Visit(table, entry, "waiting", reason)
    return Visit(table, entry)
