"""Every use of Dagster's private API. Its tests are the first to run after an upgrade."""

import copy
import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from collections.abc import Set as AbstractSet
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary

import dagster as dg
from dagster._core.definitions.decorators.op_decorator import DecoratedOpFunction
from dagster._core.definitions.definitions_load_context import DefinitionsLoadContext
from dagster._core.definitions.resolved_asset_deps import resolve_assets_def_deps
from dagster._core.definitions.sensor_definition import SensorType
from dagster._core.execution.context.compute import current_execution_context
from dagster._core.execution.plan.compute import gen_from_async_gen
from dagster._core.execution.plan.compute_generator import validate_and_coerce_op_result_to_iterator
from dagster._core.storage.asset_check_execution_record import AssetCheckExecutionRecordStatus
from dagster._core.storage.legacy_storage import LegacyEventLogStorage
from dagster._record import replace
from dagster._utils.warnings import disable_dagster_warnings

Events = Iterator[Any]
Around = Callable[[dg.OpExecutionContext, Callable[[], Events]], Events]
"""Runs in place of an op's function, which it may call any number of times."""

Instigator = TypeVar("Instigator")

_EVENT = dg.DagsterEventType
_STARTS = {_EVENT.STEP_WORKER_STARTING, _EVENT.STEP_START, _EVENT.STEP_RESTARTED}
_ENDS = {
    *(_EVENT.STEP_SUCCESS, _EVENT.STEP_FAILURE),
    *(_EVENT.STEP_UP_FOR_RETRY, _EVENT.RESOURCE_INIT_FAILURE),
}
_MARK = "__sentry_wrapped__"
# Dagster wants one object for each name, so a node that two assets share is wrapped once.
_wrapped: WeakKeyDictionary[Any, dict[Any, Any]] = WeakKeyDictionary()


# Definitions


@dataclass(frozen=True)
class Wrapping:
    """Each op runs inside `around`, and requires `resource`. `early` ones go first if they can."""

    around: Around
    resource: str
    early: bool = False


def wrap(asset: dg.AssetsDefinition, how: Wrapping, rename: bool = False) -> dg.AssetsDefinition:
    """A copy of the asset with its ops wrapped. Unless it is renamed, step keys stay the same."""
    if is_wrapped(asset):
        return asset
    node = _wrap_node(asset.node_def, how, rename)
    attributes: dict[str, Any] = {**asset.get_attributes_dict(), "node_def": node}
    return type(asset).dagster_internal_init(**attributes)


def is_wrapped(asset: dg.AssetsDefinition) -> bool:
    return all(hasattr(_function(op), _MARK) for op in asset.node_def.iterate_op_defs())


def overwrite(asset: dg.AssetsDefinition, replacement: dg.AssetsDefinition) -> None:
    """Make one definition into another, for all who hold it."""
    asset.__dict__ = dict(replacement.__dict__)


def _wrap_node(node: Any, how: Wrapping, rename: bool) -> Any:
    name = f"{node.name}__guarded{'_early' * how.early}" if rename else node.name
    copies = _wrapped.setdefault(node, {})
    if (name, how) not in copies:
        build = _wrap_graph if isinstance(node, dg.GraphDefinition) else _wrap_op
        copies[name, how] = build(node, name, how)
    return copies[name, how]


def _wrap_op(op: Any, name: str, how: Wrapping) -> Any:
    function = _function(op)

    @functools.wraps(function)
    def compute(*args: Any, **kwargs: Any) -> Any:
        context = current_context()
        op = context.op_def if context else None
        if not (context and op and (op.name == name or _function(op) is compute)):
            return function(*args, **kwargs)  # Called directly, as in a unit test.
        return how.around(context, lambda: _events(context, function(*args, **kwargs)))

    setattr(compute, _MARK, True)
    wrapped = copy.copy(op)
    wrapped._name = name
    wrapped._required_resource_keys = op.required_resource_keys | {how.resource}
    wrapped._tags = {"dagster/priority": "1", **op.tags} if how.early else op.tags
    wrapped._compute_fn = type(op.compute_fn)(compute) if op.is_from_decorator() else compute
    return wrapped


