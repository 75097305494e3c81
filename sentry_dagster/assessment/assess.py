"""One assessment of two snapshots. Every check, review, audit and preview comes here."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from itertools import islice

from sentry_dagster.assessment.claims import claims_on
from sentry_dagster.assessment.commits import data_commits
from sentry_dagster.assessment.compare import ProfiledSnapshot, compare
from sentry_dagster.assessment.impact import change_of, walk
from sentry_dagster.assessment.loads import JudgedLoad, LoadJudge
from sentry_dagster.assessment.masking import masked, with_key_salt
from sentry_dagster.assessment.mistakes import raise_if_mistake
from sentry_dagster.assessment.rule_columns import column_paths, unmatched_rules, unusable_rules
from sentry_dagster.backends.base import Backend
from sentry_dagster.errors import (
    ConfigError,
    LedgerError,
    ReadError,
    SentryError,
    VersionUnavailableError,
)
from sentry_dagster.ledger.assessments import new_id
from sentry_dagster.model.assertions import AssertionResult
from sentry_dagster.model.assessment import Cost, Rollback, TableAssessment
from sentry_dagster.model.diff import Comparison, Diff, DiffOptions, Profile
from sentry_dagster.model.lineage import BlastRadius
from sentry_dagster.model.load import PastLoad
from sentry_dagster.model.names import TableName
from sentry_dagster.model.snapshot import Commit, Snapshot
from sentry_dagster.model.verdict import Context, FiredRule, SkippedRule, Subject, Verdict
from sentry_dagster.policy.evaluate import Judgement, evaluate
from sentry_dagster.policy.facts import Facts, Hold
from sentry_dagster.policy.summary import summarise
from sentry_dagster.project import Project

MOST_WRITES = 10
_CONSTRAINTS = ("check_", "primary_key_", "foreign_key_")


@dataclass(frozen=True)
class Request:
    """What to assess. If `candidate` is None there is nothing to judge, and `error` says why."""

    table: TableName
    context: Context
    base: ProfiledSnapshot | None
    candidate: ProfiledSnapshot | None
    error: str | None = None
    trust_base: bool = True
    """False if the base was never accepted. Duplicate keys that it already had then count as new.
    """
    hold: Hold | None = None
    """The table's current hold, if it has one."""
    staged: bool = False
    """True if the candidate is a staged load that would replace the table."""
    options: DiffOptions | None = None
    """Diff options to use in place of those in the table's settings."""
    backend: Backend | None = None
    """A backend to use in place of the table's own, such as one that can also read a sandbox."""
    built_in: tuple[FiredRule, ...] = ()
    """Built-in rules that the caller has found to fire."""
    related: Callable[[TableName], Snapshot | None] | None = None
    """Finds the version of another table to check `references` against. By default it is live."""
    previous: TableAssessment | None = None
    """The last assessment against the same base. Its load's findings stand until repaired."""
    history: Sequence[PastLoad] | None = None
    """Earlier loads to use in place of those in the ledger."""


@dataclass(frozen=True)
class Outcome:
    """An assessment that is not recorded yet, and the profiles made for it."""

    assessment: TableAssessment
    base: Profile | None = None
    candidate: Profile | None = None
    loads: Sequence[PastLoad] = ()
    """What the table's history of loads gains if the candidate is accepted."""


@dataclass
class _Evidence:
    comparison: Comparison | None = None
    error: str | None = None
    writes: tuple[Commit, ...] = ()
    expectation_failures: int | None = 0
    assertions: tuple[AssertionResult, ...] = ()
    load: JudgedLoad = field(default_factory=JudgedLoad)
    built_in: list[FiredRule] = field(default_factory=list)
    """Built-in rules that fired while the evidence was gathered. No policy can switch them off."""
    notes: list[str] = field(default_factory=list)


def assess_table(project: Project, request: Request) -> Outcome:
    """Compare the snapshots, find the affected consumers, apply the policy and work out the
    rollback.

    Nothing is recorded. A diff that fails is reported in the assessment, not raised.
    """
    table, backend = request.table, _backend(project, request)
    started, statements = time.monotonic(), backend.statements
    lineage = walk(project, table)
    evidence = _gather(project, request, lineage.radius)
    comparison = evidence.comparison
    diff = comparison.diff if comparison else None
    radius = lineage.graded(change_of(diff))
    judgement = _judge(project, request, evidence, radius)
    base, candidate = (
        side.snapshot if side else None for side in (request.base, request.candidate)
    )
    assessment = TableAssessment(
        id=new_id(),
        table=str(table),
        context=request.context,
        verdict=judgement.verdict,
        summary=summarise(diff, evidence.error, radius, evidence.load.load),
        at=datetime.now(UTC),
        base=diff.base if diff else base,
        candidate=diff.candidate if diff else candidate,
        diff=diff,
        rules=judgement.rules,
        not_evaluated=(*judgement.not_evaluated, *_not_enforced(project, request.table)),
        diff_error=diff is None,
        error=evidence.error,
        owner=radius.entity.owner,
        tags=radius.entity.tags,
        downstream=radius.downstream,
        lineage_error=radius.error is not None,
        lineage_note=radius.error or radius.cut_short,
        notify=owners_to_notify(project, judgement.verdict, radius),
        rollback=_rollback(project, request, diff),
        writes=evidence.writes,
        base_accepted=request.trust_base,
        mode=project.config.table(table).mode if request.context == "run" else "enforce",
        notes=(*evidence.notes, *unmatched_rules(project)),
        rollback_obstacle=_rollback_obstacle(project, request, judgement.verdict),
        cost=Cost(backend.statements - statements, round(time.monotonic() - started, 3)),
        load=evidence.load.load,
        assertions=evidence.assertions,
    )
    return (
        Outcome(assessment, comparison.base, comparison.candidate, evidence.load.entries)
        if comparison
        else Outcome(assessment)
    )


