"""The jobs that resolve a hold from the Dagster UI: approve, revert, roll back, rebuild."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import dagster as dg
from pydantic import Field

from sentry_dagster.acceptance.approve import approve
from sentry_dagster.acceptance.check import check_table
from sentry_dagster.acceptance.revert import revert
from sentry_dagster.acceptance.rollback import rollback
from sentry_dagster.errors import SentryError
from sentry_dagster.model.names import TableName
from sentry_dagster.orchestration import internals
from sentry_dagster.orchestration.check_names import check_keys, named
from sentry_dagster.orchestration.coverage import ConfigSource, Coverage
from sentry_dagster.orchestration.rebuild.workflow import rebuild
from sentry_dagster.orchestration.resource import SentryResource
from sentry_dagster.orchestration.results import check_results
from sentry_dagster.orchestration.translator import SentryTranslator
from sentry_dagster.reports.acceptance import rollback_document
from sentry_dagster.reports.assessment import assessment_document
from sentry_dagster.reports.document import Document, plain
from sentry_dagster.reports.markdown import to_markdown
from sentry_dagster.reports.revert import revert_document
from sentry_dagster.reports.terminal import to_terminal


class ApproveConfig(dg.Config):
    assessment: str = Field(description="The id on the policy check's page.")
    reason: str = Field(description="Why the change is right.")
    by: str = Field(description="Your name. On Dagster+ your sign-in replaces it.")
    force: bool = Field(False, description="Approve a `block` too.")
    new_normal: bool = Field(False, description="Expect later loads to be like this one.")


class RevertConfig(dg.Config):
    table: str = Field(description="catalog.schema.table")
    version: int | None = Field(None, description="The write to undo, as the check's page says.")
    through: int | None = Field(None, description="Undo the writes up to this version together.")
    partition: dict[str, str] = Field({}, description="Undo only the rows with these values.")
    dry_run: bool = Field(False, description="Only log the plan.")


class RollbackConfig(dg.Config):
    table: str = Field(description="catalog.schema.table")
    to: int | None = Field(None, description="A version accepted earlier. Default: the last.")
    if_live: int | None = Field(None, description="Refuse if written after this version.")
    dry_run: bool = Field(False, description="Only log the plan.")


class RebuildConfig(dg.Config):
    table: str = Field(description="The table whose hold has ended.")
    dry_run: bool = Field(False, description="Only log what would be rebuilt.")


def build_jobs(
    config: ConfigSource = None,
    *,
    assets: Iterable[Any] = (),
    tables: Iterable[str] | None = None,
    translator: SentryTranslator | None = None,
) -> list[dg.JobDefinition]:
    """The jobs `sentry_approve`, `sentry_revert`, `sentry_rollback` and `sentry_rebuild`.

    Give them what `build_table_checks` was given, so that they turn those checks green.
    """
    return recovery_jobs(Coverage.of(config, assets, translator, tables))


def recovery_jobs(
    coverage: Coverage, all_definitions: Callable[[], dg.Definitions] | None = None
) -> list[dg.JobDefinition]:
    """Build the approve, revert, rollback and rebuild jobs.

    The rebuild needs all of the location's assets. When the job is executed in process, Dagster
    gives it no repository, so it calls `all_definitions` to get them.
    """

    @dg.op(name="sentry_approve_op")
    def approving(
        context: dg.OpExecutionContext, config: ApproveConfig, sentry: SentryResource
    ) -> None:
        user = _signed_in(context)
        with as_step_failure():
            approved = approve(
                sentry.project,
                config.assessment,
                by=user or config.by,
                reason=config.reason,
                force=config.force,
                authenticated=user is not None,
                new_normal=config.new_normal,
            )
            _report(context, assessment_document(approved))
            for table in approved.tables:
                if table.context == "run" and not table.staged:
                    _update_checks(context, sentry, coverage, TableName(table.table))

    @dg.op(name="sentry_revert_op")
    def reverting(
        context: dg.OpExecutionContext, config: RevertConfig, sentry: SentryResource
    ) -> None:
        with as_step_failure():
            plan = revert(
                sentry.project,
                config.table,
                version=config.version,
                through=config.through,
                partition=config.partition,
                execute=not config.dry_run,
            )
            _report(context, revert_document(plan))
            if plan.reverted:
                _update_checks(context, sentry, coverage, TableName(plan.table))

    @dg.op(name="sentry_rollback_op")
    def rolling_back(
        context: dg.OpExecutionContext, config: RollbackConfig, sentry: SentryResource
    ) -> None:
        with as_step_failure():
            plan = rollback(
                sentry.project,
                config.table,
                to=config.to,
                execute=not config.dry_run,
                if_live=config.if_live,
            )
            _report(context, rollback_document(plan))
            if plan.restored:
                _update_checks(context, sentry, coverage, TableName(plan.table))

    @dg.op(name="sentry_rebuild_op")
    def rebuilding(
        context: dg.OpExecutionContext, config: RebuildConfig, sentry: SentryResource
    ) -> None:
        repository = internals.repository_of(context) or (
            all_definitions().get_repository_def() if all_definitions else None
        )
        if repository is None:
            raise dg.Failure("Launch this job from the Dagster UI, or with `dagster job launch`.")
        with as_step_failure():
            rebuild(context, sentry, repository, config.table, dry_run=config.dry_run)

    described = {
        "approve": (approving, "Accepts exactly one assessed version, and records who and why."),
        "revert": (reverting, "Undoes one write to a table, and keeps all others."),
        "rollback": (rolling_back, "Restores a table's accepted version, which clears its hold."),
        "rebuild": (
            rebuilding,
            "After a hold, runs the assets that it halted or that read bad data.",
        ),
    }
    return [_job(f"sentry_{name}", op, text) for name, (op, text) in described.items()]


@contextmanager
def as_step_failure() -> Iterator[None]:
    """Turn a `SentryError` into a step failure with the same message, which is not retried."""
    try:
        yield
    except SentryError as error:
        message = "\n".join(map(plain, str(error).split("\n")))
        raise dg.Failure(message, allow_retries=False) from None


def _job(name: str, op: dg.OpDefinition, description: str) -> dg.JobDefinition:
    @dg.job(name=name, description=description, executor_def=dg.in_process_executor)
    def job() -> None:
        op.alias(name.removeprefix("sentry_"))()

    return job


def _signed_in(context: dg.OpExecutionContext) -> str | None:
    """Return who launched the run, on Dagster+ only. Elsewhere anyone can set the `user` tag."""
    return context.run.tags.get("user") if os.environ.get("DAGSTER_CLOUD_DEPLOYMENT_NAME") else None


def _report(context: dg.OpExecutionContext, document: Document) -> None:
    context.log.info(to_terminal(document))
    context.add_output_metadata({"report": dg.MetadataValue.md(to_markdown(document, fold=False))})


def _update_checks(
    context: dg.OpExecutionContext, sentry: SentryResource, coverage: Coverage, table: TableName
) -> None:
    """Report the table's checks again for its live version, so that the UI is up to date.

    They can still fail after an approval, if a later write is held.
    """
    assessment = check_table(sentry.project, table)
    if key := coverage.keys.get(table):
        if repository := internals.repository_of(context):
            coverage = replace(coverage, assets=internals.location_assets(repository))
        for result in named(check_results(assessment, key), check_keys(coverage, [table])):
            evaluation = dg.AssetCheckEvaluation(
                asset_key=key,
                check_name=result.check_name or "",
                passed=result.passed,
                metadata=result.metadata,
                severity=result.severity,
                description=result.description,
            )
            # Dagster accepts an evaluation here, although its annotation does not say so.
            context.log_event(evaluation)  # type: ignore[arg-type]
