"""Finds the accepted writes that a staged load would undo because it was staged before them."""

from datetime import datetime
from itertools import takewhile

from sentry_dagster.acceptance.live_table import LiveTable
from sentry_dagster.assessment.commits import data_commits
from sentry_dagster.backends.base import Backend
from sentry_dagster.errors import ConfigError, ReadError
from sentry_dagster.model.diff import DiffOptions
from sentry_dagster.model.snapshot import Commit, Snapshot
from sentry_dagster.model.text import count, listing
from sentry_dagster.model.verdict import FiredRule, Verdict
from sentry_dagster.project import Project

UNDOES_WRITES = "undoes-writes"
"""The built-in rule that holds such a load."""


def undone_writes(project: Project, state: LiveTable, staged: Snapshot) -> tuple[FiredRule, ...]:
    """Return a rule that holds the load if it would undo writes made since it was staged."""
    # Until a version is accepted, the base is the one that was pinned, and no write in it is held.
    accepted, live = state.baseline.snapshot if state.baseline else None, state.snapshot
    if not (accepted and live and (live == accepted or live.follows(accepted))):
        return ()
    backend = project.backend(accepted.table)
    writes = _writes_since(project, accepted, staged)
    if not writes:
        return ()
    first = writes[-1].version
    before = Snapshot(accepted.table, accepted.identity, first - 1) if first else None
    try:
        undone = _rows_undone(backend, before, accepted, staged)
        if undone <= 0:
            return ()
        effect = f"would undo {count(undone, 'row change')} from that"
    except ReadError as error:
        effect = f"may undo that ({str(error).rstrip('.')})"
    versions = listing([f"v{write.version}" for write in reversed(writes)])
    reason = (
        f"{accepted.table} was written after this load was staged ({versions}), and publishing "
        f"{effect}. Stage the load again"
    )
    return (FiredRule(UNDOES_WRITES, Verdict.NEEDS_HUMAN, reason, ("rows",)),)


def _writes_since(project: Project, accepted: Snapshot, staged: Snapshot) -> list[Commit]:
    """List production's writes since the load was staged, newest first.

    The list ends at the last publish from the same staging table, which took nothing away from it.
    """
    backend = project.backend(accepted.table)
    since = _staged_at(backend, staged)

    def is_later(commit: Commit) -> bool:
        if commit.at is None or (since and commit.at < since):
            return False
        return not _published_from(project, commit, staged)

    return list(takewhile(is_later, data_commits(backend, accepted)))


def _staged_at(backend: Backend, staged: Snapshot) -> datetime | None:
    """Return when the staging table was last written as a whole, or None if the log cannot tell.

    A later append or correction does not bring the rest of its rows up to date.
    """
    whole = (c for c in data_commits(backend, staged) if c.overwrite or c.version == 0)
    return next((commit.at for commit in whole), None)


def _published_from(project: Project, commit: Commit, staged: Snapshot) -> bool:
    if not commit.assessment:
        return False
    try:
        source = project.ledger.assessments.get(commit.assessment).tables[0].candidate
    except ConfigError:
        return False  # Another ledger audited it.
    return source is not None and source.table == staged.table


def _rows_undone(
    backend: Backend, before: Snapshot | None, accepted: Snapshot, staged: Snapshot
) -> int:
    """Count the rows that production gained or lost since `before`, and the load would reverse.

    If the load keeps all of them, the way from `before` to the load is no longer through `accepted`
    than it is directly. Each reversed row makes it two steps longer. Every row and column counts,
    whatever the table's `where` and `ignore`, because a publish replaces them all.
    """

    def distance(base: Snapshot | None, candidate: Snapshot) -> int:
        rows = backend.compare(base, candidate, DiffOptions(max_samples=0)).diff.rows
        return rows.added + rows.removed + 2 * (rows.changed or 0) if rows else 0

    detour = distance(before, accepted) + distance(accepted, staged) - distance(before, staged)
    return (detour + 1) // 2
