"""`protect` as a component, for projects made with `dg`."""

from dataclasses import replace

import dagster as dg
from pydantic import Field

from sentry_dagster.config.load import FILE_NAMES
from sentry_dagster.errors import ConfigError
from sentry_dagster.orchestration import internals
from sentry_dagster.orchestration.protection import additions, collect_assets, cover, guards
from sentry_dagster.orchestration.translator import SentryTranslator


class SentryComponent(dg.Component, dg.Model, dg.Resolvable):
    """Checks the tables in sentry.yml, and halts the project's assets while one upstream is held.

    It covers everything in the `defs` folder, wherever in that folder it is.

    Example:
        .. code-block:: yaml

            # defs/sentry/defs.yaml
            type: sentry_dagster.SentryComponent
            attributes:
              config: sentry.yml
    """

    config: str = Field(FILE_NAMES[0], description="The path of sentry.yml, from the project root.")
    tables: list[str] | None = Field(
        None,
        description="Names or globs of the tables that this code location checks, when others "
        "share its sentry.yml. By default it checks all.",
    )

    @classmethod
    def get_spec(cls) -> dg.ComponentTypeSpec:
        return dg.ComponentTypeSpec(tags=["data-quality", "databricks", "delta-lake"])

    def get_translator(self) -> SentryTranslator:
        """Override it to change how tables and assets name each other."""
        return SentryTranslator()

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        if not internals.alone_in_file(context):
            raise ConfigError(
                f"SentryComponent shares {context.path}/defs.yaml with another component, which "
                "it could not guard. Give it a folder of its own."
            )
        defs = collect_assets(dg.Definitions.merge(*internals.other_components(context)))
        path = context.project_root / self.config
        # A component can add definitions but cannot replace any. So a table's `AssetSpec` is kept,
        # and each asset is changed in place into its guarded copy.
        coverage = replace(cover(defs, path, self.tables, self.get_translator()), keep_specs=True)
        for asset, guarded in guards(defs, coverage).items():
            internals.overwrite(asset, guarded)
        _require_guards(context)
        return additions(defs, coverage)


def _require_guards(context: dg.ComponentLoadContext) -> None:
    """Ask Dagster for the other components' assets again, and fail if one has no guard."""
    defs = collect_assets(dg.Definitions.merge(*internals.other_components(context)))
    for asset in defs.assets or ():
        if not isinstance(asset, dg.AssetsDefinition):
            continue
        if asset.has_keys and asset.is_materializable and not internals.is_wrapped(asset):
            raise internals.incompatible(f"it loads a copy of {asset.node_def.name} with no guard")