def _backend(project: Project, request: Request) -> Backend:
    return request.backend or project.backend(request.table)


def _gather(project: Project, request: Request, radius: BlastRadius) -> _Evidence:
    evidence = _Evidence(error=request.error, built_in=list(request.built_in))
    if request.candidate is None:
        reason = request.error or "there is no version to judge"
        evidence.built_in.append(FiredRule("no-version", Verdict.NEEDS_HUMAN, reason, ("error",)))
        return evidence
    backend, snapshot = _backend(project, request), request.candidate.snapshot
    options = request.options or project.config.table(request.table).diff_options
    options, notes = masked(options, [radius])
    options = with_key_salt(options, *(s.profile for s in (request.base, request.candidate) if s))
    evidence.notes += notes
    try:
        base = request.base.snapshot if request.base else None
        if base and base.version is not None and snapshot.follows(base):
            commits = data_commits(backend, snapshot, base.version)
            evidence.writes = tuple(islice(commits, MOST_WRITES))
    except SentryError as error:
        evidence.notes.append(f"The table's history could not be read: {error}")
    try:
        loads = None
        if request.context == "run":
            loads = LoadJudge(project, request.table, backend, options, request.history)
            options = loads.options
        comparison = _compare(project, request, request.candidate, options, evidence)
        if loads:
            evidence.load = loads.judge(request.base, comparison, evidence.writes, request.previous)
        evidence.comparison = _as_judged(project, request, comparison)
    except LedgerError:
        raise
    except SentryError as error:
        raise_if_mistake(
            project, request.table, error, options, request.base.profile if request.base else None
        )
        evidence.error = str(error)
    _assert(project, request, request.candidate, options, evidence)
    rules = project.config.settings.policy.rules
    if any(rule.when.expectation_failures_gt is not None for rule in rules):
        try:
            evidence.expectation_failures = backend.expectation_failures(snapshot)
        except SentryError as error:
            evidence.expectation_failures = None
            evidence.notes.append(str(error))
    return evidence


def _assert(
    project: Project,
    request: Request,
    candidate: ProfiledSnapshot,
    options: DiffOptions,
    evidence: _Evidence,
) -> None:
    """Evaluate the table's assertions, and add their results and rules to the evidence."""
    try:
        claims = claims_on(project, request.table)
    except (ConfigError, ReadError) as error:
        reason = f"its assertions could not be gathered: {error}"
        subjects: tuple[Subject, ...] = ("assertions", "error")
        evidence.built_in.append(FiredRule("not-asserted", Verdict.NEEDS_HUMAN, reason, subjects))
        return
    if not claims:
        return
    from sentry_dagster.assessment.assertions import Change, assert_change, not_asserted

    if evidence.comparison is None:
        asserted = not_asserted(claims)
    else:
        change = Change(
            request.table,
            _backend(project, request),
            request.base,
            candidate.snapshot,
            evidence.comparison,
            options,
            in_run=request.context == "run",
            undoing=_undoing(request, evidence),
            related=request.related or (lambda table: project.backend(table).snapshot(table)),
            replayed=request.history is not None,
        )
        asserted = assert_change(project, claims, change)
    evidence.comparison, evidence.assertions = asserted.comparison, asserted.results
    evidence.built_in += asserted.rules


def _undoing(request: Request, evidence: _Evidence) -> bool:
    """Whether the table is held, and this change restores it or follows one that moved its data."""
    previous, restores = request.previous, [w.operation == "RESTORE" for w in evidence.writes[:1]]
    moved = previous and previous.diff and previous.diff.moved
    return bool(previous and previous.verdict.holds and (moved or any(restores)))


def _compare(
    project: Project,
    request: Request,
    candidate: ProfiledSnapshot,
    options: DiffOptions,
    evidence: _Evidence,
) -> Comparison:
    backend, settings = _backend(project, request), project.config.table(request.table)
    try:
        return compare(backend, request.base, candidate, settings, options)
    except VersionUnavailableError as error:
        if request.context == "review":
            raise
        comparison = compare(backend, None, candidate, settings, options)
        reason = f"only the key checks were made: {error}"
        verdict = Verdict.NEEDS_HUMAN if request.trust_base else Verdict.WARN
        evidence.built_in.append(FiredRule("base-unreadable", verdict, reason))
        return comparison


