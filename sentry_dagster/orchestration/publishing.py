"""Write-audit-publish as assets: the staged load, its checks, and the published table."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import dagster as dg

from sentry_dagster.acceptance.publish import audit, last_audit, publish
from sentry_dagster.errors import RefusedError
from sentry_dagster.model.names import TableName
from sentry_dagster.orchestration.assets import data_version, op_name
from sentry_dagster.orchestration.check_names import check_specs, named
from sentry_dagster.orchestration.coverage import ConfigSource, Coverage
from sentry_dagster.orchestration.jobs import as_step_failure
from sentry_dagster.orchestration.pages.in_step import STAGED_FOR, show_audit, show_untouched
from sentry_dagster.orchestration.resource import SentryResource
from sentry_dagster.orchestration.results import POLICY, check_results, launchpad_for
from sentry_dagster.orchestration.translator import SentryTranslator
from sentry_dagster.wiring import open_project


def build_publish_assets(
    table: str,
    staged: dg.AssetsDefinition | dg.AssetKey,
    config: ConfigSource = None,
    *,
    group_name: str | None = None,
    translator: SentryTranslator | None = None,
) -> list[dg.AssetsDefinition]:
    """The checks on a staged load, and the asset that publishes it once they accept it.

    The publishing asset verifies for itself. Run alone, it publishes nothing that is rejected,
    unaudited or changed since its audit, and overwrites no later write to production.

    Args:
        table: The protected table.
        staged: Your asset, which writes the whole next table to the table's `staging`.
        config: The path of sentry.yml.
        group_name: Of the publishing asset.
        translator: How tables and assets name each other.

    Example:
        .. code-block:: python

            assets = [staged, *build_publish_assets("main.sales.products", staged)]
    """
    coverage = Coverage.of(config, (), translator)
    name = open_project(coverage.config).protected(table)
    source = staged if isinstance(staged, dg.AssetKey) else staged.key
    path = coverage.config.table(name).asset_key
    key = dg.AssetKey(path) if path else coverage.translator.get_asset_key(name)
    spec = coverage.translator.get_asset_spec(name, key, coverage.config).replace_attributes(
        deps=[source],
        group_name=group_name,
        description="Published in one commit, once its staged load is accepted.",
    )
    checks = check_specs(coverage.config, {name: source}, [staged], live=False)[name]
    audited = _audit(
        name, source, [check.with_metadata({STAGED_FOR: str(name)}) for check in checks]
    )
    return [audited, _publication(name, spec, audited)]


def _audit(
    table: TableName, staged: dg.AssetKey, specs: list[dg.AssetCheckSpec]
) -> dg.AssetsDefinition:
    @dg.multi_asset_check(name=f"{op_name(staged)}_audit", specs=specs, can_subset=True)
    def checks(
        context: dg.AssetCheckExecutionContext, sentry: SentryResource
    ) -> Iterator[dg.AssetCheckResult]:
        with _leaving_production_untouched(context.op_execution_context, sentry, table):
            assessment = audit(sentry.project, table).tables[0]
        if (
            assessment.held
            and dg.AssetCheckKey(staged, POLICY) in context.selected_asset_check_keys
        ):
            show_untouched(context.op_execution_context, sentry.gate, table)
        results = check_results(
            assessment, staged, None, launchpad_for(sentry.project, context.op_execution_context)
        )
        yield from named(results, context.selected_asset_check_keys)

    return checks


def _publication(
    table: TableName, spec: dg.AssetSpec, audited: dg.AssetsDefinition
) -> dg.AssetsDefinition:
    @dg.multi_asset(name=f"{op_name(spec.key)}_publish", specs=[spec])
    def published(
        context: dg.AssetExecutionContext, sentry: SentryResource
    ) -> dg.MaterializeResult[Any]:
        with _leaving_production_untouched(context.op_execution_context, sentry, table):
            load = last_audit(sentry.project, table)
            publication = publish(sentry.project, load.id)
        if not publication.accepted:
            raise dg.Failure(
                f"{table} was published, but is not accepted. {publication.problem}.",
                allow_retries=False,
            )
        show_audit(context.op_execution_context, sentry.gate, [audited], load)
        return dg.MaterializeResult(
            metadata={"audit": publication.assessment},
            data_version=dg.DataVersion(data_version(publication.snapshot)),
        )

    return published


@contextmanager
def _leaving_production_untouched(
    context: dg.OpExecutionContext, sentry: SentryResource, table: TableName
) -> Iterator[None]:
    """Fail the step on a refusal, but let the checks of production say how production is."""
    with as_step_failure(sentry):
        try:
            yield
        except RefusedError:
            show_untouched(context, sentry.gate, table)
            raise
