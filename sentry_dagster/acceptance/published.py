"""Accepts the commit that published a load, on the strength of the audit of that load."""

from dataclasses import replace
from datetime import UTC, datetime

from sentry_dagster.acceptance.live_table import LiveTable, accept
from sentry_dagster.acceptance.stale import as_repair
from sentry_dagster.assessment.commits import data_commits, in_log_of, same_data
from sentry_dagster.errors import ConfigError
from sentry_dagster.ledger.assessments import new_id
from sentry_dagster.ledger.baselines import baseline_key
from sentry_dagster.model.assessment import TableAssessment
from sentry_dagster.model.names import TableName
from sentry_dagster.model.snapshot import Snapshot
from sentry_dagster.project import Project


def published_by(project: Project, live: Snapshot) -> TableAssessment | None:
    """Return the audit that the table's last data commit published, or None.

    The audit counts only if it was not held, and if no other write came between the production
    version that it compared and that commit.
    """
    backend = project.backend(live.table)
    commit = next(data_commits(backend, live), None)
    if not (commit and commit.assessment):
        return None
    try:
        audit = project.ledger.assessments.get(commit.assessment).tables[0]
    except ConfigError:
        return None  # Another ledger audited it, so this one assesses it afresh.
    before = replace(live, version=commit.version - 1) if commit.version else None
    if not audit.staged or audit.held or audit.table != live.table:
        return None
    production = audit.production and in_log_of(backend, audit.production, live, audit.at)
    return audit if same_data(backend, production, before) else None


def inherit_publication(project: Project, state: LiveTable) -> TableAssessment | None:
    """Accept the live version if it was published from an accepted audit. Otherwise return None.

    Every check calls this, so if a publish is killed after its commit, the next check finishes the
    job.
    """
    live, ledger = state.snapshot, project.ledger
    audit = published_by(project, live) if live else None
    if not (live and audit):
        return None
    if staged := audit.candidate:
        # A warehouse reads the staging table by name. If that table was created again after the
        # audit, the published rows may not be the audited ones.
        now = project.backend(state.table).snapshot(TableName(staged.table))
        if now and now.identity != staged.identity:
            return None
    profile = ledger.assessments.profile(audit.id)
    assessment = replace(
        audit,
        id=new_id(),
        at=datetime.now(UTC),
        candidate=live,
        diff=audit.diff and replace(audit.diff, candidate=live),
        staged=False,
        production=None,
        terms=None,
        notes=(*audit.notes, f"Published from the audit {audit.id}."),
    )
    assessment = as_repair(project, state, assessment)
    with ledger.database.write(lock=state.table):
        ledger.assessments.add(assessment, profile, baseline=baseline_key(state.baseline))
        ledger.loads.hand_over(state.table, audit.id, assessment.id, live.version)
        accept(project, assessment, profile, "publish", baseline_key(state.baseline))
    return assessment
