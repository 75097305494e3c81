"""`Sentry`: every workflow behind one object."""

import os
from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import Self

from sentry_dagster.config.load import Config, load_config
from sentry_dagster.errors import ConfigError, TableHeldError
from sentry_dagster.model.assessment import Assessment
from sentry_dagster.model.lineage import BlastRadius
from sentry_dagster.model.standing import (
    Backtest,
    Bypass,
    Clearance,
    Event,
    Publication,
    RollbackPlan,
    Status,
)
from sentry_dagster.workflows import (
    approve,
    backtest,
    bypass,
    check,
    gate,
    impact,
    prune,
    publish,
    review,
    rollback,
    status,
)
from sentry_dagster.workflows.project import Project


class Sentry:
    """Change safety for the tables of one sentry.yml.

    The file is the one given, or named by `SENTRY_DAGSTER_CONFIG`, or found in the working folder
    or a parent. Errors are `SentryError`s. A held table is a result, except from `gate`.

        with Sentry() as sentry:
            assessment = sentry.assess(["main.sales.orders"], pr="42")
            print(assessment.verdict, assessment.tables[0].summary)
    """

    def __init__(self, config: str | os.PathLike[str] | Config | Project | None = None) -> None:
        if not isinstance(config, Config | Project):
            config = load_config(config)
        self.project = config if isinstance(config, Project) else Project(config)

    def assess(
        self,
        tables: Iterable[str] = (),
        *,
        candidate: str | None = None,
        candidates: Mapping[str, str] | None = None,
        pr: str | int | None = None,
        commit: str | None = None,
    ) -> Assessment:
        """Review a change: compare production with the tables that the change built.

        Name those with `pr`, with `candidates` (table to candidate), or for one table with
        `candidate`. An approval covers later builds of the same git `commit`.
        """
        names = [tables] if isinstance(tables, str) else list(tables)
        if candidate and len(names) != 1:
            raise ConfigError("`candidate` is for one table. For several, use `candidates`.")
        given = {names[0]: candidate} if candidate else candidates
        return review.review(self.project, names, candidates=given, pr=pr, commit=commit)

    def check(self, tables: Iterable[str] = (), *, settle: bool = True) -> Assessment:
        """Compare live tables with their accepted versions, and accept those that pass."""
        return check.check(self.project, tables, settle=settle)

    def gate(self, table: str) -> Clearance:
        """Raise `TableHeldError` unless the table may be read. Read the `snapshot` returned."""
        clearance = gate.clearance(self.project, table)
        if not clearance.open:
            raise TableHeldError(clearance.message)
        return clearance

    def status(self, tables: Iterable[str] = ()) -> Status:
        """What is held and why, without assessing anything."""
        return status.status(self.project, tables)

    def history(self, table: str, limit: int = 50) -> list[Event]:
        """A table's assessments, acceptances, approvals and bypasses, newest first."""
        return status.history(self.project, table, limit)

    def assessment(self, id: str) -> Assessment:
        """A recorded assessment, with any approval given since."""
        return self.project.ledger.assessments.get(id)

    def impact(
        self, table: str, *, columns: Iterable[str] = (), depth: int | None = None
    ) -> BlastRadius:
        """Who reads a table or, with `columns`, who would miss those columns."""
        return impact.impact(self.project, table, columns=columns, depth=depth)

    def approve(
        self, id: str, *, by: str | None = None, reason: str, force: bool = False
    ) -> Assessment:
        """Accept exactly what was assessed. A `block` needs `force`."""
        return approve.approve(self.project, id, by=by, reason=reason, force=force)

    def rollback(self, table: str, *, to: int | None = None, execute: bool = False) -> RollbackPlan:
        """Plan a restore of the accepted version, or of an earlier one, and maybe carry it out."""
        return rollback.rollback(self.project, table, to=to, execute=execute)

    def audit(self, table: str, staging: str | None = None) -> Assessment:
        """Assess a staged load, which holds the whole next table, against production."""
        return publish.audit(self.project, table, staging)

    def publish(self, id: str) -> Publication:
        """Make an audited load the production table, if it was accepted and nothing has moved."""
        return publish.publish(self.project, id)

    def bypass(
        self,
        table: str | None,
        *,
        reason: str,
        duration: timedelta = timedelta(hours=1),
        by: str | None = None,
    ) -> Bypass:
        """Open the gate for a time, for one table or with None for all. It accepts nothing."""
        return bypass.start_bypass(self.project, table, duration=duration, reason=reason, by=by)

    def end_bypass(self, table: str | None) -> list[Bypass]:
        """End one table's recorded bypasses or, with None, all of them."""
        return bypass.end_bypass(self.project, table)

    def backtest(self, table: str, limit: int = 50) -> Backtest:
        """Replay a table's last commits through the policy. It changes nothing."""
        return backtest.backtest(self.project, table, limit)

    def prune(self, older_than: timedelta) -> int:
        """Delete old assessments that nothing rests on, and return how many."""
        return prune.prune(self.project, older_than)

    def close(self) -> None:
        self.project.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
