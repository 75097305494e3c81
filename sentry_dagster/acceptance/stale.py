"""Finds the downstream tables that may have been built from data that was later undone."""

import logging
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime

from sentry_dagster.acceptance.live_table import LiveTable
from sentry_dagster.assessment.commits import data_commits
from sentry_dagster.assessment.impact import walk
from sentry_dagster.errors import ReadError, SentryError
from sentry_dagster.model.assessment import TableAssessment
from sentry_dagster.model.lineage import split_node
from sentry_dagster.model.names import TableName
from sentry_dagster.model.snapshot import Commit
from sentry_dagster.project import Project

STREAMS_NOTE = (
    "RESTORE does not rewind streaming readers. They keep the rows they have read, and may see "
    "the restored rows again. Refresh them in full."
)
_ANY_DEPTH = 100
_log = logging.getLogger(__name__)


def written_since(project: Project, table: TableName, since: datetime) -> tuple[str, ...]:
    """List the downstream tables, at any depth, that were written at or after `since`.

    A table whose history cannot be read is listed too, because it may have been.
    """
    consumers = walk(project, table, _ANY_DEPTH).radius.downstream
    stored = (c for c in consumers if split_node(c.id)[0] == "table" and c.kind != "view")
    tables = [TableName(consumer.id) for consumer in stored]
    return tuple(str(name) for name in tables if _written(project, name, since))


def as_repair(project: Project, state: LiveTable, assessment: TableAssessment) -> TableAssessment:
    """If this passing assessment ends a hold, add when the bad data arrived and which tables to
    rebuild.

    Otherwise return the assessment unchanged.
    """
    first = project.ledger.assessments.against(state.table, state.baseline, first=True)
    if not (first and first.held):
        return assessment
    since = _first_write(project, first)
    # If the candidate is the same, the hold ended by an edit of the settings. No data was undone,
    # so no downstream table is stale.
    undone = first.candidate != assessment.candidate
    stale = written_since(project, state.table, since) if undone else ()
    return replace(assessment, bad_since=since, stale=stale)


@dataclass(frozen=True)
class Incident:
    """The time from a write that was held or undone to the repair, rollback or approval.

    What was built from `since` until `undone_until` read data that did not last. After a repair or
    a rollback that is the whole incident. After an approval it ends with the approved write.
    """

    since: datetime
    until: datetime
    undone_until: datetime
    undone_at: datetime | None = None
    """When the commit that undid the data was made. A step that was running then may have read it.
    """


def incidents(project: Project, table: TableName) -> list[Incident]:
    """List the table's incidents that have ended, newest first."""
    found = []
    for assessment in project.ledger.assessments.ending_incidents(table):
        if assessment.bad_since:
            at, live = assessment.at, assessment.candidate
            last = max((write.at for write in assessment.writes if write.at), default=at)
            undone_at = last if live and live.version is not None else None
            found.append(Incident(assessment.bad_since, at, at, undone_at))
        if assessment.approval and assessment.context == "run" and not assessment.staged:
            since = _first_write(project, assessment)
            written = max((write.at for write in assessment.writes if write.at), default=since)
            found.append(Incident(since, assessment.approval.at, written))
    return found


def _first_write(project: Project, held: TableAssessment) -> datetime:
    """Return the time of the first write after the base of a held assessment.

    An assessment lists only its latest writes, so the table's history is read to find earlier ones.
    """
    writes: Iterable[Commit] = held.writes
    if held.writes and held.base and held.base.version is not None and held.candidate:
        # If the history cannot be read, fall back on the writes that the assessment lists.
        with suppress(ReadError):
            writes = list(
                data_commits(project.backend(held.table), held.candidate, held.base.version)
            )
    return min((write.at for write in writes if write.at), default=held.at)


def with_reverted_writes(project: Project, assessment: TableAssessment) -> TableAssessment:
    """If a version reverts writes, add when they came and what to rebuild.

    No hold need have come before a revert, so `as_repair` does not see them all. The writes may
    have been accepted, or have been read unchecked under a bypass. Those of a hold that goes on are
    left to `as_repair`, when it ends.
    """
    base, live = assessment.base, assessment.candidate
    if not (base and live and live.follows(base)):
        return assessment
    undone = (write.reverts.version for write in assessment.writes if write.reverts)
    last = (base.version if assessment.verdict.holds else live.version) or 0
    first = min((version for version in undone if version <= last), default=None)
    if first is None:
        return assessment
    since = assessment.bad_since or assessment.at
    with suppress(ReadError):
        commits = project.backend(live.table).history(replace(live, version=first), 1)
        since = min([since, *(commit.at for commit in commits if commit.at)])
    stale = written_since(project, TableName(live.table), since)
    return replace(assessment, bad_since=since, stale=stale)


def _written(project: Project, table: TableName, since: datetime) -> bool:
    try:
        backend = project.backend(table)
        snapshot = backend.snapshot(table)
        last = next(data_commits(backend, snapshot), None) if snapshot else None
    except SentryError as error:
        _log.warning("Cannot tell when %s was last written. %s", table, error)
        return True
    return snapshot is not None and not (last and last.at and last.at < since)