def _wrap_graph(graph: Any, name: str, how: Wrapping) -> Any:
    """Its nodes get new names, since a job may use them too, and their old ones as aliases."""
    nodes = {node.name: _wrap_node(node, how, rename=True) for node in graph.node_defs}
    dependencies: dict[Any, Any] = {dg.NodeInvocation(node.name): {} for node in graph.node_defs}
    for use in graph.dependencies:
        dependencies.pop(dg.NodeInvocation(use.name), None)
    dependencies.update(graph.dependencies)
    return dg.GraphDefinition(
        name,
        description=graph.description,
        node_defs=list(nodes.values()),
        dependencies={
            use._replace(name=nodes[use.name].name, alias=use.alias or use.name): inputs
            for use, inputs in dependencies.items()
        },
        input_mappings=graph.input_mappings,
        output_mappings=graph.output_mappings,
        config=graph.config_mapping,
        tags=graph.tags,
        input_assets=graph.input_assets,
        positional_inputs=graph.positional_inputs,
    )


def _function(op: Any) -> Any:
    compute = op.compute_fn
    return compute.decorated_fn if isinstance(compute, DecoratedOpFunction) else compute


def _events(context: dg.OpExecutionContext, result: Any) -> Events:
    """Whatever an op's function gave back, as the events that Dagster would make of it."""
    step = context.get_step_execution_context()
    if inspect.isasyncgen(result):
        return gen_from_async_gen(step, result)
    if inspect.iscoroutine(result):
        result = step.event_loop.run_until_complete(result)
    return validate_and_coerce_op_result_to_iterator(result, context, context.op_def.output_defs)


def linked_specs(assets: Sequence[dg.AssetsDefinition]) -> list[dg.AssetSpec]:
    """The specs, once Dagster has matched loose dependencies by group or by table name."""
    return [spec for asset in resolve_assets_def_deps(list(assets)) for spec in asset.specs]


def changed(defs: dg.Definitions, **fields: Any) -> dg.Definitions:
    return replace(defs, **fields)


def built_jobs(defs: dg.Definitions) -> list[dg.JobDefinition]:
    """The jobs that hold their own ops, as against those that only select assets."""
    instigators = [*(defs.schedules or ()), *(defs.sensors or ())]
    targets = [target.resolvable_to_job for each in instigators for target in _targets(each)]
    jobs = {id(job): job for job in (*(defs.jobs or ()), *targets)}
    return [job for job in jobs.values() if isinstance(job, dg.JobDefinition)]


def node_names(job: dg.JobDefinition) -> set[str]:
    return {job.graph.name, *(node.name for node in job.all_node_defs)}


def job_asset_keys(job: dg.JobDefinition) -> set[dg.AssetKey]:
    return set(job.asset_layer.executable_asset_keys)


def take_target_assets(instigator: Instigator) -> tuple[Instigator, list[dg.AssetsDefinition]]:
    """A schedule or sensor that only names the assets it was given, and those assets."""
    targets = _targets(instigator)
    assets = [asset for target in targets for asset in target.assets_defs]
    if not assets:
        return instigator, []
    bare = [target._replace(assets_defs=[]) for target in targets]
    instigator = copy.copy(instigator)
    is_schedule = isinstance(instigator, dg.ScheduleDefinition)
    vars(instigator).update({"_target": bare[0]} if is_schedule else {"_targets": bare})
    return instigator, assets


def _targets(instigator: object) -> Sequence[Any]:
    if isinstance(instigator, dg.ScheduleDefinition):
        return [instigator.target]
    return instigator.targets if isinstance(instigator, dg.SensorDefinition) else []


