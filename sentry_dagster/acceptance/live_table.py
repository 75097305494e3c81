"""Looking at a live table beside its baseline, and moving the baseline."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from sentry_dagster.assessment.assess import Request
from sentry_dagster.assessment.compare import ProfiledSnapshot
from sentry_dagster.diff.profiles import compare_profiles
from sentry_dagster.errors import ConfigError, ReadError
from sentry_dagster.ledger.assessments import new_id
from sentry_dagster.ledger.baselines import baseline_key
from sentry_dagster.model.acceptance import AcceptedBy, Baseline
from sentry_dagster.model.assessment import TableAssessment
from sentry_dagster.model.codec import fingerprint
from sentry_dagster.model.diff import Profile
from sentry_dagster.model.names import TableName
from sentry_dagster.model.snapshot import Snapshot
from sentry_dagster.model.verdict import Verdict
from sentry_dagster.policy.facts import Hold
from sentry_dagster.project import Project


@dataclass(frozen=True)
class LiveTable:
    """A table at one moment. With no `live` it is absent, or else `error` says what is wrong."""

    table: TableName
    baseline: Baseline | None
    live: ProfiledSnapshot | None
    error: str | None = None

    @property
    def snapshot(self) -> Snapshot | None:
        return self.live.snapshot if self.live else None

    @property
    def accepted(self) -> Snapshot | None:
        return self.baseline.accepted if self.baseline else None

    @property
    def is_accepted(self) -> bool:
        return self.accepted is not None and self.accepted == self.snapshot

    @property
    def problem(self) -> str | None:
        """Why there is no version to judge."""
        if self.live or self.error:
            return self.error
        return f"{self.table} does not exist. Its readers wait until it is written."


def read_live_table(project: Project, table: TableName) -> LiveTable:
    """Pin the live version. Only a table without versions has its rows read, for a profile.

    The baseline is read first, so that it is never of a later version than the snapshot.
    """
    baseline, backend = project.ledger.baselines.current(table), project.backend(table)
    try:
        snapshot = backend.snapshot(table)
    except ReadError as error:
        return LiveTable(table, baseline, None, str(error))
    if snapshot is None or snapshot.version is not None:
        return LiveTable(table, baseline, ProfiledSnapshot(snapshot) if snapshot else None)
    try:
        profile = backend.profile(snapshot, project.config.table(table).diff_options)
    except (ReadError, ConfigError) as error:
        return LiveTable(table, baseline, None, str(error))
    return LiveTable(table, baseline, ProfiledSnapshot.of(snapshot, profile))


def drift_digest(project: Project, table: TableName, side: ProfiledSnapshot | None) -> str | None:
    """A digest of how a version breaks its table's contract. None if it does not, or has none."""
    if not (side and project.config.table(table).contract):
        return None
    try:
        schema = side.profile.schema if side.profile else None
        found = project.plugins.contracts.drift(
            project, table, schema or project.backend(table).schema(side.snapshot)
        )
    except (ReadError, ConfigError) as error:
        # The assessment meets the same error. Its approval covers no other, on any machine.
        return fingerprint(str(error).replace(str(project.config.folder), ""))
    return fingerprint(found) if found else None


def still_accepted(project: Project, seen: LiveTable, drift: str | None) -> bool:
    """Whether the acceptance of the live data holds good.

    It outlasts any edit of the settings or the policy, but a contract is a promise about the live
    table: data that fits it otherwise than when it was accepted is judged again.
    """
    if not (seen.baseline and seen.baseline.drift == drift):
        return False
    last = project.ledger.assessments.against(seen.table, seen.baseline)
    return not (last and last.candidate == seen.accepted)  # Else a hold of it is yet to be ended.


def fingerprint_of(
    project: Project, seen: LiveTable, drift: str | None, staged: Snapshot | None = None
) -> str:
    """What a `run` assessment is keyed by: both snapshots, the settings and the policy."""
    return fingerprint(
        project.ledger.database.key(seen.table),
        baseline_key(seen.baseline),
        seen.snapshot,
        staged,
        criteria_with_baseline(project, seen),
        drift,
        project.ledger.approvals.reviews_pending(seen.table),
    )


def criteria_with_baseline(project: Project, seen: LiveTable) -> str:
    """What a candidate is judged by: the accepted data, the table's settings and the policy."""
    config, base = project.config, seen.baseline
    data = base.profile.digest if base and base.profile and seen.accepted else seen.accepted
    return fingerprint(data, config.table(seen.table).mode, config.criteria(seen.table))


def run_request(project: Project, seen: LiveTable, candidate: ProfiledSnapshot | None) -> Request:
    """The `run` assessment of a candidate against the table's baseline."""
    baseline, live, base = seen.baseline, seen.snapshot, None
    if baseline and (pinned := baseline.snapshot):
        kept = live and live.version is not None and (live == pinned or live.follows(pinned))
        base = ProfiledSnapshot(pinned, baseline.profile, gone=not kept)
    last = project.ledger.assessments.against(seen.table, baseline, compared=True)
    by_rows = bool(last and last.diff and last.diff.base and last.diff.method != "profile")
    hold = Hold(tuple(r for r in last.rules if r.verdict.holds), by_rows) if last else None
    return Request(
        seen.table,
        "run",
        base,
        candidate,
        error=None if candidate else seen.problem,
        trust_base=seen.accepted is not None,
        hold=hold,
    )


def accept(
    project: Project,
    assessment: TableAssessment,
    profile: Profile | None,
    ground: AcceptedBy,
    over: str,
) -> bool:
    """Make a recorded assessment's candidate the baseline. False if a later one already is."""
    now = datetime.now(UTC)
    baseline = Baseline(assessment.candidate, profile, ground, assessment.id, now, assessment.drift)
    with project.ledger.database.write():
        accepted = project.ledger.baselines.accept(assessment.table, baseline, over=over)
        if accepted and assessment.diff and assessment.diff.schema:
            project.ledger.approvals.use_up(assessment.table, assessment.diff.schema)
    return accepted


def accept_unread(
    project: Project,
    seen: LiveTable,
    source: Baseline,
    live: ProfiledSnapshot,
    ground: AcceptedBy,
    summary: str,
    amend: Callable[[TableAssessment], TableAssessment] = lambda assessment: assessment,
) -> TableAssessment:
    """Accept a version that is known to hold the data of one accepted before."""
    ledger, profile, diff = project.ledger, live.profile or source.profile, None
    if source.snapshot and profile:
        options = project.config.table(seen.table).diff_options
        diff = compare_profiles(source.snapshot, profile, live.snapshot, profile, options)
        if diff.rows:
            rows = replace(diff.rows, changed=0, unchanged=diff.rows.base)
            diff = replace(diff, rows=rows, method="keyed" if profile.key_columns else "keyless")
    last = ledger.assessments.get(baseline_key(seen.baseline)).tables[0]
    assessment = TableAssessment(
        id=new_id(),
        table=last.table,
        context="run",
        verdict=Verdict.PASS,
        summary=summary,
        at=datetime.now(UTC),
        base=source.snapshot,
        candidate=live.snapshot,
        diff=diff,
        owner=last.owner,
        tags=last.tags,
        downstream=tuple(replace(d, impact="unaffected", columns={}) for d in last.downstream),
        lineage_error=last.lineage_error,
        lineage_note=last.lineage_note,
        mode=project.config.table(seen.table).mode,
        drift=source.drift,
    )
    assessment = amend(assessment)
    with ledger.database.write(lock=seen.table):
        ledger.assessments.add(assessment, profile)
        accept(project, assessment, profile, ground, baseline_key(seen.baseline))
    return assessment
