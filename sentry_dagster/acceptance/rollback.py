"""Putting a table back to an accepted version."""

from dataclasses import replace
from datetime import datetime
from functools import partial

from sentry_dagster.acceptance.check import check_table, pinned
from sentry_dagster.acceptance.live_table import LiveTable, accept_unread, read_live_table
from sentry_dagster.acceptance.stale import STREAMS_NOTE, written_since
from sentry_dagster.assessment.commits import before_last_change, data_commits, last_alike
from sentry_dagster.assessment.compare import ProfiledSnapshot
from sentry_dagster.backends.base import Backend
from sentry_dagster.errors import ReadError, RefusedError, VersionUnavailableError
from sentry_dagster.model.acceptance import Baseline, RollbackPlan
from sentry_dagster.model.assessment import Rollback
from sentry_dagster.model.snapshot import Snapshot
from sentry_dagster.model.text import listing
from sentry_dagster.project import Project

_REPAIR = "Repair the table with a new write, or approve its live version."


def rollback(
    project: Project, table: str, *, to: int | None = None, execute: bool = False
) -> RollbackPlan:
    """Plan a restore of the accepted version, or of an earlier one, and maybe carry it out."""
    name = project.protected(table)
    seen, backend = read_live_table(project, name), project.backend(name)
    if (live := seen.snapshot) is None:
        raise ReadError(f"Cannot roll back: {seen.problem}")
    if live.version is None:
        raise RefusedError(f"{name} keeps no versions, so it cannot be rolled back. {_REPAIR}")
    target = _target(project, seen, live, to)
    snapshot = target.snapshot
    if snapshot is None or snapshot.version is None:
        raise RefusedError(f"{name} has no earlier version to go back to. {_REPAIR}")
    if not (live == snapshot or live.follows(snapshot)):
        raise RefusedError(f"{name} was created again, and its old versions are gone. {_REPAIR}")
    try:
        snapshot, expires_at = _restorable(backend, snapshot, live)
    except VersionUnavailableError as error:
        raise RefusedError(f"Cannot roll back: {error} {_REPAIR}") from None
    version = snapshot.version or 0
    undoes = tuple(data_commits(backend, live, version))
    since = min((commit.at for commit in undoes if commit.at), default=None)
    nothing = f"The live data is that of version {version}, so there is nothing to undo."
    plan = RollbackPlan(
        table=str(name),
        sql=Rollback.to(name, version).sql,
        version=version,
        live=live,
        accepted=target.ground is not None,
        expires_at=expires_at,
        undoes=undoes,
        bad_since=since,
        stale=written_since(project, name, since) if since else (),
        notes=(STREAMS_NOTE if undoes else nothing,),
    )
    if not execute:
        return plan
    if not undoes:
        raise RefusedError(f"{nothing} To go further back, use --to. {_choices(project, seen)}")
    return replace(plan, restored=_restore(project, pinned(project, seen), target, snapshot, plan))


def _restorable(
    backend: Backend, target: Snapshot, live: Snapshot
) -> tuple[Snapshot, datetime | None]:
    """The target or, if it is gone, a compacted version with the same data."""
    try:
        return target, backend.verify_restorable(target)
    except VersionUnavailableError:
        if later := last_alike(backend, target, live):
            return later, backend.verify_restorable(later)
        raise


def _target(project: Project, seen: LiveTable, live: Snapshot, to: int | None) -> Baseline:
    baseline = seen.baseline or Baseline(before_last_change(project.backend(seen.table), live))
    if to is None or (baseline.snapshot and baseline.snapshot.version == to):
        return baseline
    if earlier := project.ledger.baselines.accepted_at(seen.table, live.identity, to):
        return earlier
    raise RefusedError(
        f"Version {to} of {seen.table} was never accepted. {_choices(project, seen)}"
    )


def _choices(project: Project, seen: LiveTable) -> str:
    accepted = (b.snapshot for b in project.ledger.baselines.accepted(seen.table, 10) if b.snapshot)
    versions = [str(s.version) for s in accepted if seen.snapshot and seen.snapshot.follows(s)]
    return f"Accepted earlier: {listing(versions, 10)}." if versions else "No earlier one was."


def _restore(
    project: Project, seen: LiveTable, target: Baseline, snapshot: Snapshot, plan: RollbackPlan
) -> Snapshot:
    """Under the table's lease, so that no check judges the restore before it is accepted."""
    with project.table_lease(seen.table):
        restored = project.backend(seen.table).restore(snapshot, plan.live)
        if plan.accepted:
            summary = f"Rolled back to version {plan.version}, which was accepted."
            undone = partial(replace, bad_since=plan.bad_since, stale=plan.stale)
            accept_unread(
                project, seen, target, ProfiledSnapshot(restored), "rollback", summary, undone
            )
    check_table(project, seen.table)
    return restored
