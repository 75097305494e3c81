"""Which checks a table has, and under what names.

A user's own check keeps its name. Where it has one of ours, such as `freshness`, ours steps aside
and becomes `sentry_freshness`. Only `policy` is always ours. Results are built under the plain
names, and `named` renames them.
"""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

import dagster as dg

from sentry_dagster.config.load import Config
from sentry_dagster.model.names import TableName
from sentry_dagster.orchestration.coverage import TABLE, Coverage
from sentry_dagster.orchestration.freshness import FRESHNESS
from sentry_dagster.orchestration.results import ASSERTIONS, CHECKS, POLICY

PREFIX = "sentry_"
ALWAYS = ("key_diff", "schema_drift", "duplicate_keys", POLICY)
"""Every protected table has checks of exactly these names, so they mark its asset."""


def check_specs(
    config: Config, tables: dict[TableName, dg.AssetKey], assets: Iterable[Any], live: bool = True
) -> dict[TableName, list[dg.AssetCheckSpec]]:
    """Return each table's checks, named so as not to clash with any check among `assets`.

    Unless they are for the `live` table, they judge a staged load, which cannot be late.
    """
    taken = {spec.key for spec in _specs(assets) if TABLE not in spec.metadata}
    everywhere = [config.table(table).assertions for table in {*tables, *config.protected()}]
    parents = {assertion.parent for assertions in everywhere for assertion in assertions}

    def applies(table: TableName, name: str) -> bool:
        settings = config.table(table)
        if name == FRESHNESS:
            return live and settings.watches_freshness
        return name != ASSERTIONS or bool(settings.assertions) or table in parents

    def spec(table: TableName, key: dg.AssetKey, name: str) -> dg.AssetCheckSpec:
        steps_aside = name != POLICY and dg.AssetCheckKey(key, name) in taken
        own = PREFIX + name if steps_aside else name
        fresh_within = config.table(table).fresh_within
        holds = name == POLICY or (name == FRESHNESS and bool(fresh_within and fresh_within.hold))
        marked = {TABLE: str(table)} if live else {}
        return dg.AssetCheckSpec(
            own, asset=key, description=CHECKS[name], blocking=holds, metadata=marked
        )

    return {
        table: [spec(table, key, name) for name in CHECKS if applies(table, name)]
        for table, key in tables.items()
    }


def check_keys(coverage: Coverage, tables: Iterable[TableName]) -> list[dg.AssetCheckKey]:
    """The checks of these tables: those among the assets, or else those that would be added."""
    wanted = {table: coverage.keys[table] for table in tables}
    defined = [spec.key for spec in _specs(coverage.assets) if spec.metadata.get(TABLE) in wanted]
    lacking = {table: key for table, key in wanted.items() if table not in coverage.checked}
    added = check_specs(coverage.config, lacking, coverage.assets).values() if lacking else ()
    return [*defined, *(spec.key for specs in added for spec in specs)]


def ours_among(
    checks: Collection[dg.AssetCheckKey], key: dg.AssetKey
) -> dict[str, dg.AssetCheckKey]:
    """Find our checks of one asset by their names alone. Each is under its plain name."""
    candidates = ((n, dg.AssetCheckKey(key, prefix + n)) for n in CHECKS for prefix in ("", PREFIX))
    return {name: check for name, check in candidates if check in checks}


def named(
    results: Iterable[dg.AssetCheckResult], checks: Collection[dg.AssetCheckKey]
) -> Iterator[dg.AssetCheckResult]:
    """Yield the results that belong to some of our `checks`, each under that check's name."""
    for result in results:
        assert result.asset_key
        if check := ours_among(checks, result.asset_key).get(result.check_name or ""):
            yield dg.AssetCheckResult(
                asset_key=check.asset_key,
                check_name=check.name,
                passed=result.passed,
                severity=result.severity,
                description=result.description,
                metadata=result.metadata,
            )


def _specs(assets: Iterable[Any]) -> Iterator[dg.AssetCheckSpec]:
    return (s for a in assets if isinstance(a, dg.AssetsDefinition) for s in a.check_specs)
