"""Reading and changing definitions while they load."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, TypeVar

import dagster as dg
from dagster._core.definitions.definitions_load_context import DefinitionsLoadContext
from dagster._core.definitions.resolved_asset_deps import resolve_assets_def_deps
from dagster._core.definitions.sensor_definition import SensorType
from dagster._record import replace
from dagster._utils.warnings import disable_dagster_warnings

from sentry_dagster.orchestration.internals.compatibility import incompatible

Instigator = TypeVar("Instigator")


def linked_specs(assets: Sequence[dg.AssetsDefinition]) -> list[dg.AssetSpec]:
    """Return the assets' specs with their dependencies resolved as Dagster resolves them.

    A dependency may give only part of a key, which Dagster matches by group or by table name.
    """
    return [spec for asset in resolve_assets_def_deps(list(assets)) for spec in asset.specs]


def changed(defs: dg.Definitions, **fields: Any) -> dg.Definitions:
    """Return a copy of the definitions with some fields replaced."""
    return replace(defs, **fields)


def built_jobs(defs: dg.Definitions) -> list[dg.JobDefinition]:
    """Return the jobs that already contain their ops, unlike those that only select assets."""
    instigators = [*(defs.schedules or ()), *(defs.sensors or ())]
    targets = [target.resolvable_to_job for each in instigators for target in _targets(each)]
    jobs = {id(job): job for job in (*(defs.jobs or ()), *targets)}
    return [job for job in jobs.values() if isinstance(job, dg.JobDefinition)]


def node_names(job: dg.JobDefinition) -> set[str]:
    return {job.graph.name, *(node.name for node in job.all_node_defs)}


def job_asset_keys(job: dg.JobDefinition) -> set[dg.AssetKey]:
    return set(job.asset_layer.executable_asset_keys)


def take_target_assets(instigator: Instigator) -> tuple[Instigator, list[dg.AssetsDefinition]]:
    """Separate a schedule or sensor from the assets that it was given as its target.

    Returns a copy that selects those assets by key only, and the assets. They can then be guarded
    like any others.
    """
    targets = _targets(instigator)
    assets = [asset for target in targets for asset in target.assets_defs]
    if not assets:
        return instigator, []
    bare = [target._replace(assets_defs=[]) for target in targets]
    instigator = copy.copy(instigator)
    is_schedule = isinstance(instigator, dg.ScheduleDefinition)
    vars(instigator).update({"_target": bare[0]} if is_schedule else {"_targets": bare})
    if any(target.assets_defs for target in _targets(instigator)):
        raise incompatible("a schedule or sensor kept its unguarded copy of an asset")
    return instigator, assets


def _targets(instigator: object) -> Sequence[Any]:
    if isinstance(instigator, dg.ScheduleDefinition):
        return [instigator.target]
    return instigator.targets if isinstance(instigator, dg.SensorDefinition) else []


def runs_user_code(sensor: dg.SensorDefinition) -> bool:
    """Whether an automation sensor runs in the code location, as `gate_open` requires."""
    return sensor.sensor_type is SensorType.AUTOMATION


def quietly() -> AbstractContextManager[None]:
    """Silence Dagster's warnings about beta features that this package uses, not the user."""
    return disable_dagster_warnings()


def location_name() -> str | None:
    """Return the code location's name, or None if a script or a worker loaded the definitions."""
    return DefinitionsLoadContext.get().code_location_name


def other_components(context: dg.ComponentLoadContext) -> Iterator[dg.Definitions]:
    """Yield the definitions of every other component of the project.

    These are the same objects that Dagster will merge with this component's, not copies.
    """

    def below(declaration: Any) -> Iterator[dg.Definitions]:
        for child in declaration.iterate_child_component_decls():
            places = [place for place, _ in child.iterate_loc_component_decl_pairs()]
            if context.component_loc in places:
                yield from below(child)
            else:
                yield context.build_defs(child.loc)

    return below(context.component_tree.find_root_decl())


def alone_in_file(context: dg.ComponentLoadContext) -> bool:
    """Whether the component being loaded is the only one in its defs.yaml."""
    pairs = context.component_tree.find_root_decl().iterate_loc_component_decl_pairs()
    file = context.component_loc.without_instance_key()
    return sum(place != file and place.without_instance_key() == file for place, _ in pairs) <= 1
