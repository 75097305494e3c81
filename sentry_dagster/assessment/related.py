"""Finds the other tables that a `references` reads, and evaluates claims with them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from sentry_dagster.assertions.claim import Claim
from sentry_dagster.assertions.evaluate import Evaluation, Found
from sentry_dagster.assertions.plan import lacks
from sentry_dagster.assessment.impact import walk
from sentry_dagster.assessment.masking import masked
from sentry_dagster.backends.base import Backend
from sentry_dagster.backends.capabilities import OpensChanges
from sentry_dagster.errors import ConfigError, ReadError, suggest
from sentry_dagster.model.names import TableName
from sentry_dagster.model.snapshot import Snapshot
from sentry_dagster.project import Project

Related = Mapping[str, tuple[Backend, Snapshot]]


def look_up(
    project: Project,
    claims: Sequence[Claim],
    table: TableName,
    own: tuple[Backend, Snapshot],
    find: Callable[[TableName], Snapshot | None],
) -> tuple[Related, dict[str, Found]]:
    """Return the tables that the claims read, and an error for each claim whose table cannot be.

    `own` is the version of `table` itself, for a table that refers to its own rows.
    """
    related: dict[str, tuple[Backend, Snapshot]] = {}
    failed: dict[str, Found] = {}
    assert isinstance(own[0], OpensChanges)
    for other in dict.fromkeys(claim.related for claim in claims if claim.related):
        readers = [claim for claim in claims if claim.related == other]
        absent = False
        try:
            backend, snapshot = own if other == table else (project.backend(other), find(other))
            if snapshot is None:
                absent = True
                # A child that does not exist refers to nothing.
                readers = [claim for claim in readers if not claim.child]
                hint = suggest(other, set(project.config.protected()) - {other, table})
                unknown = "" if project.config.protects(other) else hint
                raise ConfigError(f"{other} does not exist. {unknown or 'Write it first.'}")
            if not own[0].can_join(backend):
                raise ConfigError(f"{other} is on another engine, so the two cannot be joined.")
            related[other] = backend, snapshot
        except (ReadError, ConfigError) as error:
            stopped = replace(Found.stopped_by(error), of_related=absent)
            failed |= {claim.name: stopped for claim in readers}
    return related, failed


def evaluate(project: Project, claims: Sequence[Claim], evaluation: Evaluation) -> dict[str, Found]:
    """Evaluate the claims whose other table is open, and show only what a child lets be shown."""
    plan = evaluation.plan

    def applies(claim: Claim) -> bool:
        if claim.related and claim.related not in plan.change.related:
            return False
        # A child that lacks the column refers to nothing. Its own check reports that, if need be.
        needed = [*claim.related_operands, *claim.condition_columns]
        return not (claim.child and lacks(plan.related(claim)[0], needed))

    claims = list(filter(applies, claims))
    found = evaluation.run(claims)
    for claim in claims:
        if claim.child and found[claim.name].examples and not _may_show(project, claim):
            found[claim.name] = replace(found[claim.name], examples=())
    return found


def _may_show(project: Project, claim: Claim) -> bool:
    """Whether the child allows its values to be shown. The parent's examples are values of both."""
    assert claim.child
    own = project.config.table(claim.child).diff_options
    options, _ = masked(own, [walk(project, claim.child, 1).radius])
    hidden = {name.lower() for name in options.masked}
    return bool(options.max_samples) and hidden.isdisjoint(map(str.lower, claim.related_operands))
