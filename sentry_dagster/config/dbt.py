"""Table names, keys and asset keys from dbt's manifest.json."""

import json
from pathlib import Path
from typing import Any

from sentry_dagster.config.tables import TableSettings
from sentry_dagster.config.yaml_file import read_text
from sentry_dagster.errors import ConfigError
from sentry_dagster.model.names import TableName

MAX_MANIFEST_BYTES = 1_000_000_000

Manifest = dict[str, Any]


def read_manifest(path: Path) -> Manifest:
    remedy = "Run `dbt parse`, and point `dbt_manifest` at target/manifest.json."
    if not path.is_file():
        raise ConfigError(f"There is no dbt manifest at {path}. {remedy}")
    try:
        manifest = json.loads(read_text(path, MAX_MANIFEST_BYTES))
    except (json.JSONDecodeError, RecursionError) as error:
        raise ConfigError(f"{path} is not valid JSON ({error}). {remedy}") from None
    if not isinstance(manifest, dict) or not isinstance(manifest.get("nodes"), dict):
        raise ConfigError(f"{path} is not a dbt manifest. {remedy}")
    return manifest


def table_of(node: dict[str, Any]) -> TableName | None:
    """The table that a manifest node builds, if it builds one."""
    if node.get("resource_type") not in ("model", "seed", "snapshot"):
        return None
    if node.get("config", {}).get("materialized") == "ephemeral":
        return None
    parts = (node.get("database"), node.get("schema"), node.get("alias") or node["name"])
    return TableName.of(*filter(None, parts))


def dbt_tables(manifest: Manifest) -> dict[TableName, TableSettings]:
    """What the manifest says of each table."""
    tested = _tested_keys(manifest)
    found = {}
    for name, node in manifest["nodes"].items():
        if table := table_of(node):
            keys = _keys(node) or tested.get(name)  # None leaves the key to `defaults`.
            found[table] = TableSettings.model_validate(
                {"keys": keys, "asset_key": _asset_key(node)}
            )
    return found


def _keys(node: dict[str, Any]) -> tuple[str, ...]:
    """A declared primary key, else an incremental model's `unique_key`.

    A snapshot repeats its `unique_key` by design, and has a row id of its own.
    """
    config = node.get("config", {})
    if node["resource_type"] == "snapshot":
        return ((config.get("snapshot_meta_column_names") or {}).get("dbt_scd_id") or "dbt_scd_id",)
    for constraint in node.get("constraints") or ():
        if constraint.get("type") == "primary_key":
            return tuple(constraint["columns"])
    for name, column in node.get("columns", {}).items():
        if any(c.get("type") == "primary_key" for c in column.get("constraints") or ()):
            return (name,)
    key = config.get("unique_key") or ()
    keys = tuple(part.strip() for part in (key.split(",") if isinstance(key, str) else key))
    # `unique_key` may be an expression, and under delete+insert it names a batch, not a row.
    by_row = config.get("incremental_strategy") in (None, "merge")
    return keys if by_row and all(name.isidentifier() for name in keys) else ()


def _tested_keys(manifest: Manifest) -> dict[str, tuple[str, ...]]:
    """For each model, the columns of an unfiltered uniqueness test, not-null ones first."""
    unique: dict[str, list[tuple[str, ...]]] = {}
    required: set[tuple[str, str]] = set()
    for node in manifest["nodes"].values():
        test, model = node.get("test_metadata") or {}, node.get("attached_node")
        if not model or node.get("config", {}).get("where"):
            continue
        column = node.get("column_name") or ""
        if test.get("name") == "unique" and column.isidentifier():
            unique.setdefault(model, []).append((column,))
        elif test.get("name") == "unique_combination_of_columns":
            unique.setdefault(model, []).append(tuple(test["kwargs"]["combination_of_columns"]))
        elif test.get("name") == "not_null":
            required.add((model, column))
    return {
        model: min(keys, key=lambda key: (any((model, c) not in required for c in key), key))
        for model, keys in unique.items()
    }


def _asset_key(node: dict[str, Any]) -> tuple[str, ...]:
    """The key that dagster-dbt gives the node unless its translator is replaced."""
    config = node.get("config", {})
    own = ((config.get("meta") or node.get("meta") or {}).get("dagster") or {}).get("asset_key")
    if own:
        return (own,) if isinstance(own, str) else tuple(own)
    if node.get("version"):
        return (node["alias"],)
    return (config["schema"], node["name"]) if config.get("schema") else (node["name"],)
