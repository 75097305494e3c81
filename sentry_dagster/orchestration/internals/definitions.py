"""Wrapping assets, and reading definitions while they load."""

import copy
import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import dagster as dg
from dagster._core.definitions.decorators.op_decorator import DecoratedOpFunction
from dagster._core.definitions.definitions_load_context import DefinitionsLoadContext
from dagster._core.definitions.resolved_asset_deps import resolve_assets_def_deps
from dagster._core.definitions.sensor_definition import SensorType
from dagster._core.errors import DagsterExecutionStepExecutionError
from dagster._core.execution.plan.compute import gen_from_async_gen
from dagster._core.execution.plan.compute_generator import validate_and_coerce_op_result_to_iterator
from dagster._core.execution.plan.utils import op_execution_error_boundary
from dagster._record import replace
from dagster._utils.warnings import disable_dagster_warnings

from sentry_dagster.orchestration.internals.steps import Events, Narrowed, current_context

Around = Callable[[dg.OpExecutionContext, Callable[[], Events]], Events]
"""Runs in place of an op's function, which it may call any number of times."""

Instigator = TypeVar("Instigator")

_RESULTS = (dg.MaterializeResult, dg.AssetCheckResult)
_MARK = "__sentry_wrapped__"
# Dagster wants one object for each name, so a node that two assets share is wrapped once.
_wrapped: WeakKeyDictionary[Any, dict[Any, Any]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Wrapping:
    """Each op runs inside `around`, and requires `resource`. `early` ones go first if they can.

    A step that has inputs to load calls `before_inputs` first.
    """

    around: Around
    resource: str
    early: bool = False
    before_inputs: Callable[[dg.OpExecutionContext], None] = lambda _: None


class _LoadsLast(dg.OpDefinition):
    """Dagster has no hook before a step's inputs, but asks the op about each before loading it."""

    def input_def_named(self, name: str) -> Any:
        found, context = super().input_def_named(name), current_context()
        loading = context and context.op_def is self and not found.dagster_type.is_nothing
        if context and loading and _MARK not in vars(context):
            vars(context)[_MARK] = True
            step = context.get_step_execution_context()
            with op_execution_error_boundary(
                DagsterExecutionStepExecutionError,
                lambda: f"Error occurred before loading the inputs of {step.describe_op()}:",
                step,
                step_key=step.step.key,
                op_def_name=self.name,
                op_name=step.op.name,
            ):
                getattr(_function(self), _MARK).before_inputs(context)
        return found

    def with_replaced_properties(self, *args: Any, **kwargs: Any) -> dg.OpDefinition:
        return _loading_last(super().with_replaced_properties(*args, **kwargs))


def wrap(asset: dg.AssetsDefinition, how: Wrapping, rename: bool = False) -> dg.AssetsDefinition:
    """A copy of the asset with its ops wrapped. Unless it is renamed, step keys stay the same."""
    if is_wrapped(asset):
        return asset
    node = _wrap_node(asset.node_def, how, rename)
    attributes: dict[str, Any] = {**asset.get_attributes_dict(), "node_def": node}
    return type(asset).dagster_internal_init(**attributes)


def is_wrapped(asset: dg.AssetsDefinition) -> bool:
    return all(hasattr(_function(op), _MARK) for op in asset.node_def.iterate_op_defs())


def streams(op: dg.OpDefinition) -> bool:
    """Whether the op's function is still running when it gives its first result."""
    function = inspect.unwrap(_function(op))
    return inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)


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

    setattr(compute, _MARK, how)
    wrapped: Any = _loading_last(copy.copy(op))
    wrapped._name = name
    wrapped._required_resource_keys = op.required_resource_keys | {how.resource}
    wrapped._tags = {"dagster/priority": "1", **op.tags} if how.early else op.tags
    wrapped._compute_fn = type(op.compute_fn)(compute) if op.is_from_decorator() else compute
    return wrapped


def _loading_last(op: dg.OpDefinition) -> dg.OpDefinition:
    """An op of someone else's class keeps that class, and loads its inputs first."""
    if type(op) is dg.OpDefinition:
        op.__class__ = _LoadsLast
    return op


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
    parts = result if isinstance(result, tuple) else (result,)
    if isinstance(context, Narrowed) and all(isinstance(p, _RESULTS) for p in parts):
        return (part for part in parts)  # Dagster would want one for each output.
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
