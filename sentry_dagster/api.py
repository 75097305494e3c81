"""`Sentry`: every workflow behind one object. Each is imported when it is first used."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Self

from sentry_dagster.config.load import Config, load_config
from sentry_dagster.errors import ConfigError, TableHeldError
from sentry_dagster.project import Project
from sentry_dagster.wiring import open_project

if TYPE_CHECKING:
    import pyarrow

    from sentry_dagster.features.declared.model import Plan
    from sentry_dagster.features.declared.workflow import Declarations
    from sentry_dagster.features.preview.model import Cleanup
    from sentry_dagster.features.scan.model import Scan
    from sentry_dagster.features.setup.model import Diagnosis, Proposals
    from sentry_dagster.features.write_back.model import WriteBack
    from sentry_dagster.model.acceptance import (
        Backtest,
        Bypass,
        Clearance,
        Event,
        Publication,
        RollbackPlan,
        Status,
    )
    from sentry_dagster.model.assessment import Assessment
    from sentry_dagster.model.diff import Diff, Tolerance
    from sentry_dagster.model.lineage import BlastRadius
    from sentry_dagster.model.load import Learned
    from sentry_dagster.model.revert import RevertPlan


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
        self.project = config if isinstance(config, Project) else open_project(config)

    def assess(
        self,
        tables: Iterable[str] = (),
        *,
        candidate: str | None = None,
        candidates: Mapping[str, str] | None = None,
        pr: str | int | None = None,
        commit: str | None = None,
        from_git: str | None = None,
    ) -> Assessment:
        """Review a change: compare production with the tables that the change built.

        Name those with `pr`, with `candidates` (table to candidate), or for one table with
        `candidate`. An approval covers later builds of the same git `commit`. With `from_git`,
        the tables are those that the checkout has changed since it left that ref.
        """
        names = [tables] if isinstance(tables, str) else list(tables)
        if candidate and len(names) != 1:
            raise ConfigError("`candidate` is for one table. For several, use `candidates`.")
        given = {names[0]: candidate} if candidate else candidates or {}
        number = None if pr is None else str(pr)
        if from_git:
            from sentry_dagster.features.review.pull_request import review_branch

            return review_branch(
                self.project, from_git, names, candidates=given, pr=number, commit=commit
            )
        from sentry_dagster.features.review.workflow import review

        return review(self.project, names, candidates=given, pr=number, commit=commit)

    def diff(
        self,
        base: str | os.PathLike[str],
        candidate: str | os.PathLike[str],
        *,
        keys: str | Sequence[str] = (),
        ignore: str | Sequence[str] = (),
        tolerance: Mapping[str, float | Tolerance] | None = None,
        renames: Mapping[str, str] | None = None,
        where: str | None = None,
        segment_by: str | Sequence[str] = (),
        sample_pct: float | None = None,
        max_samples: int | None = None,
        rows: str | os.PathLike[str] | None = None,
        csv: Mapping[str, str] | None = None,
        transfer_limit: int | None = None,
    ) -> Diff:
        """Compare two tables, Delta folders, Parquet or CSV paths, or PostgreSQL URLs.

        `@vN` names a version. The arguments override a protected table's own settings, and nothing
        is recorded. With `rows`, every differing row is written to that file.
        """
        from sentry_dagster.features.table_diff.workflow import diff

        return diff(
            base,
            candidate,
            project=self.project,
            keys=keys,
            ignore=ignore,
            tolerance=tolerance,
            renames=renames,
            where=where,
            segment_by=segment_by,
            sample_pct=sample_pct,
            max_samples=max_samples,
            rows=rows,
            csv=csv,
            transfer_limit=transfer_limit,
        )

    def diff_rows(
        self, base: str | os.PathLike[str], candidate: str | os.PathLike[str], **options: Any
    ) -> pyarrow.RecordBatchReader:
        """Stream every differing row as Arrow. It takes the arguments of `diff`."""
        from sentry_dagster.features.table_diff.workflow import stream_rows

        return stream_rows(lambda path: self.diff(base, candidate, rows=path, **options))

    def export_rows(self, id: str, path: str | os.PathLike[str]) -> int:
        """Write the rows that differed in a recorded assessment to a file, and count them."""
        from sentry_dagster.features.table_diff.workflow import export_assessed

        return export_assessed(self.project, id, path)

    def preview_write(self, sql: str, target: str, keys: Iterable[str] = ()) -> Assessment:
        """Run one write on a disposable copy of a table, and review the result."""
        from sentry_dagster.features.preview.workflow import preview_write

        return preview_write(self.project, sql, target, keys)

    def check(self, tables: Iterable[str] = (), *, settle: bool = True) -> Assessment:
        """Compare live tables with their accepted versions, and accept those that pass."""
        from sentry_dagster.acceptance.check import check
        from sentry_dagster.acceptance.status.standing import without_rebuilt

        found = check(self.project, tables, settle=settle)
        return replace(found, tables=tuple(without_rebuilt(self.project, t) for t in found.tables))

    def gate(
        self,
        table: str,
        *,
        partitions: Mapping[str, object] | None = None,
        columns: Iterable[str] | None = None,
    ) -> Clearance:
        """Raise `TableHeldError` unless the table may be read. Read the `snapshot` returned.

        With `hold: affected`, name the slice that you read: a value or a list of values for each
        column in `partitions`, and all the `columns` that you use.
        """
        from sentry_dagster.acceptance.slices.gate import named_clearance

        found = named_clearance(self.project, table, partitions, columns)
        if not found.open:
            raise TableHeldError(found.message)
        return found

    def status(self, tables: Iterable[str] = ()) -> Status:
        """What is held and why, without assessing anything."""
        from sentry_dagster.acceptance.status.tables import status

        return status(self.project, tables)

    def history(self, table: str, limit: int = 50) -> list[Event]:
        """A table's assessments, acceptances, approvals and bypasses, newest first."""
        from sentry_dagster.acceptance.status.history import history

        return history(self.project, table, limit)

    def assessment(self, id: str) -> Assessment:
        """A recorded assessment, with any approval given since, and where its table stands now."""
        from sentry_dagster.acceptance.status.standing import all_as_of_now

        return all_as_of_now(self.project, self.project.ledger.assessments.get(id))

    def impact(
        self, table: str, *, columns: Iterable[str] = (), depth: int | None = None
    ) -> BlastRadius:
        """Who reads a table or, with `columns`, who would miss those columns."""
        from sentry_dagster.assessment.impact import impact

        return impact(self.project, table, columns=columns, depth=depth)

    def approve(
        self,
        id: str,
        *,
        by: str | None = None,
        reason: str,
        force: bool = False,
        new_normal: bool = False,
    ) -> Assessment:
        """Accept exactly what was assessed. A `block` needs `force`.

        With `new_normal`, later loads are expected to be like the approved one.
        """
        from sentry_dagster.acceptance.approve import approve

        return approve(self.project, id, by=by, reason=reason, force=force, new_normal=new_normal)

    def rollback(
        self,
        table: str,
        *,
        to: int | None = None,
        execute: bool = False,
        if_live: int | None = None,
    ) -> RollbackPlan:
        """Plan a restore of the accepted version, or of an earlier one, and maybe carry it out.

        Without `to`, only a held table is restored. Pass a plan's `live.version` as `if_live` to
        refuse if the table has been written since that plan.
        """
        from sentry_dagster.acceptance.rollback import rollback

        return rollback(self.project, table, to=to, execute=execute, if_live=if_live)

    def revert(
        self,
        table: str,
        *,
        version: int | None = None,
        through: int | None = None,
        partition: Mapping[str, object] | None = None,
        execute: bool = False,
    ) -> RevertPlan:
        """Plan to undo the rows of one write, keeping all others, and maybe carry it out.

        With `through`, the writes up to that version are undone together. `partition` gives a value
        or a list of them for some columns, and limits the revert to those rows. Without `version`
        it undoes all that changed there since the accepted version.
        """
        from sentry_dagster.acceptance.revert import revert

        return revert(
            self.project,
            table,
            version=version,
            through=through,
            partition=partition,
            execute=execute,
        )

    def audit(self, table: str, staging: str | None = None) -> Assessment:
        """Assess a staged load, which has the full next contents, against production."""
        from sentry_dagster.acceptance.publish import audit

        return audit(self.project, table, staging)

    def publish(self, id: str) -> Publication:
        """Make an audited load the production table, if it was accepted and nothing has moved."""
        from sentry_dagster.acceptance.publish import publish

        return publish(self.project, id)

    def bypass(
        self,
        table: str | None,
        *,
        reason: str,
        duration: timedelta = timedelta(hours=1),
        by: str | None = None,
    ) -> Bypass:
        """Open the gate for a time, for one table or with None for all. It accepts nothing."""
        from sentry_dagster.acceptance.bypass import start_bypass

        return start_bypass(self.project, table, duration=duration, reason=reason, by=by)

    def end_bypass(self, table: str | None) -> list[Bypass]:
        """End one table's recorded bypasses or, with None, all of them."""
        from sentry_dagster.acceptance.bypass import end_bypass

        return end_bypass(self.project, table)

    def propose(self, tables: Iterable[str] = ()) -> Proposals:
        """Propose the assertions that the tables' data supports. It changes nothing."""
        from sentry_dagster.features.setup.propose import propose

        return propose(self.project, tables)

    def learned(self, table: str) -> Learned:
        """What is usual for a table's loads, and the limits at which one is held."""
        from sentry_dagster.assessment.learned import learned

        return learned(self.project, table)

    def backtest(self, table: str, limit: int = 50) -> Backtest:
        """Replay a table's last commits through the policy. It changes nothing."""
        from sentry_dagster.features.setup.backtest import backtest

        return backtest(self.project, table, limit)

    def prune(self, older_than: timedelta) -> int:
        """Delete old assessments that nothing refers to, and return how many."""
        from sentry_dagster.acceptance.prune import prune

        return prune(self.project, older_than)

    def cleanup(
        self, *, older_than: timedelta = timedelta(days=1), dry_run: bool = False
    ) -> Cleanup:
        """Remove the sandboxes that killed previews left."""
        from sentry_dagster.features.preview.workflow import cleanup

        return cleanup(self.project, older_than=older_than, dry_run=dry_run)

    def write_back(
        self, table: str, *, columns: Iterable[str] = (), clear: bool = False, dry_run: bool = False
    ) -> WriteBack:
        """Put a table's warning on its consumers in the catalog, or `clear` it."""
        from sentry_dagster.features.write_back.workflow import write_back

        return write_back(self.project, table, columns=columns, clear=clear, dry_run=dry_run)

    def plan(self, declarations: Declarations) -> Plan:
        """What `apply` would do to declared tables: a `Table`, a list, or `MODULE:ATTR`."""
        from sentry_dagster.features.declared.workflow import plan

        return plan(self.project, declarations)

    def apply(self, declarations: Declarations) -> Plan:
        """Run the plans that are valid and that the policy lets through."""
        from sentry_dagster.features.declared.workflow import apply

        return apply(self.project, declarations)

    def scan(self, path: str | os.PathLike[str] | None = None, *, summary: bool = False) -> Scan:
        """Look for risky practice in a folder, or in the sources under `scan:`."""
        from sentry_dagster.features.scan.workflow import scan

        return scan(self.project, path, summary=summary)

    def doctor(self, tables: Iterable[str] = ()) -> Diagnosis:
        """Test the connection, the grants, retention and the ledger."""
        from sentry_dagster.features.setup.doctor import doctor

        return doctor(self.project, tables)

    def close(self) -> None:
        self.project.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
