"""Reports which tables are held and why, and each table's history.

Nothing here assesses or accepts.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from sentry_dagster.acceptance.bypass import active_bypass
from sentry_dagster.acceptance.check import recorded
from sentry_dagster.acceptance.freshness import freshness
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

_ACCEPTED_BY = {
    "verdict": "by its verdict",
    "approval": "by approval",
    "upkeep": "as the same data",
    "rollback": "as a rollback",
    "publish": "as a published audit",
    "observe": "by observe mode; it would have been held",
}


def status(project: Project, tables: Iterable[str] = ()) -> Status:
    """Report the state of the named tables.

    With no names, report every protected table, and list the known tables that are not protected.
    """
    named = [tables] if isinstance(tables, str) else list(tables)
    names = project.select(named) if named else project.tables()
    others = () if named else sorted(map(str, project.known_tables() - set(names)))
    return Status(tuple(_status(project, name) for name in names), tuple(others))


def history(project: Project, table: str, limit: int = 50) -> list[Event]:
    """Assessments, acceptances, approvals and bypasses, newest first."""
    name = project.protected(table)
    return sorted(_events(project, name, limit), key=lambda event: event.at, reverse=True)[:limit]


def _status(project: Project, table: TableName) -> TableStatus:
    state = read_live_table(project, table)
    mode, bypass = project.config.table(table).mode, active_bypass(project, table)
    found = TableStatus(
        str(table), "unchecked", mode, state.snapshot, state.accepted, bypass=bypass
    )
    if state.live is None:
        return replace(found, state="unreadable" if state.error else "absent", error=state.problem)
    try:
        assessment, current = _deciding_assessment(project, state)
    except ReadError as error:
        return replace(found, state="unreadable", error=str(error))
    found = replace(found, freshness=freshness(project, table, state.live, record=False))
    if (assessment and assessment.held) or (found.freshness and found.freshness.held):
        return replace(found, state="held", assessment=assessment)
    return replace(found, state="accepted" if current else "unchecked", assessment=assessment)


def _deciding_assessment(project: Project, state: LiveTable) -> tuple[TableAssessment | None, bool]:
    """Return the assessment that decides the table's state, and whether it is of the live data.

    If the live data has not been checked, this is the latest earlier assessment. A held table
    therefore still shows as held after later writes, until one of them is checked.
    """
    assessments = project.ledger.assessments
    drift = drift_digest(project, state.table, state.live)
    if assessment := recorded(project, state, drift):
        return assessment, True
    accepting = assessments.get(baseline_key(state.baseline)).tables[0] if state.accepted else None
    same = accepting and same_data(project.backend(state.table), state.accepted, state.snapshot)
    if same and still_accepted(project, state, drift):
        return accepting, True
    last = assessments.against(state.table, state.baseline)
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
            version, why = baseline.snapshot.version, _ACCEPTED_BY[baseline.ground]
            yield Event(
                baseline.at, name, "accepted", version, None, baseline.assessment, None, why
            )
    for approval in ledger.approvals.of(table):
        id, why = approval.assessment, approval.reason + (" (forced)" if approval.forced else "")
        yield Event(approval.at, name, "approved", versions.get(id), None, id, approval.who, why)
    for at, bypass in ledger.bypasses.of(table):
        why = f"until {bypass.until:%Y-%m-%d %H:%M %Z}: {bypass.reason}"
        yield Event(at, name, "bypassed", by=bypass.by, detail=why)