def runs_user_code(sensor: dg.SensorDefinition) -> bool:
    return sensor.sensor_type is SensorType.AUTOMATION


def quietly() -> AbstractContextManager[None]:
    """Without Dagster's warnings of beta features, which the user did not choose."""
    return disable_dagster_warnings()


def location_name() -> str | None:
    """The code location's name, where Dagster itself loaded the definitions."""
    return DefinitionsLoadContext.get().code_location_name


def other_components(context: dg.ComponentLoadContext) -> Iterator[dg.Definitions]:
    """The very definitions that the component tree will merge with this component's."""

    def below(declaration: Any) -> Iterator[dg.Definitions]:
        for child in declaration.iterate_child_component_decls():
            places = [place for place, _ in child.iterate_loc_component_decl_pairs()]
            if context.component_loc in places:
                yield from below(child)
            else:
                yield context.build_defs(child.loc)

    return below(context.component_tree.find_root_decl())


def alone_in_file(context: dg.ComponentLoadContext) -> bool:
    pairs = context.component_tree.find_root_decl().iterate_loc_component_decl_pairs()
    file = context.component_loc.without_instance_key()
    return sum(place != file and place.without_instance_key() == file for place, _ in pairs) <= 1


# Runs


def current_context() -> dg.OpExecutionContext | None:
    context = current_execution_context.get()
    return context.op_execution_context if context else None


def location_assets(source: Any) -> Sequence[dg.AssetsDefinition]:
    """Every asset of the code location, given its repository, a run's job, or their graph."""
    graph = source.asset_layer.asset_graph if isinstance(source, dg.JobDefinition) else source
    graph = getattr(graph, "asset_graph", graph)
    while getattr(graph, "source_asset_graph", graph) is not graph:
        graph = graph.source_asset_graph
    return list(graph.assets_defs)


def tick_of(context: dg.AutomationContext[Any]) -> tuple[object, dg.DagsterInstance]:
    """An object that lasts as long as the condition's tick, and the tick's instance."""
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
    """The definitions that this run executes, each cut down to what is selected."""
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
    """The selected assets that are this step's own outputs, by output name."""
    layer = context.job_def.asset_layer
    names = context.selected_output_names
    keys = {name: layer.get_asset_key_for_node_output(context.op_handle, name) for name in names}
    return {name: key for name, key in keys.items() if key and key in context.selected_asset_keys}


def step_keys(context: dg.OpExecutionContext) -> set[dg.AssetKey]:
    """The selected assets that this step works towards: within a graph, those it feeds."""
    layer = context.job_def.asset_layer
    return {
        key
        for name in context.selected_output_names
        for key in layer.downstream_dep_assets_and_checks(context.op_handle, name)
        if isinstance(key, dg.AssetKey) and key in context.selected_asset_keys
    }


class Narrowed(dg.OpExecutionContext):
    """The context of one call of a step's function, which makes a part of the step's assets."""

    part: dg.AssetsDefinition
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
    """Let the step's function see a smaller selection.

    The object is changed in place, because Dagster collects the function's events from it.
    """
    kind, part = type(context), context.assets_def.subset_for(keys, checks)
    context.__class__ = Narrowed
    vars(context).update(part=part, waiting=waiting)
    try:
        yield
    finally:
        context.__class__ = kind


def without_halting(context: dg.OpExecutionContext, result: dg.AssetCheckResult) -> Events:
    """A blocking check's failure, as red as ever, that does not fail its step."""
    evaluation = result.to_asset_check_evaluation(context.get_step_execution_context())
    name = context.assets_def.get_output_name_for_asset_check_key(evaluation.asset_check_key)
    yield dg.Output(None, name)
    yield replace(evaluation, blocking=False)


def storage_is_local(instance: dg.DagsterInstance) -> bool:
    """Dagster itself stores only in memory and SQLite. Shared storage comes in other packages."""
    storage: Any = instance.event_log_storage
    if isinstance(storage, LegacyEventLogStorage):
        storage = cast("Any", storage)._storage.event_log_storage
    return type(storage).__module__.startswith("dagster.")


