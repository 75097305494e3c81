"""A `dbt build` that stops at held models, and still runs each test once its models are built."""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any

import dagster as dg

from sentry_dagster.orchestration.internals import Narrowed

if TYPE_CHECKING:
    from dagster_dbt import DbtCliInvocation, DbtCliResource


def dbt_build(
    context: dg.AssetExecutionContext, dbt: "DbtCliResource", *args: str
) -> "DbtCliInvocation":
    """In place of `dbt.cli(["build", *args], context=context)`, under `protect` or `@guarded`.

    The guard splits the step at protected models, and calls the function for each part. A test
    that spans two parts, such as `relationships`, is kept back here until the later one.

    Example:
        .. code-block:: python

            @dbt_assets(manifest=project.manifest_path)
            def shop(context: dg.AssetExecutionContext, dbt: DbtCliResource):
                yield from dbt_build(context, dbt).stream()
    """
    step = context.op_execution_context
    split = _split_arguments(step) if isinstance(step, Narrowed) else []
    return dbt.cli(["build", *split, *args], context=context)


def _split_arguments(step: Narrowed) -> list[str]:
    """Return the dbt arguments that postpone tests which need a model that is not built yet."""
    whole = step.whole
    specs = [whole.specs_by_key[key] for key in step.waiting]
    if not specs:
        return []
    manifest = specs[0].metadata["dagster_dbt/manifest"].manifest
    early = _early_tests(manifest, {spec.metadata["dagster_dbt/unique_id"] for spec in specs})
    arguments = ["--exclude", " ".join(early)] if early else []
    # When only some checks are selected, dagster-dbt turns indirect selection off, which drops the
    # tests that are not asset checks. Turn it back on, unless the user deselected a check.
    checks = [spec.key for spec in whole.node_check_specs_by_output_name.values()]
    if all(check in whole.check_keys for check in checks if check.asset_key in whole.keys):
        arguments += ["--indirect-selection", "eager"]
    return arguments


def _early_tests(manifest: Mapping[str, Any], waiting: Collection[str]) -> list[str]:
    """The tests that read both a model which is not built yet and something else."""
    return sorted(
        ".".join(node["fqn"]) + ",resource_type:test"
        for node in manifest["nodes"].values()
        if node["resource_type"] == "test"
        and {parent in waiting for parent in node["depends_on"]["nodes"]} == {True, False}
    )
