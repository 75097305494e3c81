"""Downstream tables that may have been built from data which has since been undone."""

import logging
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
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
_FURTHEST_BACK = 500
_log = logging.getLogger(__name__)


def written_since(project: Project, table: TableName, since: datetime) -> tuple[str, ...]:
    """The tables below this one, at any distance, with a write at or after a time.

    One whose history cannot be read is listed too: it is not known to be sound.
    """
    consumers = walk(project, table, _ANY_DEPTH).radius.downstream
    stored = (c for c in consumers if split_node(c.id)[0] == "table" and c.kind != "view")
    tables = [TableName(consumer.id) for consumer in stored]
    return tuple(str(name) for name in tables if _written(project, name, since))


def as_repair(project: Project, seen: LiveTable, assessment: TableAssessment) -> TableAssessment:
    """The assessment of a good version, with what to rebuild if it ends a hold."""
    first = project.ledger.assessments.against(seen.table, seen.baseline, first=True)
    if not (first and first.held):
        return assessment
    since = _first_write(project, first)
    undone = first.candidate != assessment.candidate  # Else the same data was only judged again.
    stale = written_since(project, seen.table, since) if undone else ()
    return replace(assessment, bad_since=since, stale=stale)


def last_incident(project: Project, table: TableName) -> tuple[datetime, datetime] | None:
    """When the table's last hold or undone write began, and when that ended."""
    for assessment in project.ledger.assessments.recent(table, _FURTHEST_BACK):
        if assessment.bad_since:
            return assessment.bad_since, assessment.at
        if assessment.approval and assessment.context == "run" and not assessment.staged:
            return _first_write(project, assessment), assessment.approval.at
    return None


def _first_write(project: Project, held: TableAssessment) -> datetime:
    """The assessment lists only the latest writes, so the history is read for the rest."""
    writes: Iterable[Commit] = held.writes
    if held.writes and held.base and held.base.version is not None and held.candidate:
        with suppress(ReadError):  # The listed ones have to do.
            writes = list(
                data_commits(project.backend(held.table), held.candidate, held.base.version)
            )
    return min((write.at for write in writes if write.at), default=held.at)


def _written(project: Project, table: TableName, since: datetime) -> bool:
    try:
        backend = project.backend(table)
        snapshot = backend.snapshot(table)
        last = next(data_commits(backend, snapshot), None) if snapshot else None
    except SentryError as error:
        _log.warning("Cannot tell when %s was last written. %s", table, error)
        return True
    return snapshot is not None and not (last and last.at and last.at < since)
