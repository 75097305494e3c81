"""Evaluates a table's assertions on one change."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from sentry_dagster.assertions import results
from sentry_dagster.assertions.claim import Claim
from sentry_dagster.assertions.evaluate import Evaluation, Found
from sentry_dagster.assertions.plan import AssertionPlan, compared_as, lacks, locate
from sentry_dagster.assessment.commits import same_data
from sentry_dagster.assessment.compare import ProfiledSnapshot
from sentry_dagster.assessment.mistakes import mistaken_assertions
from sentry_dagster.assessment.orphans import Parent, displaced
from sentry_dagster.assessment.related import Related, evaluate, look_up
from sentry_dagster.backends.base import Backend
from sentry_dagster.backends.capabilities import OpensChanges
from sentry_dagster.diff.plan import SidePlan
from sentry_dagster.errors import ConfigError, ReadError, VersionUnavailableError
from sentry_dagster.model.assertions import AssertionResult
from sentry_dagster.model.diff import Comparison, DiffOptions
from sentry_dagster.model.names import TableName
from sentry_dagster.model.schema import DataType, TableSchema
from sentry_dagster.model.snapshot import Snapshot
from sentry_dagster.model.text import count
from sentry_dagster.model.verdict import FiredRule, Verdict
from sentry_dagster.project import Project


@dataclass(frozen=True)
class Change:
    """A change that has been compared, and what is needed to read its rows again."""

    table: TableName
    backend: Backend
    base: ProfiledSnapshot | None
    candidate: Snapshot
    comparison: Comparison
    options: DiffOptions
    in_run: bool
    undoing: bool
    """Whether it may be undoing what held the table."""
    related: Callable[[TableName], Snapshot | None]
    """Finds the version of another table that `references` is checked against."""
    replayed: bool = False
    """Whether it is a past change, which may be older than a column that an assertion names."""

    @property
    def readable_base(self) -> Snapshot | None:
        """The base, unless its rows are known to be gone."""
        return self.comparison.diff.base if self.base and not self.base.gone else None

    @property
    def is_load(self) -> bool:
        """Whether it is meant to bring rows, unlike a review, a repair or a change of schema."""
        diff = self.comparison.diff
        rows = diff.rows and (diff.rows.added or diff.rows.removed or diff.rows.changed)
        no_load = self.undoing or diff.schema or diff.base == diff.candidate
        return self.in_run and bool(rows or not no_load)


@dataclass(frozen=True)
class Asserted:
    """The results, the rules that they fire, and the comparison with violations in its profiles."""

    results: tuple[AssertionResult, ...]
    rules: tuple[FiredRule, ...]
    comparison: Comparison | None = None


def not_asserted(claims: Sequence[Claim]) -> Asserted:
    """The outcome when the diff failed. One rule stands for all, as they have one cause."""
    found = tuple(results.not_evaluated(claim, "the diff failed.") for claim in claims)
    verdict = max(map(results.fired_rule, claims, found), key=lambda rule: rule.verdict).verdict
    reason = f"{count(len(claims), 'assertion')} could not be evaluated, as the diff failed"
    rule = FiredRule("not-asserted", min(verdict, Verdict.NEEDS_HUMAN), reason, ("assertions",))
    return Asserted(found, (rule,))


def assert_change(project: Project, claims: Sequence[Claim], change: Change) -> Asserted:
    """Evaluate each claim that applies. One that cannot be evaluated fails with the reason.

    Raise `ConfigError` if that is the fault of the assertion, and not of the change.
    """
    comparison, diff = change.comparison, change.comparison.diff
    found: dict[str, Found] = {}
    applying = list(_applying(claims, change, found))
    on_rows = [c for c in applying if c.kind != "count" and c.name not in found]
    try:
        if on_rows:
            read, comparison = _read_rows(project, on_rows, change)
            found |= read
    except (ReadError, ConfigError) as error:
        found |= {claim.name: Found(error=str(error)) for claim in on_rows}
    judged = []
    for claim in applying:
        if claim.name in found:
            judged.append((claim, results.of_rows(claim, found[claim.name], diff)))
        elif claim.kind == "count":
            judged.append((claim, results.of_count(claim, diff, change.is_load)))
    mistakes = [
        result.error
        for claim, result in judged
        if result.error and _is_mistake(project, claim, found[claim.name], change)
    ]
    if mistakes:
        raise mistaken_assertions(change.table, mistakes)
    rules = (results.fired_rule(claim, result) for claim, result in judged if not result.passed)
    return Asserted(tuple(result for _, result in judged), tuple(rules), comparison)


def _applying(claims: Sequence[Claim], change: Change, found: dict[str, Found]) -> Iterator[Claim]:
    """Yield the claims that apply to this table, adding to `found` those that do not fit it.

    A shared claim is skipped if the table lacks a column, but not if this change removed it.
    """
    base, candidate = change.comparison.base, change.comparison.candidate
    for claim in claims:
        optional = claim.assertion.optional or claim.child
        if candidate.rows is None or not isinstance(change.backend, OpensChanges):
            if optional:
                continue
            found[claim.name] = Found(error="this backend reads only the schema.", misfit="schema")
        elif missing := lacks(SidePlan(candidate.schema, change.options), claim.columns):
            had = base and not lacks(SidePlan(base.schema, change.options), claim.columns)
            if optional and not had:
                continue
            found[claim.name] = Found(error=f"there is {missing}", misfit="schema")
        yield claim


def _read_rows(
    project: Project, claims: Sequence[Claim], change: Change
) -> tuple[dict[str, Found], Comparison]:
    """Evaluate claims on the rows, or against stored counts if the base's rows are gone."""
    own = change.backend, change.candidate
    related, unread = look_up(project, claims, change.table, own, change.related)
    try:
        found, comparison = _evaluate(project, claims, change, change.readable_base, related)
    except VersionUnavailableError:
        if change.comparison.diff.method != "profile" or not change.readable_base:
            raise
        found, comparison = _evaluate(project, claims, change, None, related)
    else:
        intact = {name for name, each in found.items() if not (each.failed or each.error)}
        references = [claim for claim in claims if claim.child and claim.name in intact]
        if references and (versions := _displaced(change)):
            lost = Parent(project, *own, change.options, related).lost_since(references, versions)
            found |= {name: replace(f, undone=True, misfit=None) for name, f in lost.items()}
    return found | unread, comparison


