"""How tables and Dagster assets name each other."""

import re

import dagster as dg

from sentry_dagster.config.load import Config
from sentry_dagster.errors import ConfigError
from sentry_dagster.model.names import TableName

TABLE_NAME = "dagster/table_name"
DATA_VERSION = "dagster/data_version"
_KINDS = {
    "delta": {"deltalake"},
    "databricks": {"databricks", "deltalake"},
    "spark": {"spark", "deltalake"},
    "duckdb": {"duckdb"},
    "postgres": {"postgres"},
}


class SentryTranslator:
    """Maps between tables and assets. Subclass it to follow your own conventions."""

    def get_table_name(self, spec: dg.AssetSpec) -> TableName | None:
        """The table that an asset represents: its `dagster/table_name`, or its three-part key."""
        name = spec.metadata.get(TABLE_NAME)
        name = name.value if isinstance(name, dg.MetadataValue) else name
        if not isinstance(name, str):
            return TableName.of(*spec.key.path) if len(spec.key.path) == 3 else None
        try:
            return TableName(name.replace('"', "`"))
        except ConfigError:
            return None

    def get_asset_key(self, table: TableName) -> dg.AssetKey:
        """The key of a table that has no `asset_key`, and that no asset represents."""
        return dg.AssetKey([re.sub(r"[^\w-]", _escape, p, flags=re.ASCII) for p in table.parts])

    def get_asset_spec(self, table: TableName, key: dg.AssetKey, config: Config) -> dg.AssetSpec:
        """The asset for a table that nothing in Dagster writes."""
        lineage = config.settings.lineage
        owner = lineage.owners.get(table)
        return dg.AssetSpec(
            key,
            description="Written outside Dagster. Materializing it records the table's version.",
            group_name="protected_tables",
            owners=[_owner(owner)] if owner else [],
            tags={_tag(name): _tag(value) for name, value in lineage.tags.get(table, {}).items()},
            kinds=_KINDS[config.backend(table).type],
            metadata={TABLE_NAME: str(table)},
        )


def _escape(match: re.Match[str]) -> str:
    return f"_{ord(match[0]):x}_"


def _owner(name: str) -> str:
    """Dagster knows email addresses and teams."""
    if re.fullmatch(r"[\w.%+-]+@[A-Za-z0-9.-]+\.[A-Za-z]{2,}", name, re.ASCII):
        return name
    return "team:" + re.sub(r"\W", "_", name.removeprefix("team:"), flags=re.ASCII)


def _tag(text: str) -> str:
    return re.sub(r"[^\w.-]", "_", text, flags=re.ASCII)[:63]
