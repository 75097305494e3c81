"""The `run` assessment of live tables, which is what moves the accepted version."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from sentry_dagster.acceptance.alerts import announce
from sentry_dagster.acceptance.live_table import (
    LiveTable,
    accept,
    accept_unread,
    drift_digest,
    fingerprint_of,
    read_live_table,
    run_request,
    still_accepted,
)
from sentry_dagster.acceptance.published import inherit_publication
from sentry_dagster.acceptance.stale import as_repair
from sentry_dagster.assessment.assess import assess_table
from sentry_dagster.assessment.commits import before_last_change, same_data, wait_until_settled
from sentry_dagster.assessment.compare import ProfiledSnapshot
from sentry_dagster.errors import ConfigError, ReadError
from sentry_dagster.ledger.baselines import baseline_key
from sentry_dagster.model.acceptance import AcceptedBy
from sentry_dagster.model.assessment import Assessment, TableAssessment
from sentry_dagster.model.names import TableName
from sentry_dagster.project import Project


def check(project: Project, tables: Iterable[str] = (), *, settle: bool = True) -> Assessment:
    """Check the named tables, or every protected one."""
    checked = [check_table(project, table, settle=settle) for table in project.select(tables)]
    return project.ledger.assessments.group("run", checked)


def check_table(project: Project, table: str, *, settle: bool = False) -> TableAssessment:
    """The assessment of a table's live version, made now unless the ledger already has it.

    With `settle`, a table that was just written is first given its `settle_for` to go quiet.
    """
    name = project.protected(table)
    seen = read_live_table(project, name)
    drift = drift_digest(project, name, seen.live)
    assessment = recorded(project, seen, drift)
    if assessment is None:
        if settle:
            with suppress(ReadError):  # The assessment meets the same error, and records it.
                wait_until_settled(project, name)
        with project.table_lease(name):
            costly = seen.live and seen.live.profile and not settle
            if not costly or project.ledger.baselines.current(name) != seen.baseline:
                seen = read_live_table(project, name)
            drift = drift_digest(
                project,
                name,
                seen.live,
                # The contract may have been edited during the wait.
            )
            assessment = recorded(project, seen, drift) or _assess(project, seen, drift)
    announce(project, assessment)
    return assessment


def recorded(project: Project, seen: LiveTable, drift: str | None) -> TableAssessment | None:
    """The assessment that already stands for what was seen."""
    if seen.is_accepted and still_accepted(project, seen, drift):
        return project.ledger.assessments.get(baseline_key(seen.baseline)).tables[0]
    return (
        None
        if seen.error
        else project.ledger.assessments.find(fingerprint_of(project, seen, drift))
    )


def _assess(project: Project, seen: LiveTable, drift: str | None) -> TableAssessment:
    try:
        if not seen.is_accepted and (inherited := _inherit(project, seen)):
            if inherited.drift == drift:
                return inherited
            seen = read_live_table(project, seen.table)
            drift = drift_digest(project, seen.table, seen.live)
        seen = pinned(project, seen)
    except ReadError as error:
        seen, drift = replace(seen, live=None, error=str(error)), None
    ledger = project.ledger
    if seen.is_accepted and seen.baseline and seen.live and drift in (None, seen.baseline.drift):
        fit = "differs from its contract as it did then" if drift else "breaks no contract"
        source, repair = replace(seen.baseline, drift=drift), partial(as_repair, project, seen)
        summary = f"The data is as accepted, and {fit}."
        return accept_unread(project, seen, source, seen.live, "upkeep", summary, repair)
    key = None if seen.error else fingerprint_of(project, seen, drift)
    with project.diff_slot():
        outcome = assess_table(project, run_request(project, seen, seen.live))
    if drift != drift_digest(project, seen.table, seen.live):
        drift, key = "unknown", None  # Its contract was edited meanwhile, so it is judged again.
    assessment = replace(outcome.assessment, drift=drift)
    if not assessment.verdict.holds:
        assessment = as_repair(project, seen, assessment)
    # What failed for a passing cause is tried again at the next look. An absence is no such fault.
    reusable = not assessment.lineage_error and (assessment.diff or not seen.live)
    with ledger.database.write(lock=seen.table):
        record = ledger.assessments.add(
            assessment,
            outcome.candidate,
            fingerprint=key if reusable else None,
            baseline=baseline_key(seen.baseline),
        )
        if seen.baseline and outcome.base:
            ledger.baselines.pin(seen.table, seen.baseline.snapshot, outcome.base)
        if record.id == assessment.id and record.candidate and not record.held:
            ground: AcceptedBy = "observe" if record.would_hold else "verdict"
            accept(project, record, outcome.candidate, ground, baseline_key(seen.baseline))
    return record


def pinned(project: Project, seen: LiveTable) -> LiveTable:
    """Give a table that is seen for the first time its base."""
    if seen.baseline or not seen.live:
        return seen
    base = before_last_change(project.backend(seen.table), seen.live.snapshot)
    return replace(seen, baseline=project.ledger.baselines.pin(seen.table, base))


def _inherit(project: Project, seen: LiveTable) -> TableAssessment | None:
    """Accept without a diff a version whose data has been accepted already."""
    baseline, live = seen.baseline, seen.live
    if live is None:
        return None
    if baseline and (accepted := baseline.accepted):
        if same_data(project.backend(seen.table), accepted, live.snapshot):
            summary = f"Only upkeep since version {accepted.version}, so no data was read."
            return accept_unread(project, seen, baseline, live, "upkeep", summary)
        if _only_settings_changed(
            project, seen.table, ProfiledSnapshot(accepted, baseline.profile), live
        ):
            summary = "The data is as accepted. It was profiled again under the new settings."
            return accept_unread(project, seen, baseline, live, "upkeep", summary)
    return inherit_publication(project, seen)


def _only_settings_changed(
    project: Project, table: TableName, base: ProfiledSnapshot, live: ProfiledSnapshot
) -> bool:
    """For a table without versions, whose digest depends on the settings it was made under."""
    if not (base.profile and live.profile) or base.profile.scope == live.profile.scope:
        return False
    options = project.config.table(table).diff_options.within(base.profile.scope)
    try:
        return project.backend(table).profile(live.snapshot, options).digest == base.profile.digest
    except ConfigError:
        return False  # The old settings no longer fit the table, so the table has changed.
