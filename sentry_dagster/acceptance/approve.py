"""A person's decision to let an assessed change through."""

import logging
from dataclasses import replace
from datetime import UTC, datetime

from sentry_dagster.acceptance.accepted import current_baseline
from sentry_dagster.acceptance.alerts import announce
from sentry_dagster.acceptance.check import check_table
from sentry_dagster.acceptance.live_table import LiveTable, accept, drift_digest, still_accepted
from sentry_dagster.acceptance.status.standing import all_as_of_now
from sentry_dagster.assessment.commits import in_log_of
from sentry_dagster.assessment.compare import ProfiledSnapshot
from sentry_dagster.errors import ConfigError, RefusedError, SentryError
from sentry_dagster.ledger.approvals import WHOLE_CHANGE, subject_of
from sentry_dagster.ledger.baselines import baseline_key
from sentry_dagster.model.assessment import Approval, Assessment, TableAssessment
from sentry_dagster.model.names import TableName
from sentry_dagster.model.snapshot import Snapshot
from sentry_dagster.model.verdict import Verdict
from sentry_dagster.project import Project
from sentry_dagster.reports.advice import command_line

_log = logging.getLogger(__name__)


def approve(
    project: Project,
    id: str,
    *,
    by: str | None = None,
    reason: str,
    force: bool = False,
    authenticated: bool | None = None,
    new_normal: bool = False,
) -> Assessment:
    """Accept exactly what was assessed: all of an assessment's held tables, or none of them.

    The approver is the user signed in to the backend. If the backend has no users, it is `by`,
    marked as self-declared. A caller that acts for other people under its own credentials, such as
    a Dagster job, passes `authenticated` to say whether it verified `by`; the backend's user is
    then ignored. With `new_normal`, the table's limits move to the approved load at once.
    """
    ledger = project.ledger
    whole = ledger.assessments.get(id)
    waiting = [table for table in whole.tables if table.held]
    findings = [rule for rule in whole.rules if rule.verdict.holds]
    if not reason.strip():
        raise ConfigError("An approval needs a reason. Say why the change is right with --reason.")
    if not (waiting or findings):
        if any(table.approval for table in whole.tables):
            return all_as_of_now(project, whole)
        raise RefusedError(f"Assessment {whole.id} holds nothing, so it needs no approval.")
    if not force and (
        whole.verdict == Verdict.BLOCK or any(_blocked_since(project, t) for t in waiting)
    ):
        raise RefusedError(
            f"The verdict on what {whole.id} assessed is block. Roll back or repair the table, "
            "or add --force if the data really is right."
        )
    if new_normal and not any(table.load for table in waiting):
        raise RefusedError(
            f"Assessment {whole.id} judged no load, so it cannot set a new normal. "
            "Approve it without --new-normal."
        )
    user = project.backend().user() if authenticated is None else None
    if not (name := (user or by or "").strip()):
        raise ConfigError("An approval needs a name. Say who you are with --by.")
    now, known = datetime.now(UTC), bool(authenticated or user)
    approval = Approval(whole.id, name, reason.strip(), now, known, force, new_normal)
    live = {table.id: _live(project, table) for table in waiting}
    with ledger.database.write():
        for table in sorted(waiting, key=lambda table: table.table):
            _approve(project, table, replace(approval, assessment=table.id), live[table.id])
        if findings:
            ledger.approvals.add(WHOLE_CHANGE, approval, findings, whole.commit)
    whole = ledger.assessments.get(id)
    for table in whole.tables:
        if latest := live.get(table.id):
            _follow_up(project, table, latest)
    return all_as_of_now(project, whole)


def _follow_up(project: Project, approved: TableAssessment, live: Snapshot) -> None:
    """Send the all-clear after an approval, or check the table if it may still be held.

    That is so if it was written, or its contract was edited, after the assessment.
    """
    table = TableName(approved.table)
    state = LiveTable(table, current_baseline(project, table, live), ProfiledSnapshot(live))
    if live == approved.candidate and still_accepted(
        project, state, drift_digest(project, table, state.live)
    ):
        announce(project, approved)
        return
    try:
        check_table(project, table)
    except SentryError as error:
        _log.warning(f"{table} has changed since this assessment, and may still be held. {error}")


def _blocked_since(project: Project, held: TableAssessment) -> bool:
    """Whether the latest assessment of the same version has the verdict `block`.

    The policy may have been tightened since `held` was made, and approving the older assessment
    must not be a way around `--force`.
    """
    recent = project.ledger.assessments.recent(held.table, 50)
    same = (a for a in recent if (a.candidate, a.context) == (held.candidate, held.context))
    return next(same, held).verdict == Verdict.BLOCK


def _live(project: Project, held: TableAssessment) -> Snapshot | None:
    """Return the current snapshot of the table whose live version `held` assessed.

    Return None for a review or an audit, whose approval moves no baseline. Refuse if the assessment
    has no version to accept, or if the table has been dropped since.
    """
    if held.candidate is None:
        raise RefusedError(
            f"Assessment {held.id} saw no version of {held.table} to accept: {held.error}"
        )
    if held.context == "review" or held.staged:
        return None
    backend = project.backend(held.table)
    live = backend.snapshot(TableName(held.table))
    if live is None or live.identity != in_log_of(backend, held.candidate, live, held.at).identity:
        raise RefusedError(
            f"{held.table} has been dropped since assessment {held.id}. "
            f"Run `{command_line('check', held.table)}`, and approve what that finds."
        )
    return live


def _approved_over(project: Project, held: TableAssessment, live: Snapshot) -> str:
    """Return the key of the baseline that an approval replaces.

    It is the one that `held` was compared with, unless an earlier version has been accepted since.
    The ledger cannot tell that by itself when the table was replaced in between.
    """
    current = current_baseline(project, held.table, live)
    approved = held.candidate and replace(held.candidate, identity=live.identity)
    if current and current.accepted and approved and approved.follows(current.accepted):
        return baseline_key(current)
    return project.ledger.assessments.baseline_of(held.id)


def _approve(
    project: Project, held: TableAssessment, approval: Approval, live: Snapshot | None
) -> None:
    ledger = project.ledger
    if held.context == "review":
        schema = held.diff.schema if held.diff and not held.preview else ()
        ledger.approvals.add(held.table, approval, held.rules, subject_of(held), schema)
        return
    over = _approved_over(project, held, live) if live else ""
    with ledger.database.write(lock=held.table):
        ledger.approvals.add(held.table, approval, held.rules)
        if live is None:
            return
        approved, profile = replace(held, approval=approval), ledger.assessments.profile(held.id)
        if not accept(project, approved, profile, "approval", over):
            raise RefusedError(
                f"A later version of {held.table} has been accepted since assessment {held.id}, "
                "so there is nothing left to approve. See `sentry-dagster status`."
            )
