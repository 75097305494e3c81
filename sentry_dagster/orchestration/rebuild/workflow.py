"""The work of the job `sentry_rebuild`: it runs what is stale below a table, parents first."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import dagster as dg

from sentry_dagster.acceptance.stale import incidents
from sentry_dagster.model.text import count, listing
from sentry_dagster.orchestration import internals
from sentry_dagster.orchestration.rebuild.staleness import Stale, stale_partitions
from sentry_dagster.orchestration.resource import SentryResource
from sentry_dagster.reports.document import plain

REBUILD_TAG = "sentry/rebuild"


@dataclass(frozen=True)
class _Launch:
    """One run of a rebuild: some assets, for one partition if they have partitions."""

    assets: frozenset[dg.AssetKey]
    partition: str | None

    def __str__(self) -> str:
        names = listing(sorted(key.to_user_string() for key in self.assets), 50)
        return names if self.partition is None else f"{names} [{plain(self.partition)}]"


def rebuild(
    context: dg.OpExecutionContext,
    sentry: SentryResource,
    repository: dg.RepositoryDefinition,
    name: str,
    *,
    dry_run: bool,
) -> None:
    """Run every asset and partition below the table that was halted or built from undone data.

    After a run that fails, the others of its stage still run, but the later stages do not.
    """
    table = sentry.project.protected(name)
    sentry.learn(repository)
    sentry.gate.require([table], lead="Nothing was rebuilt.")
    graph = internals.AssetGraph.of(repository, context.instance)
    keys = {key for key in graph.in_order() if graph.definition(key).is_materializable}
    below = {key for key, tables in sentry.gate.upstream(keys).items() if table in tables}
    writers = {key for key in keys if sentry.gate.table(key) == table}
    ended = incidents(sentry.project, table)
    stale = stale_partitions(graph, context.instance, writers, below, ended)
    stages = list(_stages(graph, stale))
    due = "; ".join(str(launch) for stage in stages for launch in stage)
    context.log.info(f"To rebuild below {plain(table)}: {due or 'nothing'}.")
    metadata: dict[str, Any] = {"assets": due}
    site = sentry.project.config.settings.dagster_url
    for stage in [] if dry_run else stages:
        failed = []
        for launch in stage:
            result = _execute(context, repository, graph, launch, str(table))
            metadata[f"run of {launch}"] = dg.MetadataValue.dagster_run(result.run_id)
            link = f"{site.rstrip('/')}/runs/{result.run_id}" if site else f"run {result.run_id}"
            context.log.info(f"{'Rebuilt' if result.success else 'Failed'}: {launch}, in {link}")
            failed += [] if result.success else [result.run_id]
        if failed:
            raise dg.Failure(
                f"The rebuild failed in {count(len(failed), 'run')}: {listing(failed, 5)}. Fix the "
                "cause and launch this job again. It will run only what is still stale.",
                metadata=metadata,
                allow_retries=False,
            )
    context.add_output_metadata(metadata)


def _stages(graph: internals.AssetGraph, stale: Stale) -> Iterator[list[_Launch]]:
    """Group the stale assets into runs, in stages that each read only from earlier stages.

    An asset shares its parent's run if both are stale and each partition reads the same partition.
    """

    def waits_for(key: dg.AssetKey, parent: dg.AssetKey) -> bool:
        return parent in stale and not (key in stale and graph.maps_to_same_key(key, parent))

    depth: dict[dg.AssetKey, int] = {}
    for key in graph.in_order():
        parents = graph.parents(key) - {key}
        depth[key] = max((depth[p] + waits_for(key, p) for p in parents), default=0)
    for number in sorted({depth[key] for key in stale}):
        groups: dict[internals.Partitioning | None, list[dg.AssetKey]] = defaultdict(list)
        for key in (key for key in depth if key in stale and depth[key] == number):
            groups[graph.partitions(key)].append(key)
        yield [launch for keys in groups.values() for launch in _launches(graph, stale, keys)]


def _launches(
    graph: internals.AssetGraph, stale: Stale, keys: list[dg.AssetKey]
) -> Iterator[_Launch]:
    """Yield a run for each stale partition of assets that have the same partitions, oldest first.

    An asset that cannot be made alone brings the other assets of its multi-asset with it.
    """
    definition = graph.partitions(keys[0])
    partitions: list[str | None] = [*graph.partition_keys(definition)] if definition else [None]
    for partition in partitions:
        if due := {key for key in keys if partition in stale[key]}:
            whole = [asset for asset in map(graph.definition, due) if not asset.can_subset]
            yield _Launch(frozenset(due.union(*(asset.keys for asset in whole))), partition)


def _execute(
    context: dg.OpExecutionContext,
    repository: dg.RepositoryDefinition,
    graph: internals.AssetGraph,
    launch: _Launch,
    table: str,
) -> Any:
    """Carry out one run on the code location's executor, and wait for its result."""
    definition = next(filter(None, map(graph.partitions, launch.assets)), None)
    options: dict[str, Any] = {
        "instance": context.instance,
        "asset_selection": list(launch.assets),
        "run_config": {"loggers": context.run.run_config.get("loggers", {})},
        "tags": {REBUILD_TAG: table, **internals.partition_tags(definition, launch.partition)},
        "raise_on_error": False,
    }
    if job := internals.asset_job_of(context):
        return dg.execute_job(job, **options)
    assets = internals.location_assets(repository)
    checks = {c for asset in assets for c in asset.check_keys if c.asset_key in launch.assets}
    return internals.job_of(repository, launch.assets, checks).execute_in_process(**options)
