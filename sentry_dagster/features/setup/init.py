"""The `init` command, which writes a starter sentry.yml and policy.yml, or adds tables."""

import textwrap
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

from sentry_dagster.backends import open_backend
from sentry_dagster.backends.base import Backend
from sentry_dagster.config.base import validate
from sentry_dagster.config.load import FILE_NAMES
from sentry_dagster.config.policy import DEFAULT_POLICY
from sentry_dagster.config.settings import SentrySettings
from sentry_dagster.config.yaml_file import parse_yaml
from sentry_dagster.config.yaml_text import inline_yaml
from sentry_dagster.errors import ConfigError
from sentry_dagster.features.setup.adding import add_entries
from sentry_dagster.features.setup.keys import propose_table
from sentry_dagster.features.setup.model import ProposedTable, Starter
from sentry_dagster.model.names import TableName
from sentry_dagster.project import Project
from sentry_dagster.reports.document import visible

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

    With `schemas`, their tables are listed, each with a key and the columns to ignore.
    """
    if backend not in _BACKENDS:
        raise ConfigError(f"Unknown backend '{backend}'. Choose from: {', '.join(_BACKENDS)}.")
    location = root or ("warehouse.duckdb" if backend == "duckdb" else "lake")
    section = "backend:\n  " + _BACKENDS[backend].format(root=inline_yaml(location))
    tables = _propose(section, path, schemas) if schemas else ()
    lineage = "databricks" if backend == "databricks" else "static"
    entries = "\n".join(f"  {_entry(table)}" for table in tables) or _EXAMPLE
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


def add_tables(project: Project, schemas: Sequence[str]) -> Starter:
    """Add the schemas' unprotected tables to the project's sentry.yml, in observe mode."""
    if not schemas:
        raise ConfigError("--add needs the tables to add. Give --schema CATALOG.SCHEMA.")
    config = project.config
    tables = _tables_in(project.backend(), schemas, config.protects)
    entries = [
        _entry(table, observe=config.table(table.table).mode != "observe") for table in tables
    ]
    if entries:
        add_entries(config.path, entries)
    return Starter((), (), tables, added_to=str(config.path))


def _propose(section: str, path: Path, schemas: tuple[str, ...]) -> tuple[ProposedTable, ...]:
    document = parse_yaml(section, path, environment=True)
    settings = validate(SentrySettings, document, path, path.absolute().parent)
    with closing(open_backend(settings.backend)) as backend:
        return _tables_in(backend, schemas)


def _tables_in(
    backend: Backend, schemas: Sequence[str], skip: Callable[[str], bool] = lambda _: False
) -> tuple[ProposedTable, ...]:
    found = {schema: backend.tables(TableName(schema)) for schema in schemas}
    if empty := [schema for schema, tables in found.items() if not tables]:
        raise ConfigError(f"Found no table in {empty[0]}. Write --schema as catalog.schema.")
    names = dict.fromkeys(table for tables in found.values() for table in tables)
    return tuple(propose_table(backend, table) for table in names if not skip(table))


def _entry(proposal: ProposedTable, observe: bool = False) -> str:
    settings = {
        "keys": [*proposal.keys],
        "ignore": [*proposal.ignore],
        "mode": observe and "observe",
    }
    given = {name: value for name, value in settings.items() if value}
    why = visible(textwrap.shorten(proposal.why, 120))
    return f"{inline_yaml(proposal.table)}:{f' {inline_yaml(given)}' if given else ''}  # {why}"
