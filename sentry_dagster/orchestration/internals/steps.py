"""What a step can learn about its run, and how it can change its own context."""

from collections.abc import Iterator, Sequence
from collections.abc import Set as AbstractSet
from contextlib import contextmanager
from typing import Any

import dagster as dg
from dagster._core.definitions.reconstruct import ReconstructableJob
from dagster._core.execution.context.compute import current_execution_context
from dagster._record import replace

from sentry_dagster.orchestration.internals.compatibility import incompatible

Events = Iterator[Any]
ASSET_JOB = "__ASSET_JOB"

_EVENT = dg.DagsterEventType
_STARTS = {_EVENT.STEP_WORKER_STARTING, _EVENT.STEP_START, _EVENT.STEP_RESTARTED}
_ENDS = {
    *(_EVENT.STEP_SUCCESS, _EVENT.STEP_FAILURE),
    *(_EVENT.STEP_UP_FOR_RETRY, _EVENT.RESOURCE_INIT_FAILURE),
}


def current_context() -> dg.OpExecutionContext | None:
    """Return the context of the step that is running, or None outside a step."""
    context = current_execution_context.get()  # The public `get` is slow to raise outside a step.
    return None if context is None else context.op_execution_context


def location_assets(source: Any) -> Sequence[dg.AssetsDefinition]:
    """Return every asset of the code location, including those that a run did not select."""
    return list(location_graph(source).assets_defs)


def location_graph(source: Any) -> Any:
    """Return the code location's asset graph, including the assets that a run did not select.

    `source` is the location's repository, a run's job, or the asset graph of either.
    """
    graph = source.asset_layer.asset_graph if isinstance(source, dg.JobDefinition) else source
    graph = getattr(graph, "asset_graph", graph)
    while graph.source_asset_graph is not graph:
        graph = graph.source_asset_graph
    return graph


def tick_of(context: dg.AutomationContext[Any]) -> tuple[object, dg.DagsterInstance]:
    """Return an object that identifies the automation tick while it lasts, and the instance."""
    return context.asset_graph_view, context.asset_graph_view.instance


def step_key(context: dg.OpExecutionContext) -> str:
    return context.get_step_execution_context().step.key


def is_observable(context: dg.OpExecutionContext, key: dg.AssetKey) -> bool:
    return any(a.is_observable and key in a.keys for a in location_assets(context.job_def))


def add_metadata(
    context: dg.OpExecutionContext, key: dg.AssetKey, metadata: dict[str, str]
) -> None:
    context.get_step_execution_context().add_asset_metadata(metadata, key)


def run_assets(context: dg.OpExecutionContext) -> list[dg.AssetsDefinition]:
    """Return the definitions that this run executes, each reduced to its selected assets."""
    return [node.assets_def for node in context.job_def.asset_layer.data]


def is_being_made(context: dg.OpExecutionContext, keys: AbstractSet[dg.AssetKey]) -> bool:
    """Whether another step of this run has started on one of the assets, and not yet ended."""
    nodes = {
        n.node_handle.name for n in context.job_def.asset_layer.data if n.assets_def.keys & keys
    }
    nodes -= {context.op_handle.path[0]}
    run = context.instance.get_run_by_id(context.run.run_id) if nodes else None
    if run is None or run.is_finished:
        return False
    entries = context.instance.all_logs(run.run_id, of_type={*_STARTS, *_ENDS})
    latest = {entry.step_key: entry.dagster_event_type for entry in entries if entry.step_key}
    return any(kind in _STARTS and step.split(".")[0] in nodes for step, kind in latest.items())


def step_outputs(context: dg.OpExecutionContext) -> dict[str, dg.AssetKey]:
    """Return the selected assets that are this step's own outputs, by output name."""
    layer = context.job_def.asset_layer
    names = context.selected_output_names
    keys = {name: layer.get_asset_key_for_node_output(context.op_handle, name) for name in names}
    return {name: key for name, key in keys.items() if key and key in context.selected_asset_keys}


def step_keys(context: dg.OpExecutionContext) -> set[dg.AssetKey]:
    """Return the selected assets that this step helps to make.

    For an op inside a graph-backed asset, these are the assets that its outputs feed.
    """
    selected = set(context.selected_asset_keys)
    if not selected or isinstance(context.assets_def.node_def, dg.OpDefinition):
        return selected
    layer = context.job_def.asset_layer
    fed_by = layer.downstream_dep_assets_and_checks
    for key in selected:
        # An op that feeds no asset is not guarded, so an empty answer must not be a wrong one.
        last = layer.get_op_output_handle(key)
        if key not in fed_by(last.node_handle, last.output_name):
            raise incompatible(f"it does not say which ops feed {key.to_user_string()}")
    fed = {key for name in context.selected_output_names for key in fed_by(context.op_handle, name)}
    return selected & fed


class Narrowed(dg.OpExecutionContext):
    """A step's context while its function is called for only some of the step's assets."""

    part: dg.AssetsDefinition
    """The step's definition, reduced to the assets and checks of this call."""
    waiting: AbstractSet[dg.AssetKey]
    """The step's assets that neither this call nor an earlier one makes."""

    @property
    def whole(self) -> dg.AssetsDefinition:
        return super().assets_def

    @property
    def assets_def(self) -> dg.AssetsDefinition:
        return self.part

    @property
    def selected_output_names(self) -> AbstractSet[str]:
        return {*self.part.keys_by_output_name, *self.part.check_specs_by_output_name}


@contextmanager
def narrowed(
    context: dg.OpExecutionContext,
    keys: AbstractSet[dg.AssetKey],
    checks: AbstractSet[dg.AssetCheckKey],
    waiting: AbstractSet[dg.AssetKey],
) -> Iterator[None]:
    """Let the step's function see only `keys` and `checks` as selected, within the block.

    The context's class is changed in place. A new context object would not do, because Dagster
    collects the function's logged events from the original and returns that from `get()`.
    """
    kind, part = type(context), context.assets_def.subset_for(keys, checks)
    context.__class__ = Narrowed
    vars(context).update(part=part, waiting=waiting)
    try:
        if any(c.selected_asset_keys != keys for c in (context, dg.AssetExecutionContext.get())):
            raise incompatible(f"the guard cannot leave assets out of {context.op_def.name}")
        yield
    finally:
        context.__class__ = kind


def without_halting(context: dg.OpExecutionContext, result: dg.AssetCheckResult) -> Events:
    """Report a blocking check as failed with its full severity, but let its step succeed."""
    evaluation = result.to_asset_check_evaluation(context.get_step_execution_context())
    name = context.assets_def.get_output_name_for_asset_check_key(evaluation.asset_check_key)
    yield dg.Output(None, name)
    yield replace(evaluation, blocking=False)


def asset_job_of(context: dg.OpExecutionContext) -> ReconstructableJob | None:
    """Return a job of the location's assets that another process can load.

    Returns None if the current run's definitions exist only in this process's memory.
    """
    job = context.get_step_execution_context().job
    if not isinstance(job, ReconstructableJob):
        return None
    return job.repository.get_reconstructable_job(ASSET_JOB)


def repository_of(context: dg.OpExecutionContext) -> dg.RepositoryDefinition | None:
    """Return the repository of the run's code location, or None for a job executed on its own."""
    return context.get_step_execution_context()._execution_data.repository_def
