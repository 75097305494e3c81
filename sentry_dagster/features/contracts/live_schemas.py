"""Reads the live schemas as a `Contract`, after working out which database and tables are meant."""

import os
from collections.abc import Sequence
from io import StringIO
from pathlib import Path
from typing import TYPE_CHECKING

from dotenv import dotenv_values

from sentry_dagster.config.yaml_file import read_text
from sentry_dagster.errors import ConfigError, suggest
from sentry_dagster.features.contracts.model import Contract
from sentry_dagster.model.exact_name import ExactName
from sentry_dagster.model.names import TableName

if TYPE_CHECKING:
    from sentry_dagster.project import Project


def read_live(
    project: "Project | None", db_url: str | None = None, schemas: Sequence[str] = ()
) -> Contract:
    """Read the live tables in `schemas`. The default is the protected tables, or PostgreSQL's
    `public`.
    """
    if project and not db_url and _names_tables(project) and not _in_postgres(project, schemas):
        contract = _from_project(project, schemas)
    else:
        contract = _from_postgres(project, db_url, schemas or ["public"], None)
    return not_empty(contract, schemas)


def read_live_like(
    contract: Contract, project: "Project | None", db_url: str | None = None
) -> Contract:
    """Read the live schemas of the tables that a contract covers."""
    if contract.database_type == "postgresql":
        return _from_postgres(project, db_url, contract.schemas, contract)
    if project is None or db_url:
        raise ConfigError(
            "This contract covers the tables of a sentry.yml, not a database at a URL. Name that "
            "file with --config, and leave out --db-url."
        )
    if contract.scope == "schemas":
        return _from_project(project, contract.schemas)
    return _from_project(project, (), [table_at(exact_name) for exact_name in contract.tables])


def not_empty(contract: Contract, schemas: Sequence[str]) -> Contract:
    """Return the contract, or raise if it or one of `schemas` has no tables.

    A wrong URL or a mistyped schema would otherwise give a contract that checks nothing.
    """
    filled = {exact_name.schema.lower() for exact_name in contract.tables}
    empty = [name for name in schemas if name.lower() not in filled]
    if empty or not filled:
        where = ", ".join(empty or contract.schemas) or "what sentry.yml protects"
        raise ConfigError(f"Found no table in {where}. Check the database, and --schemas.")
    return contract


def table_at(exact_name: ExactName) -> TableName:
    return TableName.of(
        *(TableName(exact_name.schema).parts if exact_name.schema else ()), exact_name.table
    )


def _exact_name(table: TableName) -> ExactName:
    *schema, name = table.parts
    return ExactName(str(TableName.of(*schema)) if schema else "", name)


def _names_tables(project: "Project") -> bool:
    """Return whether sentry.yml sets `tables` or `backend`. It may have only `contracts:`
    settings.
    """
    return bool({"tables", "backend"} & project.config.settings.model_fields_set)


def _in_postgres(project: "Project", schemas: Sequence[str]) -> bool:
    """Return whether to read whole PostgreSQL schemas, and not the project's tables.

    A lakehouse schema is told apart by the dot in `catalog.schema`.
    """
    main_is_postgres = project.config.backend().database_url() is not None
    if not schemas:
        return main_is_postgres and not project.config.settings.tables
    return main_is_postgres or (
        bool(_configured_urls(project)) and not any("." in name for name in schemas)
    )


def _from_project(
    project: "Project", schemas: Sequence[str], also: Sequence[TableName] = ()
) -> Contract:
    names = tuple(map(TableName, schemas))
    if names:
        tables = [table for name in names for table in project.backend().tables(name)]
    else:
        tables = list(dict.fromkeys([*project.tables(), *also]))
    found = {}
    for table in tables:
        backend = project.backend(table)
        if snapshot := backend.snapshot(table):
            found[_exact_name(table)] = backend.schema(snapshot)
    main = project.config.backend()
    return Contract(main.type, found, tuple(map(str, names)), "schemas" if names else "tables")


def _from_postgres(
    project: "Project | None", db_url: str | None, schemas: Sequence[str], like: Contract | None
) -> Contract:
    from sentry_dagster.backends.postgres import PostgresBackend

    backend = PostgresBackend(db_url or _database_url(project))
    if like:
        coarse = like.coarse
        also = like.tables if coarse else ()
        return Contract("postgresql", *backend.table_schemas(schemas, views=not coarse, also=also))
    contract = Contract("postgresql", *backend.table_schemas(schemas))
    if missing := [name for name in schemas if name not in contract.schemas]:
        nearest = suggest(missing[0], backend.schemas())
        raise ConfigError(f"There is no schema '{missing[0]}' in {backend.label}. {nearest}")
    return contract


def _configured_urls(project: "Project | None") -> set[str]:
    if project is None:
        return set()
    settings = project.config.settings
    tables = (settings.defaults, *settings.tables.values())
    backends = (settings.backend, *(table.backend for table in tables))
    return {url for backend in backends if backend and (url := backend.database_url())}


def _database_url(project: "Project | None") -> str:
    configured = _configured_urls(project)
    if len(configured) > 1:
        raise ConfigError("sentry.yml names several PostgreSQL databases. Pick one with --db-url.")
    if url := next(iter(configured), None) or os.environ.get("DATABASE_URL"):
        return url
    file = Path(".env")
    if file.is_file() and (
        url := dotenv_values(stream=StringIO(read_text(file))).get("DATABASE_URL")
    ):
        return url
    raise ConfigError(
        "No database to read. Give --db-url, or set DATABASE_URL in the environment or in .env. "
        "For Delta, Databricks or DuckDB tables, list them in a sentry.yml."
    )
