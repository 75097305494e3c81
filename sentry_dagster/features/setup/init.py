"""The `init` command, which writes a starter sentry.yml and policy.yml."""

import textwrap
from pathlib import Path

from sentry_dagster.backends import open_backend
from sentry_dagster.backends.base import Backend
from sentry_dagster.config.base import validate
from sentry_dagster.config.load import FILE_NAMES
from sentry_dagster.config.policy import DEFAULT_POLICY
from sentry_dagster.config.settings import SentrySettings
from sentry_dagster.config.yaml_file import parse_yaml
from sentry_dagster.config.yaml_text import inline_yaml
from sentry_dagster.errors import ConfigError, ReadError
from sentry_dagster.features.setup.model import ProposedTable, Starter
from sentry_dagster.model.diff import DiffOptions
from sentry_dagster.model.names import TableName
from sentry_dagster.model.schema import TableSchema
from sentry_dagster.reports.document import visible

_MOST_GUESSES = 2

_BACKENDS = {
    "delta": "type: delta\n  root: {root}  # catalog.schema.table is <root>/catalog/schema/table",
    "databricks": "type: databricks  # credentials and DATABRICKS_WAREHOUSE_ID: unified auth",
    "duckdb": "type: duckdb\n  path: {root}",
}
_CONFIG = """\
{backend}

# observe records every verdict and halts nothing. Change it to enforce once
# `sentry-dagster backtest TABLE` and a few days of `status` show no false alarm.
mode: observe

# Everything that checks these tables must share one ledger. Default: .sentry/ledger.db
# ledger: postgresql://sentry@db.example/sentry

policy: policy.yml

lineage:
  type: {lineage}
  # edges: {{main.sales.orders: [main.sales.daily_revenue, "dashboard:Revenue"]}}
  # owners: {{main.sales.daily_revenue: finance}}
  # tags: {{main.sales.daily_revenue: [certified]}}

tables:
{tables}
"""
_EXAMPLE = """\
  # main.sales.orders:
  #   keys: [order_id]
  #   segment_by: [region]
  #   ignore: [loaded_at]
  #   paths: ["src/orders/**"]"""
_POLICY = """\
# All conditions of a rule must match, and the most severe rule that matches sets the verdict:
# pass < warn < needs_human < block. The last two hold the table. These are the default rules.
"""


def init(
    path: Path, backend: str = "delta", root: str | None = None, schemas: tuple[str, ...] = ()
) -> Starter:
    """Write sentry.yml and policy.yml, never over a file that is there.

    With `schemas`, their tables are listed, and a key is proposed for each.
    """
    if backend not in _BACKENDS:
        raise ConfigError(f"Unknown backend '{backend}'. Choose from: {', '.join(_BACKENDS)}.")
    location = root or ("warehouse.duckdb" if backend == "duckdb" else "lake")
    section = "backend:\n  " + _BACKENDS[backend].format(root=inline_yaml(location))
    tables = _propose(section, path, schemas) if schemas else ()
    lineage = "databricks" if backend == "databricks" else "static"
    entries = "\n".join(map(_entry, tables)) or _EXAMPLE
    files = {
        path: _CONFIG.format(backend=section, lineage=lineage, tables=entries),
        path.with_name("policy.yml"): _POLICY + DEFAULT_POLICY,
    }
    names = FILE_NAMES if path.name in FILE_NAMES else [path.name]
    if present := [str(other) for name in names if (other := path.with_name(name)).exists()]:
        return Starter((), tuple(present), tables)
    written = [file for file, text in files.items() if _create(file, text)]
    return Starter(
        tuple(map(str, written)), tuple(str(f) for f in files if f not in written), tables
    )


def _create(path: Path, text: str) -> bool:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        if path.exists():
            return False
        raise ConfigError(
            f"Cannot write {path}: {error.strerror}. Choose another folder."
        ) from None
    return True


def _propose(section: str, path: Path, schemas: tuple[str, ...]) -> tuple[ProposedTable, ...]:
    document = parse_yaml(section, path, environment=True)
    settings = validate(SentrySettings, document, path, path.absolute().parent)
    backend = open_backend(settings.backend)
    try:
        found = {schema: backend.tables(TableName(schema)) for schema in schemas}
        if empty := [schema for schema, tables in found.items() if not tables]:
            raise ConfigError(f"Found no table in {empty[0]}. Write --schema as catalog.schema.")
        return tuple(_key_of(backend, table) for tables in found.values() for table in tables)
    finally:
        backend.close()


def _key_of(backend: Backend, table: TableName) -> ProposedTable:
    try:
        snapshot = backend.snapshot(table)
        if snapshot is None:
            return ProposedTable(table, (), "it was dropped while being listed")
        schema = backend.schema(snapshot)
        if schema.primary_key:
            return ProposedTable(table, schema.primary_key, "its declared primary key")
        for name in _likely_keys(table, schema)[:_MOST_GUESSES]:
            others = tuple(column.name for column in schema.columns if column.name != name)
            profile = backend.profile(snapshot, DiffOptions(keys=(name,), ignore=others))
            if profile.rows and not (profile.duplicate_keys or profile.null_keys):
                return ProposedTable(table, (name,), f"unique in today's {profile.rows:,} rows")
    except ReadError as error:
        return ProposedTable(table, (), f"not readable: {error}")
    return ProposedTable(table, (), "no key found, so whole rows are compared")


def _likely_keys(table: TableName, schema: TableSchema) -> list[str]:
    """Return the columns that may be a key, best first: `id`, one named after the table,
    other ids.
    """

    def unlike(name: str) -> int:
        stem = name.lower().rpartition("_")[0]
        return 0 if not stem else 1 if stem.removesuffix("y") in table.parts[-1] else 2

    endings = ("id", "key", "pk", "uuid", "sk")
    names = [c.name for c in schema.columns if c.name.lower().rpartition("_")[2] in endings]
    return sorted(names, key=unlike)


def _entry(proposal: ProposedTable) -> str:
    keys = f" {{keys: [{', '.join(map(inline_yaml, proposal.keys))}]}}" if proposal.keys else ""
    why = visible(textwrap.shorten(proposal.why, 120))
    return f"  {inline_yaml(proposal.table)}:{keys}  # {why}"
