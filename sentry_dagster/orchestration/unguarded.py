"""Warnings about what `protect` cannot guard in a code location, or cannot find there."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

import dagster as dg

from sentry_dagster.errors import suggest
from sentry_dagster.lineage.graph import ancestors, static_graph
from sentry_dagster.loads.plan import words
from sentry_dagster.model.lineage import Graph
from sentry_dagster.model.names import TableName
from sentry_dagster.model.text import listing
from sentry_dagster.orchestration import internals
from sentry_dagster.orchestration.automation import waiting_assets
from sentry_dagster.orchestration.coverage import TABLE, Coverage
from sentry_dagster.orchestration.guard import subsettable

UpstreamTables = Callable[[set[dg.AssetKey]], Mapping[dg.AssetKey, Collection[str]]]

_KNOWN = (dg.AssetsDefinition, dg.AssetSpec, dg.SourceAsset)


class GateWarning(UserWarning):
    """Something is not guarded, or is not what sentry.yml says."""


def load_warnings(defs: dg.Definitions, coverage: Coverage) -> list[str]:
    """Return the text of each `GateWarning` to issue when the definitions load."""
    return [
        *_unmatched_tables(coverage),
        *_unmatched_patterns(coverage),
        *_unguardable(defs),
        *_writers_that_also_read(coverage),
        *_conditions_without_sensor(defs, coverage),
    ]


def unguarded_readers(source: Any, upstream_tables: UpstreamTables | None = None) -> list[str]:
    """Name the assets of a code location that read a protected table but have no guard.

    These are usually assets that were merged into the definitions after `protect` was called.

    Args:
        source: The location's asset graph, or the job of one of its runs.
        upstream_tables: Finds the tables whose holds should halt each asset. A run asks its gate.
            The default needs no ledger, so it can be used while the location loads.
    """
    assets = internals.location_assets(source)
    readers = (asset for asset in assets if asset.is_materializable and asset.dependency_keys)
    keys = {key for asset in readers if not internals.is_wrapped(asset) for key in asset.keys}
    if not keys:
        return []
    found = upstream_tables(keys) if upstream_tables else _possible_tables(assets, keys)
    return sorted(key.to_user_string() for key in keys if found[key])


def _possible_tables(
    assets: Sequence[dg.AssetsDefinition], keys: set[dg.AssetKey]
) -> dict[dg.AssetKey, set[str]]:
    """Find the checked and the external assets upstream of each key, from definitions alone.

    An external asset counts because it may be downstream of a table that another location checks.
    """
    checked = {spec.asset_key for a in assets for spec in a.check_specs if TABLE in spec.metadata}
    external = {key for asset in assets if not asset.is_materializable for key in asset.keys}
    wanted = {key.to_string() for key in checked | external}
    edges: dict[str, list[str]] = defaultdict(list)
    for spec in (spec for asset in assets for spec in asset.specs):
        for dep in spec.deps:
            edges[dep.asset_key.to_string()].append(spec.key.to_string())
    graph = Graph({node: tuple(readers) for node, readers in edges.items()})
    found = ancestors([graph], (key.to_string() for key in keys), wanted.__contains__)
    return {key: found[key.to_string()] for key in keys}


def _unmatched_tables(coverage: Coverage) -> Iterator[str]:
    """Warn of a protected table that seems to be attached to the wrong asset, or to none."""
    keys = [key.to_user_string() for key in coverage.mentioned]
    entries, loose = coverage.config.settings.tables, []
    for table, key in coverage.keys.items():
        named = "/".join(entries[table].asset_key) if table in entries else ""
        if named and named != key.to_user_string():
            yield (
                f"The asset_key of {table}, {named}, is not its asset. "
                f"Its checks are on {key.to_user_string()}, which names the table."
            )
        elif named and key not in coverage.mentioned:
            yield (
                f"The asset_key of {table}, {named}, matches no asset or dependency, so the "
                f"table's holds halt nothing here. {suggest(named, keys)}".strip()
            )
        elif key not in coverage.mentioned:
            loose.append(table)
    yield from _unused_tables(coverage, loose) if loose else ()


def _unused_tables(coverage: Coverage, tables: Sequence[TableName]) -> Iterator[str]:
    """Warn of tables that no asset writes or reads, each with the asset that it may be.

    A table is let be if it is only observed, if sentry.yml's lineage leads from it to an asset, or
    if other locations share the file. An asset with its very name is still pointed out.
    """
    config, by_word = coverage.config, defaultdict(list)
    for key in coverage.mentioned.keys() - coverage.names.keys():
        for word in _stems(key.path[-1]):
            by_word[word].append(key)
    nodes = [str(table) for key, table in coverage.names.items() if key in coverage.mentioned]
    nodes += [f"asset:{key.to_user_string()}" for key in coverage.defined]
    graph = static_graph(config.settings.lineage)
    feeding = set().union(*ancestors([graph], nodes, set(tables).__contains__).values())
    unknown = []
    for table in tables:
        alike = {key for word in _stems(table.parts[-1]) for key in by_word.get(word, ())}
        likeliest = max(sorted(alike), key=partial(_likeness, table), default=None)
        idle = config.table(table).mode == "enforce" and table not in feeding
        idle = idle and coverage.tables is None
        if likeliest and (idle or likeliest.path[-1].lower() == table.parts[-1]):
            name = likeliest.to_user_string()
            yield (
                f"No asset represents {table}, so its holds halt nothing here. "
                f"If {name} does, set `asset_key: {name}` on the table."
            )
        elif idle:
            unknown.append(str(table))
    if unknown:
        yield (
            f"No asset writes or reads {listing(unknown)}, so a hold there halts nothing here, "
            "unless a catalog's lineage leads to an asset. Set the table's `asset_key`, or add it "
            "to an asset's `deps`."
        )


def _stems(name: str) -> set[str]:
    return {word.removesuffix("s") for word in words(name)}


def _likeness(table: TableName, key: dg.AssetKey) -> list[float]:
    """The share of words that the two have in common: in their last parts, and then in all."""
    names = ((table.parts[-1], key.path[-1]), (" ".join(table.parts), " ".join(key.path)))
    return [len(_stems(a) & _stems(b)) / len(_stems(a) | _stems(b)) for a, b in names]


def _unmatched_patterns(coverage: Coverage) -> Iterator[str]:
    """Warn of globs, exemptions and declared reads in sentry.yml that match nothing.

    A location that checks only some tables is not warned, because it shares sentry.yml with other
    locations, in which the patterns may match.
    """
    if coverage.tables is not None:
        return
    for glob in coverage.config.globs:
        if not any(fnmatchcase(table, glob) for table in coverage.keys):
            yield f"No asset represents a table that matches {glob}, so it protects nothing here."
    keys = [key.to_user_string() for key in coverage.defined]
    gate = coverage.config.settings.gate
    for setting, entries in (("gate.exempt", gate.exempt), ("gate.reads", gate.reads)):
        for glob, tables in entries.items():
            if not any(fnmatchcase(key, glob) for key in keys):
                hint = suggest(glob, keys)
                yield f"{setting} names {glob}, which matches no asset. {hint}".strip()
            for name in tables:
                if name != "*" and not any(fnmatchcase(t, name.lower()) for t in coverage.keys):
                    yield f"{setting} names {name}, which matches no protected table."


def _unguardable(defs: dg.Definitions) -> Iterator[str]:
    """Warn of assets and jobs that were given in a form that cannot be wrapped."""
    for asset in defs.assets or ():
        if not isinstance(asset, _KNOWN):
            yield (
                f"The assets of {getattr(asset, 'unique_id', type(asset).__name__)} are not "
                "guarded: they are built only after loading. Load them as ordinary assets."
            )
    for job in internals.built_jobs(defs):
        if internals.job_asset_keys(job):
            yield (
                f"The job {job.name} is not guarded: it was built with its own copies of the "
                "assets. Define it with define_asset_job."
            )


def _writers_that_also_read(coverage: Coverage) -> Iterator[str]:
    """Warn of an op that writes a protected table and reads it, and cannot be split in between."""
    tables = {key: table for table, key in coverage.keys.items()}
    for asset in coverage.assets:
        if not isinstance(asset, dg.AssetsDefinition) or not asset.is_materializable:
            continue
        if subsettable(asset) or isinstance(asset.node_def, dg.GraphDefinition):
            continue
        read = {
            dep.asset_key for spec in asset.specs for dep in spec.deps if dep.asset_key != spec.key
        }
        if inner := sorted(tables[key] for key in read & asset.keys if key in tables):
            yield (
                f"{asset.node_def.name} both writes and reads {listing(list(inner))} in one call, "
                "so the gate can stop it only when it yields the table's result. Yield that "
                "before reading the table, or set can_subset=True and make no output required."
            )


def _conditions_without_sensor(defs: dg.Definitions, coverage: Coverage) -> Iterator[str]:
    """Warn if `gate_open` is used, but none of the user's automation sensors can evaluate it."""
    sensors = automation_sensors(defs)
    waiting = waiting_assets(coverage.defined.values())
    if waiting and sensors and not any(map(internals.runs_user_code, sensors)):
        yield (
            f"{listing(sorted(key.to_user_string() for key in waiting))} will never be requested: "
            "gate_open() needs an automation sensor with use_user_code_server=True."
        )


def automation_sensors(defs: dg.Definitions) -> list[dg.SensorDefinition]:
    return [s for s in defs.sensors or () if isinstance(s, dg.AutomationConditionSensorDefinition)]
