"""Putting a table back to an accepted version."""

from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING

from sentry_dagster.acceptance.accepted import accepted_before, current_baseline
from sentry_dagster.acceptance.check import check_table, recorded, with_baseline
from sentry_dagster.acceptance.live_table import (
    LiveTable,
    accept_unread,
    drift_digest,
    read_live_table,
)
from sentry_dagster.acceptance.stale import STREAMS_NOTE, written_since
from sentry_dagster.assessment.commits import (
    before_last_change,
    counts_agree,
    data_commits,
    last_with_same_data,
    same_data,
)
from sentry_dagster.assessment.compare import ProfiledSnapshot
from sentry_dagster.backends.base import Backend
from sentry_dagster.errors import ReadError, RefusedError, VersionUnavailableError
from sentry_dagster.ledger.baselines import baseline_key
from sentry_dagster.model.acceptance import Baseline, RollbackPlan
from sentry_dagster.model.assessment import Rollback
from sentry_dagster.model.diff import Profile
from sentry_dagster.model.names import TableName
from sentry_dagster.model.snapshot import Snapshot
from sentry_dagster.model.text import listing
from sentry_dagster.project import Project
from sentry_dagster.reports.advice import (
    command_line,
    only_orphaned,
    only_unevaluated,
    rollback_command,
    undo_command,
)

if TYPE_CHECKING:
    from sentry_dagster.assessment.orphans import Orphans

_REPAIR = "Repair the table with a new write, or approve its live version."
_UNJUDGED = (
    "The live version has not been checked yet. It is checked before anything is undone, and "
    "stays if it passes."
)
_MOST_CHOICES = 10
_SEARCHED = 30
"""How many acceptances are searched for choices. Upkeep adds some that have the same data."""


def rollback(
    project: Project,
    table: str,
    *,
    to: int | None = None,
    execute: bool = False,
    if_live: int | None = None,
) -> RollbackPlan:
    """Plan a restore of the accepted version, or of an earlier one, and maybe carry it out.

    Without `to`, only a held table is restored, so the live version is judged first. With
    `if_live`, this refuses unless the live data is still that of this version.
    """
    name = project.protected(table)
    state, live = _read(project, name)
    if if_live is not None and not same_data(
        project.backend(name), replace(live, version=if_live), live
    ):
        raise RefusedError(
            f"The plan was for version {if_live} of {name}, which is now at version "
            f"{live.version}. Nothing was written. Plan again: {command_line('rollback', name)}"
        )
    plan, target = _plan(project, state, live, to)
    if not execute:
        restored = replace(live, version=plan.version)
        orphans = _orphans(project, state, target, restored).results if plan.undoes else ()
        return replace(plan, orphans=orphans)
    if not plan.undoes:
        raise RefusedError(f"{plan.notes[0]} {_further_back(project, live)}")
    if to is None:
        state = _require_held(project, name, live)
        plan, target = _plan(project, state, live, to)
    if plan.obstacle:
        raise RefusedError(plan.obstacle)
    return _restore(project, with_baseline(project, state), target, plan)


def _read(project: Project, table: TableName) -> tuple[LiveTable, Snapshot]:
    state = read_live_table(project, table)
    if (live := state.snapshot) is None:
        raise ReadError(f"Cannot roll back: {state.problem}")
    if live.version is None:
        raise RefusedError(f"{table} keeps no versions, so it cannot be rolled back. {_REPAIR}")
    return state, live


def _require_held(project: Project, table: TableName, live: Snapshot) -> LiveTable:
    """Judge the live version, refuse unless it is held, and return the table's state afterwards."""
    judged = check_table(project, table)
    if judged.candidate not in (None, live):
        raise RefusedError(f"{table} was written just now, so nothing was undone. Plan again.")
    if not judged.held:
        raise RefusedError(
            f"{live.label} is not held: it was accepted by assessment {judged.id}, so there is "
            f"nothing to undo. {_further_back(project, live)}"
        )
    if only_unevaluated(judged):
        raise RefusedError(
            f"{live.label} is held only because an assertion could not be evaluated, so nothing "
            "was undone. Correct the assertion, or name the version to go back to with --to."
        )
    if children := only_orphaned(judged):
        raise RefusedError(
            f"{live.label} is held only because {listing(children)} refers to rows that are undone "
            "already, so nothing more was undone. Repair that table, or approve this version."
        )
    return LiveTable(table, current_baseline(project, table, live), ProfiledSnapshot(live))


