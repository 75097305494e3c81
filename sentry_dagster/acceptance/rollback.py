"""Putting a table back to an accepted version."""

from dataclasses import replace
from datetime import datetime
from functools import partial

from sentry_dagster.acceptance.accepted import accepted_before
from sentry_dagster.acceptance.check import check_table, with_baseline
from sentry_dagster.acceptance.live_table import LiveTable, accept_unread, read_live_table
from sentry_dagster.acceptance.stale import STREAMS_NOTE, written_since
from sentry_dagster.assessment.commits import before_last_change, data_commits, last_with_same_data
from sentry_dagster.assessment.compare import ProfiledSnapshot
from sentry_dagster.backends.base import Backend
from sentry_dagster.errors import ReadError, RefusedError, VersionUnavailableError
from sentry_dagster.model.acceptance import Baseline, RollbackPlan
from sentry_dagster.model.assessment import Rollback
from sentry_dagster.model.snapshot import Snapshot
from sentry_dagster.model.text import listing
from sentry_dagster.project import Project
from sentry_dagster.reports.advice import undo_command

_REPAIR = "Repair the table with a new write, or approve its live version."


def rollback(
    project: Project, table: str, *, to: int | None = None, execute: bool = False
) -> RollbackPlan:
    """Plan a restore of the accepted version, or of an earlier one, and maybe carry it out."""
    name = project.protected(table)
    state, backend = read_live_table(project, name), project.backend(name)
    if (live := state.snapshot) is None:
        raise ReadError(f"Cannot roll back: {state.problem}")
    if live.version is None:
        raise RefusedError(f"{name} keeps no versions, so it cannot be rolled back. {_REPAIR}")
    target = _target(project, state, live, to)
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
    if snapshot != live and (obstacle := backend.restore_obstacle(snapshot, live)):
        raise RefusedError(obstacle)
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
        notes=(*_gentler(project, state, to), STREAMS_NOTE if undoes else nothing),
    )
    if not execute:
        return plan
    if not undoes:
        raise RefusedError(f"{nothing} To go further back, use --to. {_choices(project, state)}")
    if to is None and not (judged := check_table(project, name)).held:
        raise RefusedError(
            f"{live.label} is not held: it was accepted by assessment {judged.id}, so nothing was "
            f"undone. To go further back, use --to. {_choices(project, state)}"
        )
    return replace(
        plan,
        notes=(STREAMS_NOTE,),
        restored=_restore(project, with_baseline(project, state), target, snapshot, plan),
    )


def _gentler(project: Project, state: LiveTable, to: int | None) -> list[str]:
    """If the table is known to be held, offer the revert that would clear that and undo less."""
    held = project.ledger.assessments.against(state.table, state.baseline)
    if not (held and held.held and held.reverts and held.base and to in (None, held.base.version)):
        return []
    return [f"A revert would clear the hold, and keep the other writes: {undo_command(held)}"]


def _restorable(
    backend: Backend, target: Snapshot, live: Snapshot
) -> tuple[Snapshot, datetime | None]:
    """Return the snapshot to restore, and the time from which its files may be gone.

    If the target has been vacuumed, a later version with the same data, such as the one that
    OPTIMIZE made from it, is used instead.
    """
    try:
        return target, backend.verify_restorable(target)
    except VersionUnavailableError:
        if later := last_with_same_data(backend, target, live, None):
            return later, backend.verify_restorable(later)
        raise


def _target(project: Project, state: LiveTable, live: Snapshot, to: int | None) -> Baseline:
    baseline = state.baseline or Baseline(before_last_change(project.backend(state.table), live))
    if to is None or (baseline.snapshot and baseline.snapshot.version == to):
        return baseline
    if earlier := accepted_before(project, live, 10, to):
        return earlier[0]
    raise RefusedError(
        f"Version {to} of {state.table} was never accepted. {_choices(project, state)}"
    )


def _choices(project: Project, state: LiveTable) -> str:
    accepted = accepted_before(project, state.snapshot, 10) if state.snapshot else []
    versions = [str(b.snapshot.version) for b in accepted if b.snapshot]
    return f"Accepted earlier: {listing(versions, 10)}." if versions else "No earlier one was."


def _restore(
    project: Project, state: LiveTable, target: Baseline, snapshot: Snapshot, plan: RollbackPlan
) -> Snapshot:
    """Restore the snapshot and, if it had been accepted, accept the restoring commit too.

    Both happen under the table's lease, so that no check judges the restore as a new change in
    between.
    """
    with project.table_lease(state.table):
        restored = project.backend(state.table).restore(snapshot, plan.live)
        if plan.accepted:
            summary = f"Rolled back to version {plan.version}, which was accepted."
            undone = partial(replace, bad_since=plan.bad_since, stale=plan.stale)
            accept_unread(
                project, state, target, ProfiledSnapshot(restored), "rollback", summary, undone
            )
    check_table(project, state.table)
    return restored
