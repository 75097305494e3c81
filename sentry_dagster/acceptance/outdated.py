"""Whether an assessment still speaks for the tables and the policy as they are now."""

from collections.abc import Iterator
from dataclasses import replace

from sentry_dagster.acceptance.live_table import criteria_with_baseline, read_live_table
from sentry_dagster.assessment.commits import same_data
from sentry_dagster.errors import ConfigError
from sentry_dagster.model.assessment import TableAssessment
from sentry_dagster.model.diff import DiffOptions
from sentry_dagster.model.names import TableName
from sentry_dagster.model.snapshot import Snapshot
from sentry_dagster.project import Project


def criteria_changed(project: Project, assessment: TableAssessment) -> bool:
    """Whether it would be judged otherwise now. A live version that was accepted stays so."""
    if assessment.terms is None:
        return False
    if assessment.staged:
        return assessment.terms != criteria_with_baseline(
            project, read_live_table(project, TableName(assessment.table))
        )
    return assessment.terms != project.config.criteria(assessment.table)


def moved_since(project: Project, assessment: TableAssessment) -> list[str]:
    """The tables that have been written, dropped or created since. Upkeep does not count."""
    backend, moved = project.backend(assessment.table), []
    for name, then, options in _seen(project, assessment):
        now = backend.snapshot(TableName(name))
        if now and then and now.version is None:
            try:
                now = replace(now, digest=backend.profile(now, options).digest)
            except ConfigError:
                now = None  # The settings no longer fit the table, so it has changed.
        if not same_data(backend, then, now):
            moved.append(name)
    return moved


def _seen(
    project: Project, assessment: TableAssessment
) -> Iterator[tuple[str, Snapshot | None, DiffOptions]]:
    """Each table that the verdict rests on, and the options under which it was profiled."""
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