def _plan(
    project: Project, state: LiveTable, live: Snapshot, to: int | None
) -> tuple[RollbackPlan, Baseline]:
    """Return the plan, and the baseline whose data it restores."""
    name, backend = state.table, project.backend(state.table)
    target = _target(project, state, live, to)
    if target.snapshot is None or target.snapshot.version is None:
        raise RefusedError(f"{name} has no earlier version to go back to. {_REPAIR}")
    if not (live == target.snapshot or live.follows(target.snapshot)):
        raise RefusedError(f"{name} was created again, and its old versions are gone. {_REPAIR}")
    try:
        snapshot, expires_at = _restorable(backend, target.snapshot, target.profile, live)
    except VersionUnavailableError as error:
        raise RefusedError(f"Cannot roll back: {error} {_REPAIR}") from None
    version = snapshot.version or 0
    plan = RollbackPlan(str(name), "", version, live, accepted=target.ground is not None)
    if not (undoes := tuple(data_commits(backend, live, version))):
        nothing = f"The live data is that of version {version}, so there is nothing to undo."
        return replace(plan, notes=(nothing,), earlier=_earlier(project, live)), target
    since = min((commit.at for commit in undoes if commit.at), default=None)
    obstacle = backend.restore_obstacle(snapshot, live)
    drift = drift_digest(project, name, state.live)
    unjudged = to is None and not recorded(project, state, drift)
    plan = replace(
        plan,
        sql=Rollback.to(name, version).sql,
        expires_at=expires_at,
        undoes=undoes,
        bad_since=since,
        stale=written_since(project, name, since) if since else (),
        notes=(*_gentler(project, state, to), STREAMS_NOTE, *([_UNJUDGED] if unjudged else [])),
        command=None if obstacle else rollback_command(name, to, live.version),
        obstacle=obstacle,
    )
    return plan, target


def _gentler(project: Project, state: LiveTable, to: int | None) -> list[str]:
    """If the table is known to be held, offer the revert that would clear that and undo less."""
    held = project.ledger.assessments.against(state.table, state.baseline)
    if not (held and held.held and held.reverts and held.base and to in (None, held.base.version)):
        return []
    return [f"A revert would clear the hold, and keep the other writes: {undo_command(held)}"]


def _restorable(
    backend: Backend, target: Snapshot, profile: Profile | None, live: Snapshot
) -> tuple[Snapshot, datetime | None]:
    """Return the snapshot to restore, and the time from which its files may be gone.

    If the target has been vacuumed, a later version with the same data, such as the one that
    OPTIMIZE made from it, is used instead.
    """
    try:
        return target, backend.verify_restorable(target)
    except VersionUnavailableError:
        if later := last_with_same_data(backend, target, live, profile):
            return later, backend.verify_restorable(later)
        raise


def _target(project: Project, state: LiveTable, live: Snapshot, to: int | None) -> Baseline:
    baseline = state.baseline or Baseline(before_last_change(project.backend(state.table), live))
    if to is None or (baseline.snapshot and baseline.snapshot.version == to):
        return baseline
    if earlier := accepted_before(project, live, _MOST_CHOICES, to):
        return earlier[0]
    raise RefusedError(
        f"Version {to} of {state.table} was never accepted. {_choices(project, live)}"
    )


def _earlier(project: Project, live: Snapshot) -> tuple[int, ...]:
    """List the accepted versions from before the last write, newest first."""
    last = next(data_commits(project.backend(live.table), live), None)
    if last is None:
        return ()
    accepted = accepted_before(project, replace(live, version=last.version), _SEARCHED)
    versions = {baseline.snapshot.version or 0 for baseline in accepted if baseline.snapshot}
    return tuple(sorted(versions, reverse=True)[:_MOST_CHOICES])


def _choices(project: Project, live: Snapshot) -> str:
    versions = list(map(str, _earlier(project, live)))
    listed = listing(versions, _MOST_CHOICES)
    return f"Accepted earlier: {listed}." if versions else "No earlier one was accepted."


def _further_back(project: Project, live: Snapshot) -> str:
    return f"To go further back, use --to. {_choices(project, live)}"


def _orphans(project: Project, state: LiveTable, target: Baseline, restored: Snapshot) -> "Orphans":
    from sentry_dagster.assessment.orphans import orphaned_by_restore

    base = (state.baseline or target).snapshot or restored
    assert state.snapshot
    return orphaned_by_restore(project, base, state.snapshot, restored)


def _restore(
    project: Project, state: LiveTable, target: Baseline, plan: RollbackPlan
) -> RollbackPlan:
    """Carry a plan out and, if its target had been accepted, accept the restoring commit too.

    Both happen under the table's lease, so that no check judges the restore as a new change in
    between. A restore that breaks a `references` which holds is left to the check that follows.
    """
    backend = project.backend(state.table)
    with project.table_lease(state.table):
        if baseline_key(project.ledger.baselines.current(state.table)) != baseline_key(
            state.baseline
        ):
            raise RefusedError(
                f"A version of {state.table} was accepted just now, so nothing was undone. "
                "Plan again."
            )
        restored = backend.restore(replace(plan.live, version=plan.version), plan.live)
        orphans = _orphans(project, state, target, restored)
        clean = plan.accepted and not orphans.verdict.holds
        if clean and counts_agree(backend, restored, target.profile):
            summary = f"Rolled back to version {plan.version}, which was accepted."
            undone = partial(
                replace,
                bad_since=plan.bad_since,
                stale=plan.stale,
                verdict=orphans.verdict,
                rules=orphans.rules,
                assertions=orphans.results,
            )
            accept_unread(
                project, state, target, ProfiledSnapshot(restored), "rollback", summary, undone
            )
    done = replace(plan, notes=(STREAMS_NOTE,), restored=restored, orphans=orphans.results)
    return replace(done, assessment=check_table(project, state.table))
