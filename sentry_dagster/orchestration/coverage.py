"""Which asset represents which protected table, worked out from definitions alone."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

import dagster as dg

from sentry_dagster.config.load import Config
from sentry_dagster.errors import ConfigError, suggest
from sentry_dagster.model.names import TableName
from sentry_dagster.orchestration.config_reuse import current_config
from sentry_dagster.orchestration.translator import SentryTranslator

ConfigSource = Config | str | os.PathLike[str] | None

TABLE = "sentry/table"
"""The metadata by which a check names its table."""
OUTSIDE = "sentry/outside"
"""The metadata key that marks an asset drawn from catalog lineage, which is only for display."""


def as_config(source: ConfigSource) -> Config:
    return source if isinstance(source, Config) else current_config(source)


@dataclass(frozen=True)
class Coverage:
    """The protected tables of one code location, beside the assets that it already has.

    `tables` are names or globs of those that it checks. None means all.
    """

    config: Config
    assets: Sequence[Any]
    translator: SentryTranslator
    tables: Sequence[str] | None = None
    keep_specs: bool = False
    """Whether a table's `AssetSpec` must be left as it is, because a component cannot replace it.
    """

    @classmethod
    def of(
        cls,
        config: ConfigSource,
        assets: Iterable[Any] = (),
        translator: SentryTranslator | None = None,
        tables: Iterable[str] | None = None,
    ) -> "Coverage":
        chosen = None if tables is None else [tables] if isinstance(tables, str) else list(tables)
        own = [a for a in assets if not any(OUTSIDE in spec.metadata for spec in specs_of(a))]
        return cls(as_config(config), own, translator or SentryTranslator(), chosen)

    @cached_property
    def keys(self) -> dict[TableName, dg.AssetKey]:
        """The asset of each table that this location checks."""
        if self.tables is None:
            return self._all_keys
        chosen: set[TableName] = set()
        for glob in self.tables:
            matched = {t for t in self._all_keys if t == glob or fnmatchcase(t, glob.lower())}
            if not matched:
                raise ConfigError(
                    f"`tables` has '{glob}', which matches no table that {self.config.path} "
                    f"protects. {suggest(glob, self._all_keys)}"
                )
            chosen |= matched
        return {table: key for table, key in self._all_keys.items() if table in chosen}

    @cached_property
    def recorded(self) -> set[TableName]:
        """The tables that get a generated asset, which records the table's version when it is run.

        These are the tables with no asset, or with only an `AssetSpec`, which the new asset
        replaces. A partitioned spec is kept, because as a materializable asset its partitions would
        have to match those of every job that selects all assets.
        """
        spec_only = {
            a.key for a in self.assets if isinstance(a, dg.AssetSpec) and not a.partitions_def
        }
        taken = self.defined.keys() if self.keep_specs else self.defined.keys() - spec_only
        return {table for table, key in self.keys.items() if key not in taken}

    def with_assets(self, added: Sequence[dg.AssetsDefinition]) -> "Coverage":
        """Return a copy that also has the `added` assets, in place of any specs with their keys."""
        keys = {key for asset in added for key in asset.keys}
        kept = [a for a in self.assets if not (isinstance(a, dg.AssetSpec) and a.key in keys)]
        return replace(self, assets=[*kept, *added])

    @cached_property
    def names(self) -> dict[dg.AssetKey, TableName]:
        """The table of each asset that represents one, protected or not."""
        return {**self._declared, **{key: table for table, key in self._all_keys.items()}}

    @cached_property
    def defined(self) -> dict[dg.AssetKey, dg.AssetSpec]:
        return {spec.key: spec for asset in self.assets for spec in specs_of(asset)}

    @cached_property
    def mentioned(self) -> dict[dg.AssetKey, dg.AssetSpec]:
        """The assets that are defined, and those that are only depended on."""
        deps = (dep for spec in self.defined.values() for dep in spec.deps)
        loose = sorted(
            (dep for dep in deps if dep.asset_key not in self.defined),
            key=lambda dep: bool(dep.metadata),
        )
        stubs = {dep.asset_key: dg.AssetSpec(dep.asset_key, metadata=dep.metadata) for dep in loose}
        return {**self.defined, **stubs}

    @cached_property
    def checked(self) -> dict[TableName, dg.AssetKey]:
        """The tables whose checks are among the assets already."""
        defined = (a for a in self.assets if isinstance(a, dg.AssetsDefinition) and not a.has_keys)
        # All of a table's checks are in one definition, which has nothing else.
        specs = (iter(asset.node_check_specs_by_output_name.values()) for asset in defined)
        first = filter(None, (next(each, None) for each in specs))
        return {TableName(s.metadata[TABLE]): s.asset_key for s in first if TABLE in s.metadata}

    @cached_property
    def _declared(self) -> dict[dg.AssetKey, TableName]:
        """The table that the translator gives for each asset, where it gives one."""
        names = {key: self.translator.get_table_name(spec) for key, spec in self.mentioned.items()}
        return {key: TableName(name) for key, name in names.items() if name}

    @cached_property
    def _all_keys(self) -> dict[TableName, dg.AssetKey]:
        """The asset of every protected table, whether or not this location checks it."""
        key_by_table: dict[TableName, dg.AssetKey] = {}
        for key, table in self._declared.items():
            key_by_table.setdefault(table, key)
        tables = self.config.protected([*key_by_table, *self.checked])
        keys = {table: self._key(table, key_by_table) for table in tables}
        seen: dict[dg.AssetKey, TableName] = {}
        for table, key in keys.items():
            if seen.setdefault(key, table) != table:
                raise ConfigError(
                    f"{seen[key]} and {table} both have the asset {key.to_user_string()}. "
                    f"Give each its own `asset_key` in {self.config.path}."
                )
        return keys

    def _key(self, table: TableName, key_by_table: Mapping[TableName, dg.AssetKey]) -> dg.AssetKey:
        path = self.config.table(table).asset_key
        named = dg.AssetKey(path) if path else None
        return (
            self.checked.get(table)
            or (named if named in self.mentioned else None)
            or key_by_table.get(table)
            or named
            or self.translator.get_asset_key(table)
        )


def specs_of(asset: object) -> Iterable[dg.AssetSpec]:
    """The specs of anything that `Definitions` takes as an asset, if they can be known yet."""
    if isinstance(asset, dg.AssetsDefinition):
        return asset.specs
    if isinstance(asset, dg.AssetSpec):
        return [asset]
    if isinstance(asset, dg.SourceAsset):
        return [dg.AssetSpec(asset.key, metadata=asset.raw_metadata, group_name=asset.group_name)]
    return []
