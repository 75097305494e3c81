"""Checks a table's live version against its baseline, and accepts the version if it passes."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from sentry_dagster.acceptance.alerts import announce
from sentry_dagster.acceptance.causes import (
    upstream_first,
    upstream_tables,
    with_causes,
    with_current_causes,
)
from sentry_dagster.acceptance.culprits import clearing_reverts
from sentry_dagster.acceptance.freshness import freshness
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
from sentry_dagster.acceptance.published import NotAsAuditedError, inherit_publication
from sentry_dagster.acceptance.stale import as_repair, with_undone_writes
from sentry_dagster.assessment.assess import assess_table
from sentry_dagster.assessment.commits import (
    before_last_change,
    counts_agree,
    same_data,
    wait_until_settled,
)
from sentry_dagster.assessment.compare import ProfiledSnapshot
from sentry_dagster.errors import ConfigError, ReadError, SentryError
from sentry_dagster.ledger.baselines import baseline_key
from sentry_dagster.model.acceptance import AcceptedBy
from sentry_dagster.model.assessment import Assessment, TableAssessment
from sentry_dagster.model.names import TableName
from sentry_dagster.model.verdict import FiredRule
from sentry_dagster.project import Project


def check(project: Project, tables: Iterable[str] = (), *, settle: bool = True) -> Assessment:
    """Check the named tables, or every protected one."""
    names = project.select(tables)
    checked = {t: check_table(project, t, settle=settle) for t in upstream_first(project, names)}
    return project.ledger.assessments.group("run", [checked[name] for name in names])


def check_table(
    project: Project,
    table: str,
    *,
    settle: bool = False,
    is_due: Callable[[TableName], bool] | None = None,
) -> TableAssessment:
    """Return the assessment of a table's live version, making one if the ledger has none.
    Its `freshness` is worked out anew each time.

    With `settle`, first wait until the table has had no write for its `settle_for`, so that a load
    of several commits is not judged half way.

    `is_due` says which other tables are about to be checked anyway. Before a new hold is announced,
    those of them that are upstream are checked, so that one cause sends one alert in any order.
    """
    name = project.protected(table)
    state = read_live_table(project, name)
    drift = drift_digest(project, name, state.live)
    assessment = _reusable(project, state, drift)
    if assessment is None:
        if settle:
            # A read error is ignored here, because the assessment meets it again and records it.
            with suppress(ReadError):
                wait_until_settled(project, name)
        with project.table_lease(name):
            # Read the table again, since it may have changed during the wait. A table without
            # versions costs a full scan to read, so that is skipped unless its baseline has moved.
            profiled = state.live and state.live.profile and not settle
            if not profiled or project.ledger.baselines.current(name) != state.baseline:
                state = read_live_table(project, name)
            # The contract may have been edited during the wait too.
            drift = drift_digest(project, name, state.live)
            assessment = _reusable(project, state, drift) or _assess(project, state, drift)
        if assessment.held and is_due:
            _check_upstream(project, name, is_due, settle)
    assessment = with_current_causes(project, assessment)
    assessment = replace(assessment, freshness=freshness(project, name, state.live))
    announce(project, assessment)
    return assessment


def _check_upstream(
    project: Project, table: TableName, is_due: Callable[[TableName], bool], settle: bool
) -> None:
    due = list(filter(is_due, upstream_tables(project, table)))
    for above in upstream_first(project, due):
        with suppress(SentryError):  # Its own check meets the error again, and reports it.
            check_table(project, above, settle=settle)


def _reusable(project: Project, state: LiveTable, drift: str | None) -> TableAssessment | None:
    """Return the recorded assessment, unless the end of a hold has yet to be recorded.

    A table without versions that is repaired to exactly its accepted data has its old snapshot.
    """
    if state.is_accepted and state.accepted and state.accepted.version is None:
        last = project.ledger.assessments.against(state.table, state.baseline, compared=True)
        if last and last.held:
            return None
    return recorded(project, state, drift)


def recorded(project: Project, state: LiveTable, drift: str | None) -> TableAssessment | None:
    """Return the ledger's assessment of this state of the table, or None if a new one is needed.

    `drift` is the `drift_digest` of the live version.
    """
    if state.is_accepted and still_accepted(project, state, drift):
        return project.ledger.assessments.get(baseline_key(state.baseline)).tables[0]
    if state.error:
        return None
    return project.ledger.assessments.find(fingerprint_of(project, state, drift))


def _assess(project: Project, state: LiveTable, drift: str | None) -> TableAssessment:
    """Assess the live version, record the result, and accept the version unless it is held.

    The caller has the table's lease. No diff is run if the data is known to be accepted already.
    """
    built_in: tuple[FiredRule, ...] = ()
    try:
        if not state.is_accepted and (inherited := _inherit(project, state)):
            if inherited.drift == drift:
                return inherited
            state = read_live_table(project, state.table)
            drift = drift_digest(project, state.table, state.live)
        state = with_baseline(project, state)
    except NotAsAuditedError as error:
        state, built_in = with_baseline(project, state), (error.rule,)
    except ReadError as error:
        state, drift = replace(state, live=None, error=str(error)), None
    ledger = project.ledger
    if (
        state.is_accepted
        and state.baseline
        and state.live
        and drift in (None, state.baseline.drift)
    ):
        fit = "differs from its contract as it did then" if drift else "breaks no contract"
        source, repair = replace(state.baseline, drift=drift), partial(as_repair, project, state)
        summary = f"The data is as accepted, and {fit}."
        return accept_unread(project, state, source, state.live, "upkeep", summary, repair)
    key = None if state.error else fingerprint_of(project, state, drift)
    with project.diff_slot():
        request = replace(run_request(project, state, state.live), built_in=built_in)
        outcome = assess_table(project, request)
    if drift != drift_digest(project, state.table, state.live):
        # The contract was edited during the diff, so it is not known which text was applied.
        # "unknown" equals no digest, which makes the next check assess the table again.
        drift, key = "unknown", None
    assessment = replace(outcome.assessment, drift=drift)
    if not assessment.verdict.holds:
        assessment = as_repair(project, state, assessment)
    elif assessment.candidate:
        reverts = clearing_reverts(project, state, assessment)
        assessment = with_causes(project, replace(assessment, reverts=reverts))
    assessment = with_undone_writes(project, assessment, outcome.candidate)
    # A failed diff, lineage query or assertion may work next time, so such an assessment is stored
    # without a fingerprint and is never reused. The assessment of an absent table is reused.
    failed = assessment.lineage_error or any(result.error for result in assessment.assertions)
    reusable = not failed and (assessment.diff or not state.live)
    with ledger.database.write(lock=state.table):
        record = ledger.assessments.add(
            assessment,
            outcome.candidate,
            fingerprint=key if reusable else None,
            baseline=baseline_key(state.baseline),
        )
        if record.id == assessment.id:
            ledger.loads.propose(state.table, record.id, outcome.loads)
        if state.baseline and outcome.base:
            ledger.baselines.pin(state.table, state.baseline.snapshot, outcome.base)
        if record.id == assessment.id and record.candidate and not record.held:
            accepted_by: AcceptedBy = "observe" if record.would_hold else "verdict"
            accept(project, record, outcome.candidate, accepted_by, baseline_key(state.baseline))
    return record


def with_baseline(project: Project, state: LiveTable) -> LiveTable:
    """Return the state with a baseline, recording one if the table has never been checked.

    The first baseline is the version before the last data change, so the first check judges that
    change.
    """
    if state.baseline or not state.live:
        return state
    base = before_last_change(project.backend(state.table), state.live.snapshot)
    return replace(state, baseline=project.ledger.baselines.pin(state.table, base))


def _inherit(project: Project, state: LiveTable) -> TableAssessment | None:
    """Accept the live version without a diff, if its data has been accepted already.

    That is so after upkeep such as OPTIMIZE, after an edit of settings that changed only the
    digest, and after an accepted audit was published. Otherwise return None.
    """
    baseline, live = state.baseline, state.live
    if live is None:
        return None
    if baseline and (accepted := baseline.accepted):
        backend = project.backend(state.table)
        unchanged = same_data(backend, accepted, live.snapshot)
        if unchanged and counts_agree(backend, live.snapshot, baseline.profile):
            summary = f"Only upkeep since version {accepted.version}, so no data was read."
            return accept_unread(project, state, baseline, live, "upkeep", summary)
        if _only_settings_changed(
            project, state.table, ProfiledSnapshot(accepted, baseline.profile), live
        ):
            summary = "The data is as accepted. It was profiled again under the new settings."
            return accept_unread(project, state, baseline, live, "upkeep", summary)
    return inherit_publication(project, state)


def _only_settings_changed(
    project: Project, table: TableName, base: ProfiledSnapshot, live: ProfiledSnapshot
) -> bool:
    """Whether a table without versions has a new digest only because its settings were edited.

    The digest depends on `keys`, `ignore` and `where`. So the live table is profiled again under
    the baseline's settings, and that digest is compared with the baseline's.
    """
    if not (base.profile and live.profile) or base.profile.scope == live.profile.scope:
        return False
    options = project.config.table(table).diff_options.within(base.profile.scope)
    try:
        return project.backend(table).profile(live.snapshot, options).digest == base.profile.digest
    except ConfigError:
        return False  # The old settings no longer fit the table, so the table has changed.