# Sensors, and `run`


def repository_of(context: dg.OpExecutionContext) -> dg.RepositoryDefinition | None:
    return context.get_step_execution_context()._execution_data.repository_def


def planned(
    instance: dg.DagsterInstance, run: dg.DagsterRun
) -> tuple[set[dg.AssetKey], set[dg.AssetCheckKey]]:
    """The assets and the checks that a run has set out to execute."""
    kinds = dg.DagsterEventType
    of_type = {kinds.ASSET_MATERIALIZATION_PLANNED, kinds.ASSET_CHECK_EVALUATION_PLANNED}
    entries = instance.all_logs(run.run_id, of_type)
    plans: list[Any] = [entry.get_dagster_event().event_specific_data for entry in entries]
    checks = {
        dg.AssetCheckKey(p.asset_key, p.check_name) for p in plans if hasattr(p, "check_name")
    }
    return {p.asset_key for p in plans if not hasattr(p, "check_name")}, checks


def last_evaluation(
    instance: dg.DagsterInstance, key: dg.AssetCheckKey
) -> tuple[Any, float] | None:
    """A check's latest result and its time. A later run that never reported does not hide it."""
    finished = {AssetCheckExecutionRecordStatus.SUCCEEDED, AssetCheckExecutionRecordStatus.FAILED}
    storage = instance.event_log_storage
    for record in storage.get_asset_check_execution_history(key, limit=1, status=finished):
        if record.event:
            return record.evaluation, record.event.timestamp
    return None


def last_attempt(instance: dg.DagsterInstance, key: dg.AssetKey) -> dg.RunRecord | None:
    """The latest run that set out to materialize the asset."""
    plan = instance.get_latest_planned_materialization_info(key)
    return instance.get_run_record_by_id(plan.run_id) if plan else None


def is_partitioned(repository: Any, key: dg.AssetKey) -> bool:
    return bool(repository.asset_graph.get(key).is_partitioned)


def writer_name(repository: Any, key: dg.AssetKey) -> str | None:
    """The op or graph that materializes an asset, if there is one."""
    node = repository.asset_graph.get(key)
    return str(node.assets_def.node_def.name) if node.is_materializable else None


def job_of(
    repository: Any, assets: AbstractSet[dg.AssetKey], checks: AbstractSet[dg.AssetCheckKey]
) -> dg.JobDefinition:
    """Those assets and checks, as the UI would launch them."""
    job: dg.JobDefinition = repository.get_implicit_global_asset_job_def()
    return job.get_subset(asset_selection=assets, asset_check_selection=checks)


def workspace_targets(path: str) -> dict[str, dict[str, Any]]:
    """How to load each Python code location of a workspace.yaml or pyproject.toml, by name."""
    from dagster._core.workspace.load import location_origins_from_yaml_paths
    from dagster._core.workspace.load_target import get_origins_from_toml

    is_toml = path.endswith(".toml")
    origins = get_origins_from_toml(path) if is_toml else location_origins_from_yaml_paths([path])
    return {
        origin.location_name: cast("Any", origin).loadable_target_origin._asdict()
        for origin in origins
        if not hasattr(origin, "port")
    }


def load_repositories(target: dict[str, Any]) -> list[dg.RepositoryDefinition]:
    """Import a code location, as its server would."""
    from dagster._core.definitions.reconstruct import repository_def_from_target_def
    from dagster._grpc.utils import get_loadable_targets

    names = ("python_file", "module_name", "package_name", "autoload_defs_module_name")
    given = {name: target.get(name) for name in (*names, "working_directory", "attribute")}
    found = get_loadable_targets(**given, resolve_lazy_defs=False)
    return list(filter(None, (repository_def_from_target_def(t.target_definition) for t in found)))
