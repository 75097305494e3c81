"""Evaluates a table's assertions on one change."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from sentry_dagster.assertions import results
from sentry_dagster.assertions.claim import Claim
from sentry_dagster.assertions.evaluate import Evaluation, Found
from sentry_dagster.assertions.plan import AssertionPlan, lacks
from sentry_dagster.assessment.compare import ProfiledSnapshot
from sentry_dagster.assessment.impact import walk
from sentry_dagster.assessment.masking import masked
from sentry_dagster.backends.base import Backend
from sentry_dagster.backends.capabilities import OpensChanges
from sentry_dagster.diff.plan import SidePlan
from sentry_dagster.errors import ConfigError, ReadError, VersionUnavailableError
from sentry_dagster.model.assertions import AssertionResult
from sentry_dagster.model.diff import Comparison, DiffOptions
from sentry_dagster.model.names import TableName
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
    """Evaluate each claim that applies. One that cannot be evaluated fails with the reason."""
    comparison, diff = change.comparison, change.comparison.diff
    causes: dict[str, str] = {}
    applying = list(_applying(project, claims, change, causes))
    on_rows = [c for c in applying if c.kind != "count" and c.name not in causes]
    found: dict[str, Found] = {}
    try:
        if on_rows:
            found, comparison = _read_rows(project, on_rows, change, causes)
    except (ReadError, ConfigError) as error:
        causes |= dict.fromkeys((claim.name for claim in on_rows), str(error))
    judged = []
    for claim in applying:
        if claim.name in causes:
            judged.append((claim, results.not_evaluated(claim, causes[claim.name])))
        elif claim.kind == "count":
            judged.append((claim, results.of_count(claim, diff, change.is_load)))
        elif claim.name in found:
            judged.append((claim, results.of_rows(claim, found[claim.name], diff)))
    rules = (results.fired_rule(claim, result) for claim, result in judged if not result.passed)
    return Asserted(tuple(result for _, result in judged), tuple(rules), comparison)


def _applying(
    project: Project, claims: Sequence[Claim], change: Change, causes: dict[str, str]
) -> Iterator[Claim]:
    """Yield the claims that apply to this table, adding to `causes` those that do not fit it.

    A shared claim is skipped if the table lacks a column, but not if this change removed it. A
    column that the table's own settings name, and that neither version has, is a mistake in them.
    """
    base, candidate = change.comparison.base, change.comparison.candidate
    for claim in claims:
        optional = claim.assertion.optional or claim.child
        if candidate.rows is None or not isinstance(change.backend, OpensChanges):
            if optional:
                continue
            causes[claim.name] = "this backend reads only the schema."
        elif missing := lacks(SidePlan(candidate.schema, change.options), claim.columns):
            had = base and not lacks(SidePlan(base.schema, change.options), claim.columns)
            if optional and not had:
                continue
            origin = claim.assertion.origin
            if not (had or change.replayed) and origin.startswith(f"{project.config.path.name}:"):
                raise ConfigError(
                    f"{origin}: there is {missing}\nThis is a mistake in the assertions of "
                    f"{change.table}. Its data was not judged."
                )
            causes[claim.name] = f"there is {missing}"
        yield claim


def _read_rows(
    project: Project, claims: Sequence[Claim], change: Change, causes: dict[str, str]
) -> tuple[dict[str, Found], Comparison]:
    """Evaluate claims on the rows, or against stored counts if the base's rows are gone."""
    related = _related(project, claims, change, causes)
    claims = [claim for claim in claims if not claim.related or claim.related in related]
    base = change.comparison.diff.base if change.base and not change.base.gone else None
    if base:
        try:
            return _evaluate(project, claims, change, base, related)
        except VersionUnavailableError:
            if change.comparison.diff.method != "profile":
                raise
    return _evaluate(project, claims, change, None, related)


def _related(
    project: Project, claims: Sequence[Claim], change: Change, causes: dict[str, str]
) -> dict[str, tuple[Backend, Snapshot]]:
    """Look up the other tables that the claims read, adding to `causes` those that fail."""
    related: dict[str, tuple[Backend, Snapshot]] = {}
    for table in dict.fromkeys(claim.related for claim in claims if claim.related):
        readers = [claim for claim in claims if claim.related == table]
        own = table == change.table
        backend = change.backend if own else project.backend(table)
        try:
            snapshot = change.candidate if own else change.related(table)
            assert isinstance(change.backend, OpensChanges)
            if snapshot and not change.backend.can_join(backend):
                raise ConfigError(f"{table} is on another engine, so the two cannot be joined.")
        except (ReadError, ConfigError) as error:
            causes |= dict.fromkeys((claim.name for claim in readers), str(error))
            continue
        if snapshot:
            related[table] = backend, snapshot
        else:  # A child that does not exist refers to nothing.
            causes |= {c.name: f"{table} does not exist." for c in readers if not c.child}
    return related


def _evaluate(
    project: Project,
    claims: Sequence[Claim],
    change: Change,
    base: Snapshot | None,
    related: Mapping[str, tuple[Backend, Snapshot]],
) -> tuple[dict[str, Found], Comparison]:
    assert isinstance(change.backend, OpensChanges)
    comparison, known = change.comparison, change.base.profile if change.base else None
    stored = (known.violations if known else {}) if change.base else None
    with change.backend.open_change(base, change.candidate, related) as opened:
        plan = AssertionPlan(opened, change.options)
        # A child that lacks the column refers to nothing. Its own check reports that, if need be.
        claims = [
            claim
            for claim in claims
            if not claim.child
            or not lacks(
                plan.related(claim)[0], [*claim.related_operands, *claim.condition_columns]
            )
        ]
        evaluation = Evaluation(plan, stored)
        found = evaluation.run(claims)
    for claim in claims:
        if claim.child and found[claim.name].examples and not _may_show(project, claim):
            found[claim.name] = replace(found[claim.name], examples=())
    before = comparison.base and replace(
        comparison.base, violations={**(stored or {}), **evaluation.before}
    )
    after = replace(comparison.candidate, violations=evaluation.after)
    return found, replace(comparison, base=before, candidate=after)


def _may_show(project: Project, claim: Claim) -> bool:
    """Whether the child allows its values to be shown. The parent's examples are values of both."""
    assert claim.child
    own = project.config.table(claim.child).diff_options
    options, _ = masked(own, [walk(project, claim.child, 1).radius])
    hidden = {name.lower() for name in options.masked}
    return bool(options.max_samples) and hidden.isdisjoint(map(str.lower, claim.related_operands))
