"""Finds the rows of other tables that refer to values which a parent had only for a while.

A child is checked against its parent's live version, accepted or not. A value that came after the
parent's base and has gone again, as with a rollback, is in no diff of the parent. So each version
that may have had such a value is compared with the candidate too.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from sentry_dagster.assertions import results
from sentry_dagster.assertions.claim import Claim
from sentry_dagster.assertions.engine import Rows
from sentry_dagster.assertions.evaluate import Evaluation, Found
from sentry_dagster.assertions.plan import AssertionPlan, lacks, locate
from sentry_dagster.assessment.claims import claims_on
from sentry_dagster.assessment.commits import data_commits
from sentry_dagster.assessment.impact import walk
from sentry_dagster.assessment.masking import masked
from sentry_dagster.assessment.related import Related, evaluate, look_up
from sentry_dagster.backends.base import Backend
from sentry_dagster.backends.capabilities import OpensChanges
from sentry_dagster.backends.reverter import Reverter
from sentry_dagster.diff.plan import SidePlan
from sentry_dagster.errors import ConfigError, ReadError, VersionUnavailableError
from sentry_dagster.model.assertions import AssertionResult
from sentry_dagster.model.diff import DiffOptions
from sentry_dagster.model.names import TableName
from sentry_dagster.model.snapshot import Commit, Snapshot
from sentry_dagster.model.verdict import FiredRule, Verdict
from sentry_dagster.project import Project


@dataclass(frozen=True)
class Orphans:
    """The references to a table that are broken or cannot be evaluated, and the rules they fire."""

    results: tuple[AssertionResult, ...] = ()
    rules: tuple[FiredRule, ...] = ()

    @property
    def verdict(self) -> Verdict:
        return max((rule.verdict for rule in self.rules), default=Verdict.PASS)


def displaced(backend: Backend, base: Snapshot, last: Snapshot) -> list[Snapshot]:
    """List the versions between two that may have rows which neither has, newest first."""
    if not last.follows(base):
        return []
    after_first = list(data_commits(backend, last, base.version or 0))[:-1]
    return [replace(last, version=c.version - 1) for c in after_first if not _only_appends(c)]


def _only_appends(commit: Commit) -> bool:
    replaces = commit.overwrite or commit.partial_overwrite or commit.reverts
    return commit.operation in ("WRITE", "COPY INTO") and not replaces


@dataclass(frozen=True)
class Parent:
    """A version of a table that others refer to. `related` has those children."""

    project: Project
    backend: Backend
    candidate: Snapshot
    options: DiffOptions
    related: Related

    def lost_since(self, claims: Sequence[Claim], versions: Sequence[Snapshot]) -> dict[str, Found]:
        """Find the values that one of the versions had, the candidate lacks, and a child has.

        Return only the claims that fail, each with the most values that one version gives.
        """
        if len(versions) > 1:  # A child without any orphan spares reading them all.
            orphaned = self._failing(claims, None)
            claims = [claim for claim in claims if claim.name in orphaned]
        worst: dict[str, Found] = {}
        for version in versions if claims else ():
            try:
                failing = self._failing(claims, version)
            except VersionUnavailableError:
                return self._failing(claims, None) | worst
            for name, found in failing.items():
                if other := worst.get(name):
                    found = replace(max(other, found, key=lambda f: f.failed), at_least=True)
                worst[name] = found
        return worst

    def _failing(self, claims: Sequence[Claim], base: Snapshot | None) -> dict[str, Found]:
        """With no base, every orphan makes its claim fail, as one that may be old or new."""
        assert isinstance(self.backend, OpensChanges)
        with self.backend.open_change(base, self.candidate, self.related) as opened:
            plan = AssertionPlan(opened, self.options)
            sides = [plan.diff.candidate, *([plan.diff.base] if base else [])]
            fitting = [c for c in claims if not any(lacks(side, c.columns) for side in sides)]
            return _failed(evaluate(self.project, fitting, Evaluation(plan, {})))


def orphaned_by_restore(
    project: Project, base: Snapshot, live: Snapshot, restored: Snapshot
) -> Orphans:
    """Find what is orphaned if `restored` takes the place of `live`, whose base is `base`."""

    def find(parent: Parent, claims: Sequence[Claim]) -> Mapping[str, Found]:
        versions = dict.fromkeys([live, *displaced(parent.backend, base, live), base])
        return parent.lost_since(claims, [v for v in versions if v != restored])

    return _orphans(project, restored, find)


def orphaned_by_revert(project: Project, reverter: Reverter) -> Orphans:
    """Find what a revert would orphan, by working out the values that it would leave."""
    request, live = reverter.request, reverter.live

    def find(parent: Parent, claims: Sequence[Claim]) -> Mapping[str, Found]:
        assert isinstance(parent.backend, OpensChanges)
        tables = {**parent.related, live.table: (parent.backend, live)}
        with parent.backend.open_change(request.before, request.after, tables) as opened:
            assert opened.base
            now = opened.related[live.table]
            side = SidePlan(now.schema, DiffOptions())
            # The table's own rows may go with the revert, so only its check can judge those.
            claims = [c for c in claims if c.child != live.table and not lacks(side, c.columns)]
            if not claims:
                return {}
            read = (found for c in claims for name in c.columns if (found := locate(side, name)))
            taken_out, remaining = reverter.outcome(
                opened.base.unshared or opened.base.whole,
                opened.candidate.unshared or opened.candidate.whole,
                now.whole,
                sorted({side.position(column) for column, _ in read}),
            )
            change = replace(
                opened,
                base=Rows(now.schema, taken_out),
                candidate=Rows(now.schema, remaining),
            )
            plan = AssertionPlan(change, replace(parent.options, where=None))
            return _failed(evaluate(project, claims, Evaluation(plan, {})))

    return _orphans(project, live, find)


def _orphans(
    project: Project,
    candidate: Snapshot,
    find: Callable[[Parent, Sequence[Claim]], Mapping[str, Found]],
) -> Orphans:
    table = TableName(candidate.table)
    backend = project.backend(table)
    claims = [claim for claim in claims_on(project, table) if claim.child]
    if not (claims and isinstance(backend, OpensChanges)):
        return Orphans()
    options, _ = masked(project.config.table(table).diff_options, [walk(project, table, 1).radius])
    related, found = look_up(
        project, claims, table, (backend, candidate), lambda t: project.backend(t).snapshot(t)
    )
    try:
        found |= find(Parent(project, backend, candidate, options, related), claims)
    except (ReadError, ConfigError) as error:
        found = {claim.name: Found.stopped_by(error) for claim in claims}
    broken = [claim for claim in claims if claim.name in found]
    judged = tuple(results.of_orphans(claim, found[claim.name]) for claim in broken)
    return Orphans(judged, tuple(map(results.fired_rule, broken, judged)))


def _failed(found: Mapping[str, Found]) -> dict[str, Found]:
    return {name: each for name, each in found.items() if each.failed or each.error}