def _as_judged(project: Project, request: Request, comparison: Comparison) -> Comparison:
    """Adjust the backend's diff to what the policy should judge.

    Snapshots without versions get their digests. If the table has a contract, drift from the
    contract replaces the schema changes since the base. If the base was never accepted, all
    duplicate keys count as new.
    """
    diff = comparison.diff
    diff = replace(
        diff,
        base=diff.base and ProfiledSnapshot.of(diff.base, comparison.base).snapshot,
        candidate=ProfiledSnapshot.of(diff.candidate, comparison.candidate).snapshot,
    )
    if request.staged:
        # Publishing keeps the constraints of production, so those of the staging table are ignored.
        diff = replace(
            diff, schema=tuple(c for c in diff.schema if not c.kind.startswith(_CONSTRAINTS))
        )
    if project.config.table(request.table).contract:
        drift = project.plugins.contracts.drift(project, request.table, comparison.candidate.schema)
        if project.config.terms(request.table):
            # A data contract may leave columns and exact types open, so their changes still count.
            broken = {change.column for change in drift}
            drift += tuple(change for change in diff.schema if change.column not in broken)
        diff = replace(diff, schema=drift, moved=diff.moved or bool(drift))
    if not request.trust_base:
        duplicate = replace(diff.keys.duplicate, new=diff.keys.duplicate.candidate)
        diff = replace(diff, keys=replace(diff.keys, duplicate=duplicate))
    return replace(comparison, diff=diff)


def _not_enforced(project: Project, table: TableName) -> tuple[SkippedRule, ...]:
    """The rules of the table's data contract that cannot be run."""
    try:
        terms = project.config.terms(table)
    except ConfigError:
        return ()  # The comparison with the contract has failed on the same error.
    return terms.not_enforced if terms else ()


def _judge(
    project: Project, request: Request, evidence: _Evidence, radius: BlastRadius
) -> Judgement:
    comparison, table = evidence.comparison, request.table
    profiles = [p for p in (comparison.base, comparison.candidate) if p] if comparison else []
    columns = {name for profile in profiles for name in column_paths(profile.schema)}
    facts = Facts(
        table=table,
        context=request.context,
        diff=_less_preapproved(project, request, comparison.diff, evidence) if comparison else None,
        radius=radius,
        error=evidence.error,
        columns=columns,
        undoing=_undoing(request, evidence),
        full_refresh=project.config.table(table).full_refresh,
        expectation_failures=evidence.expectation_failures,
        load=evidence.load.load,
        purged=evidence.load.purged,
    )
    if request.candidate is None:
        return Judgement(tuple(evidence.built_in), ())
    return evaluate(
        project.config.settings.policy.without_defaults(evidence.load.usual_warnings),
        facts,
        hold=request.hold,
        unusable=list(unusable_rules(project, table, request.context, columns)) if columns else (),
        built_in=evidence.built_in,
    )


def _less_preapproved(project: Project, request: Request, diff: Diff, evidence: _Evidence) -> Diff:
    """Drop the schema changes from the diff if exactly these were approved in a review."""
    if request.context != "run" or not diff.schema:
        return diff
    approval = project.ledger.approvals.of_schema(request.table, diff.schema)
    if approval is None:
        return diff
    evidence.notes.append(
        f"{approval.who} approved these schema changes in review {approval.assessment}."
    )
    return replace(diff, schema=())


def owners_to_notify(project: Project, verdict: Verdict, radius: BlastRadius) -> tuple[str, ...]:
    """The owners of the table and of its consumers, if the verdict is severe enough."""
    if verdict < project.config.settings.policy.notify_owners_on:
        return ()
    owners = {radius.entity.owner, *(consumer.owner for consumer in radius.downstream)}
    return tuple(sorted(filter(None, owners)))


def _rollback(project: Project, request: Request, diff: Diff | None) -> Rollback | None:
    """Return the statement that restores the base.

    Return None if the base cannot be restored, or is the same version as the candidate.
    """
    base = request.base
    if base is None or base.gone or base.snapshot.version is None:
        return None
    if request.candidate and request.candidate.snapshot == base.snapshot:
        return None
    if diff and diff.base and diff.base.version is not None and diff.method != "profile":
        return Rollback.to(request.table, diff.base.version)
    try:
        _backend(project, request).verify_restorable(base.snapshot)
    except SentryError:
        return None
    return Rollback.to(request.table, base.snapshot.version)


def _rollback_obstacle(project: Project, request: Request, verdict: Verdict) -> str | None:
    """Ask the backend whether it could restore the base, if the report may advise that."""
    base, live = request.base, request.candidate
    if request.context != "run" or request.staged or verdict == Verdict.PASS:
        return None
    if not (base and live) or base.gone:
        return None
    try:
        return _backend(project, request).restore_obstacle(base.snapshot, live.snapshot)
    except SentryError:
        return None  # The base cannot be read, so no rollback is advised.