def _displaced(change: Change) -> list[Snapshot]:
    """The versions since the base whose rows a child may have been checked against, and lose."""
    base, backend = change.readable_base, change.backend
    if not (base and change.in_run):
        return []
    if change.candidate.table == change.table:
        return displaced(backend, base, change.candidate)
    live = backend.snapshot(change.table)  # A staged load would take its place.
    return [live, *displaced(backend, base, live)] if live and live.follows(base) else []


def _evaluate(
    project: Project,
    claims: Sequence[Claim],
    change: Change,
    base: Snapshot | None,
    related: Related,
) -> tuple[dict[str, Found], Comparison]:
    assert isinstance(change.backend, OpensChanges)
    comparison, known = change.comparison, change.base.profile if change.base else None
    stored = (known.violations if known else {}) if change.base else None
    with change.backend.open_change(base, change.candidate, related) as opened:
        plan = AssertionPlan(opened, change.options)
        evaluation = Evaluation(plan, stored, known.query_results if known else {})
        found = evaluate(project, claims, evaluation)
    before = comparison.base and replace(
        comparison.base, violations={**(stored or {}), **evaluation.before}
    )
    after = replace(
        comparison.candidate, violations=evaluation.after, query_results=evaluation.results
    )
    return found, replace(comparison, base=before, candidate=after)


def _is_mistake(project: Project, claim: Claim, found: Found, change: Change) -> bool:
    """Whether a claim could not have been evaluated without this change either."""
    if not found.misfit or claim.assertion.then is Verdict.PASS or _reshapes(claim, change):
        return False
    if found.of_related and _fits_accepted(project, claim, change):
        return False
    if change.replayed:  # An old version need not fit today's assertions, but the live one must.
        live = change.backend.snapshot(change.table)
        if not same_data(change.backend, change.candidate, live):
            return False
    if claim.related and claim.related != change.table and not change.in_run:
        other = change.related(claim.related)
        if other and other.table != claim.related:
            return False  # The same review builds that table too, and may have altered it.
    return found.misfit == "schema" or not (claim.child or _fits_base(project, claim, change))


def _fits_accepted(project: Project, claim: Claim, change: Change) -> bool:
    """Whether a claim fits the accepted schema of its other table, which has changed since."""
    baseline = project.ledger.baselines.current(claim.related or "")
    if not (baseline and baseline.profile):
        return False
    own = _types(SidePlan(change.comparison.candidate.schema, change.options), claim.operands)
    other = _types(SidePlan(baseline.profile.schema, DiffOptions()), claim.related_operands)
    return all(a and b and compared_as(a, b) for a, b in zip(own, other, strict=True))


def _types(side: SidePlan, names: Sequence[str]) -> list[DataType | None]:
    located = (locate(side, name) for name in names)
    return [[found[0], *found[1]][-1].type if found else None for found in located]


def _reshapes(claim: Claim, change: Change) -> bool:
    """Whether the change adds, drops or retypes a claim's column, or breaks a contract on one."""
    base, candidate = change.comparison.base, change.comparison.candidate
    names = [*claim.columns, *(claim.related_operands if claim.related == change.table else ())]
    if claim.query and not (names and claim.query.is_simple):  # It may read any column.
        names = [c.name for side in (base, candidate) if side for c in side.schema.columns]

    def types(schema: TableSchema) -> list[str]:
        return list(map(str, _types(SidePlan(schema, change.options), names)))

    if base and types(base.schema) != types(candidate.schema):
        return True
    drifted = {
        (drift.column or "").lower().partition(".")[0]
        for drift in change.comparison.diff.schema
        if drift.kind in ("column_removed", "type_changed")
    }
    return any(name.lower().partition(".")[0] in drifted for name in names)


def _fits_base(project: Project, claim: Claim, change: Change) -> bool:
    """Whether a claim that fails on some value works on the base's rows, taken alone."""
    if not (base := change.readable_base):
        return False
    alone = replace(
        change, base=None, candidate=base, options=replace(change.options, max_samples=0)
    )
    try:
        found = _read_rows(project, [claim], alone)[0].get(claim.name)
    except (ReadError, ConfigError):
        return True  # It is not shown to be a mistake.
    return not (found and found.misfit)
