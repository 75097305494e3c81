"""What is held and why, and each table's trail. Nothing here assesses or accepts."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from sentry_dagster.acceptance.bypass import active_bypass
from sentry_dagster.acceptance.check import recorded
from sentry_dagster.acceptance.live_table import (
    LiveTable,
    drift_digest,
    read_live_table,
    still_accepted,
)
from sentry_dagster.assessment.commits import same_data
from sentry_dagster.errors import ReadError
from sentry_dagster.ledger.baselines import baseline_key
from sentry_dagster.model.acceptance import Event, Status, TableStatus
from sentry_dagster.model.assessment import TableAssessment
from sentry_dagster.model.names import TableName
from sentry_dagster.project import Project

_GROUNDS = {
    "verdict": "by its verdict",
    "approval": "by approval",
    "upkeep": "as the same data",
    "rollback": "as a rollback",
    "publish": "as a published audit",
    "observe": "by observe mode; it would have been held",
}


def status(project: Project, tables: Iterable[str] = ()) -> Status:
    """The standing of the named tables, or of every protected one and those left out."""
    named = [tables] if isinstance(tables, str) else list(tables)
    names = project.select(named) if named else project.tables()
    others = () if named else sorted(map(str, project.known_tables() - set(names)))
    return Status(tuple(_status(project, name) for name in names), tuple(others))


def history(project: Project, table: str, limit: int = 50) -> list[Event]:
    """Assessments, acceptances, approvals and bypasses, newest first."""
    name = project.protected(table)
    return sorted(_events(project, name, limit), key=lambda event: event.at, reverse=True)[:limit]


def _status(project: Project, table: TableName) -> TableStatus:
    seen = read_live_table(project, table)
    mode, bypass = project.config.table(table).mode, active_bypass(project, table)
    found = TableStatus(str(table), "unchecked", mode, seen.snapshot, seen.accepted, bypass=bypass)
    if seen.live is None:
        return replace(found, state="unreadable" if seen.error else "absent", error=seen.problem)
    try:
        assessment, current = _last_word(project, seen)
    except ReadError as error:
        return replace(found, state="unreadable", error=str(error))
    if assessment and assessment.held:
        return replace(found, state="held", assessment=assessment)
    return replace(found, state="accepted" if current else "unchecked", assessment=assessment)


def _last_word(project: Project, seen: LiveTable) -> tuple[TableAssessment | None, bool]:
    """The assessment that stands, and whether it is of the live data.

    A hold stands over later writes until one of them is checked.
    """
    assessments = project.ledger.assessments
    drift = drift_digest(project, seen.table, seen.live)
    if assessment := recorded(project, seen, drift):
        return assessment, True
    accepting = assessments.get(baseline_key(seen.baseline)).tables[0] if seen.accepted else None
    same = accepting and same_data(project.backend(seen.table), seen.accepted, seen.snapshot)
    if same and still_accepted(project, seen, drift):
        return accepting, True
    last = assessments.against(seen.table, seen.baseline)
    return (last if last and last.candidate else accepting), False


def _events(project: Project, table: TableName, limit: int) -> Iterator[Event]:
    ledger, name = project.ledger, str(table)
    versions = {}
    for found in ledger.assessments.recent(table, limit):
        version = versions[found.id] = found.candidate.version if found.candidate else None
        what = "Staged load: " if found.staged else "Review: " if found.context == "review" else ""
        yield Event(
            found.at, name, "assessed", version, found.verdict, found.id, None, what + found.summary
        )
    for baseline in ledger.baselines.accepted(table, limit):
        if baseline.at and baseline.snapshot and baseline.ground:
            version, why = baseline.snapshot.version, _GROUNDS[baseline.ground]
            yield Event(
                baseline.at, name, "accepted", version, None, baseline.assessment, None, why
            )
    for approval in ledger.approvals.of(table):
        id, why = approval.assessment, approval.reason + (" (forced)" if approval.forced else "")
        yield Event(approval.at, name, "approved", versions.get(id), None, id, approval.who, why)
    for at, bypass in ledger.bypasses.of(table):
        why = f"until {bypass.until:%Y-%m-%d %H:%M %Z}: {bypass.reason}"
        yield Event(at, name, "bypassed", by=bypass.by, detail=why)
