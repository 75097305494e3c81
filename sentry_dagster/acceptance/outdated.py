"""Tells whether the tables or the policy have changed since an assessment was made."""

from collections.abc import Iterator
from dataclasses import replace

from sentry_dagster.acceptance.live_table import audit_criteria, read_live_table
from sentry_dagster.assessment.commits import same_data
from sentry_dagster.errors import ConfigError
from sentry_dagster.model.assessment import TableAssessment
from sentry_dagster.model.diff import DiffOptions
from sentry_dagster.model.names import TableName
from sentry_dagster.model.snapshot import Snapshot
from sentry_dagster.project import Project


def criteria_changed(project: Project, assessment: TableAssessment) -> bool:
    """Whether the settings or the policy have changed since a review or an audit was made.

    For an audit, a change of the accepted data counts too. It is always False for a check of the
    live table, which records no criteria.
    """
    if assessment.terms is None:
        return False
    if assessment.staged:
        return assessment.terms != audit_criteria(
            project, read_live_table(project, TableName(assessment.table))
        )
    return assessment.terms != project.config.criteria(assessment.table)


def moved_since(project: Project, assessment: TableAssessment) -> list[str]:
    """List the tables that the assessment read and that have been written, dropped or created
    since.

    Upkeep, such as OPTIMIZE, does not count as a write.
    """
    backend, moved = project.backend(assessment.table), []
    for name, then, options in _tables_read(project, assessment):
        now = backend.snapshot(TableName(name))
        if now and then and now.version is None:
            try:
                now = replace(now, digest=backend.profile(now, options).digest)
            except ConfigError:
                now = None  # The settings no longer fit the table, so it has changed.
        if not same_data(backend, then, now):
            moved.append(name)
    return moved


def _tables_read(
    project: Project, assessment: TableAssessment
) -> Iterator[tuple[str, Snapshot | None, DiffOptions]]:
    """Yield each table that the assessment read, its snapshot then, and the options it was profiled
    with.
    """
    options = project.config.table(assessment.table).diff_options
    if profile := project.ledger.assessments.profile(assessment.id):
        options = options.within(profile.scope)
    if assessment.staged:
        yield assessment.table, assessment.production, options
    elif assessment.context == "review":
        yield assessment.table, assessment.base, options
    if assessment.candidate and not assessment.preview:
        yield assessment.candidate.table, assessment.candidate, options
    for read in assessment.reads:
        yield read.table, read, DiffOptions()
