"""Brings a recorded assessment up to date with where its table stands now.

The ledger never rewrites an assessment. So the command line, the reports and Dagster's pages all
pass one through `as_of_now` before they show it, and none of them offers advice that has expired.
"""

from dataclasses import replace
from datetime import datetime

from sentry_dagster.acceptance.live_table import read_live_table
from sentry_dagster.assessment.commits import data_commits
from sentry_dagster.errors import ConfigError, SentryError
from sentry_dagster.model.acceptance import AcceptedBy, Baseline
from sentry_dagster.model.assessment import Assessment, TableAssessment
from sentry_dagster.model.lineage import Downstream, split_node
from sentry_dagster.model.names import TableName
from sentry_dagster.model.standing import EndedBy, Ending, Latest, Standing
from sentry_dagster.project import Project

_ENDED_BY: dict[AcceptedBy | None, EndedBy] = {
    "approval": "approval",
    "rollback": "rollback",
    "publish": "publish",
    "observe": "observe",
}
_SEARCHED = 50
"""How many later acceptances are searched for the one that ended a hold."""


def all_as_of_now(project: Project, whole: Assessment) -> Assessment:
    tables = (_readable_again(project, as_of_now(project, table)) for table in whole.tables)
    return replace(whole, tables=tuple(tables))


def as_of_now(project: Project, assessment: TableAssessment) -> TableAssessment:
    """Add the assessment's `standing`, and take away the undo that no longer applies.

    Only the ledger is read, unless the assessment lists tables to rebuild.
    """
    if assessment.context == "review":
        return assessment
    if assessment.staged:
        ending = _end_of_staging(project, assessment)
        return replace(assessment, standing=Standing(ending) if ending else None)
    assessment = without_rebuilt(project, assessment)
    last = latest(project, assessment.table)
    if last is None or last.id == assessment.id:
        return assessment
    ending = _end_of_hold(project, assessment) if assessment.held else None
    if last.at < assessment.at and not ending:
        return assessment
    assessment = replace(assessment, standing=Standing(ending, _summary(last)))
    nothing_accepted_since = not ending and last.held and last.base == assessment.base
    return assessment if nothing_accepted_since else replace(assessment, rollback=None, reverts=())


def latest(project: Project, table: str) -> TableAssessment | None:
    """Return the last assessment that saw a version of the live table, without reading the table.

    That is the hold in force, or else the assessment of the accepted version.
    """
    assessments, baseline = project.ledger.assessments, project.ledger.baselines.current(table)
    if held := assessments.against(table, baseline, read=True):
        return held
    return (
        assessments.get(baseline.assessment).tables[0] if baseline and baseline.assessment else None
    )


def without_rebuilt(project: Project, assessment: TableAssessment) -> TableAssessment:
    """After an undo, keep in `stale` only what has yet to be rebuilt, and grade consumers by that.

    A table counts as rebuilt once it has been written after the undo and after its own parent's
    rebuild. When a job or a dashboard last ran is not known, so it is graded as its parent is.
    """
    if assessment.held or not assessment.bad_since:
        return assessment
    undone_at = max((write.at for write in assessment.writes if write.at), default=assessment.at)
    written = {name: _last_write(project, TableName(name)) for name in assessment.stale}
    parents = {consumer.id: consumer.via for consumer in assessment.downstream}

    def rebuilt(name: str) -> bool:
        at, parent = written[name], parents.get(name)
        if at and parent and parent in written:
            return rebuilt(parent) and at >= (written[parent] or at)
        return bool(at and at >= undone_at)

    stale = tuple(name for name in assessment.stale if not rebuilt(name))
    at_risk = {assessment.table, *stale}
    graded = {}
    for consumer in sorted(assessment.downstream, key=lambda consumer: consumer.depth):
        if not _is_stored(consumer) and (consumer.via or assessment.table) in at_risk:
            at_risk.add(consumer.id)
        if consumer.id in at_risk and consumer.impact == "unaffected":
            graded[consumer.id] = replace(consumer, impact="at_risk")
    downstream = tuple(graded.get(consumer.id, consumer) for consumer in assessment.downstream)
    return replace(assessment, stale=stale, downstream=downstream)


def _summary(last: TableAssessment) -> Latest:
    version = last.candidate.version if last.candidate else None
    return Latest(last.id, version, last.verdict, last.held)


def _readable_again(project: Project, failed: TableAssessment) -> TableAssessment:
    """End a hold for want of a reading, if the table can now be read at its accepted version.

    The ledger does not know of that, since such a table needs no new assessment.
    """
    if failed.candidate or failed.standing or failed.context != "run" or not failed.held:
        return failed
    last = latest(project, failed.table)
    if not (last and read_live_table(project, TableName(failed.table)).is_accepted):
        return failed
    now = _summary(last)
    return replace(failed, standing=Standing(Ending("reading", None, last.id, now.version), now))


def _is_stored(consumer: Downstream) -> bool:
    return split_node(consumer.id)[0] == "table" and consumer.kind != "view"


def _last_write(project: Project, table: TableName) -> datetime | None:
    """Return None if that cannot be told, so that the table stays on the list to rebuild."""
    try:
        backend = project.backend(table)
        snapshot = backend.snapshot(table)
        write = next(data_commits(backend, snapshot), None) if snapshot else None
    except SentryError:
        return None
    return write.at if write else None


def _end_of_hold(project: Project, held: TableAssessment) -> Ending | None:
    """Find the first acceptance after a hold that is not of a version before the held one."""
    ledger = project.ledger
    over = ledger.assessments.baseline_of(held.id)
    for baseline in ledger.baselines.after(held.table, over, _SEARCHED):
        accepted = baseline.snapshot
        if accepted and not (held.candidate and held.candidate.follows(accepted)):
            how, at = _how(project, held, baseline), baseline.at or held.at
            return Ending(how, at, baseline.assessment or "", accepted.version)
    return None


def _how(project: Project, held: TableAssessment, accepted: Baseline) -> EndedBy:
    if how := _ENDED_BY.get(accepted.ground):
        return how
    if accepted.snapshot == held.candidate or held.candidate is None:
        return "recheck"
    try:
        writes = project.ledger.assessments.get(accepted.assessment or "").tables[0].writes
    except ConfigError:
        return "repair"  # It has been pruned.
    if writes and writes[0].reverts:
        return "revert"
    return "rollback" if writes and writes[0].operation == "RESTORE" else "repair"


def _end_of_staging(project: Project, audit: TableAssessment) -> Ending | None:
    assessments = project.ledger.assessments
    if published := assessments.publication_of(audit):
        version = published.candidate.version if published.candidate else None
        return Ending("publish", published.at, published.id, version)
    newest = assessments.last_audit_like(audit)
    if newest and newest.candidate != audit.candidate:
        return Ending("restage", newest.at, newest.id)
    return None
