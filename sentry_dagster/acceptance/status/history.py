"""A table's history of assessments, acceptances, approvals and bypasses."""

from collections.abc import Iterator

from sentry_dagster.model.acceptance import Event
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


def history(project: Project, table: str, limit: int = 50) -> list[Event]:
    """Assessments, acceptances, approvals and bypasses, newest first."""
    name = project.protected(table)
    return sorted(_events(project, name, limit), key=lambda event: event.at, reverse=True)[:limit]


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
