"""Contracts: taken from a database, kept in a lock file, and checked against what is live."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from io import StringIO
from pathlib import Path
from typing import TYPE_CHECKING

from dotenv import dotenv_values

from sentry_dagster.config.backends import PostgresSettings
from sentry_dagster.config.base import validate
from sentry_dagster.config.contracts import ContractSettings
from sentry_dagster.config.yaml_file import parse_yaml, read_text
from sentry_dagster.errors import ConfigError, suggest
from sentry_dagster.model.contract import Contract, Drift, Place
from sentry_dagster.model.names import TableName
from sentry_dagster.model.schema import SchemaChange, TableSchema
from sentry_dagster.schema.declaration import promised_schema
from sentry_dagster.schema.drift import compare_contracts, table_drift
from sentry_dagster.schema.driftbrake import sharpen
from sentry_dagster.schema.lock import format_lock, parse_lock
from sentry_dagster.workflows.declarations import is_reference, load_declarations

if TYPE_CHECKING:
    from sentry_dagster.workflows.project import Project

LIVE = "the live schemas"
MAX_LOCK_BYTES = 200_000_000
_COARSE = (
    "driftbrake's lock files do not record time zones, array elements, enum values or domains, so "
    "a change to those cannot be seen. `sentry-dagster contract update` records them."
)


def read_lock(path: Path) -> Contract:
    if not path.exists():
        raise ConfigError(
            f"There is no contract at {path}. Check the path, or write one with "
            "`sentry-dagster contract init`."
        )
    return parse_lock(read_text(path, MAX_LOCK_BYTES), path)


def write_lock(path: Path, contract: Contract) -> None:
    """Replace the file in one step, so that a failed write leaves the old contract whole."""
    target = path.resolve()
    draft = target.with_name(f".{target.name}.{os.getpid()}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        draft.write_text(format_lock(contract), encoding="utf-8", newline="\n")
        draft.replace(target)
    except OSError as error:
        with suppress(OSError):
            draft.unlink()
        raise ConfigError(f"Cannot write {path}: {error.strerror}. Give another path.") from None


def contract_settings(project: "Project | None", policy: Path | None = None) -> ContractSettings:
    """The settings in a file of their own, or else the project's."""
    if policy:
        document = parse_yaml(read_text(policy), policy)
        return validate(ContractSettings, document, policy, policy.parent)
    return project.config.settings.contracts if project else ContractSettings()


def take_contract(
    project: "Project | None", db_url: str | None = None, schemas: Sequence[str] = ()
) -> Contract:
    """What is live now: those schemas, or else the project's protected tables, or `public`."""
    if project and not db_url and _names_tables(project) and not _in_postgres(project, schemas):
        contract = _from_project(project, schemas)
    else:
        contract = _from_postgres(project, db_url, schemas or ["public"], None)
    return _not_empty(contract, schemas)


def take_like(contract: Contract, project: "Project | None", db_url: str | None = None) -> Contract:
    """What is live now, of the tables that a contract covers."""
    if contract.database_type == "postgresql":
        return _from_postgres(project, db_url, contract.schemas, contract)
    if project is None or db_url:
        raise ConfigError(
            "This contract covers the tables of a sentry.yml, not a database at a URL. Name that "
            "file with --config, and leave out --db-url."
        )
    if contract.scope == "schemas":
        return _from_project(project, contract.schemas)
    return _from_project(project, (), [_name(place) for place in contract.tables])


def drift(
    expected: Contract,
    actual: Contract,
    labels: tuple[str, str],
    settings: ContractSettings,
    project: "Project | None" = None,
) -> Drift:
    """Compare two contracts, which the report calls by `labels`."""
    found = compare_contracts(expected, actual, settings, _renames(project, expected))
    changed = {table: changes for table, changes in found.items() if changes}
    notes = (_COARSE,) if expected.coarse or actual.coarse else ()
    return Drift(*labels, len(found), changed, notes)


def update_lock(
    path: Path,
    project: "Project | None",
    db_url: str | None,
    schemas: Sequence[str],
    settings: ContractSettings,
) -> Drift:
    """Rewrite a lock file from what is live, and return what that accepted."""
    old = read_lock(path)
    covered = replace(old, schemas=tuple(schemas), scope="schemas") if schemas else old
    live = _not_empty(take_like(replace(covered, coarse=False), project, db_url), schemas)
    seen = take_like(covered, project, db_url) if old.coarse else live
    accepted = drift(old, seen, (str(path), LIVE), settings, project)
    write_lock(path, live)
    return replace(accepted, notes=())


def contract_drift(
    project: "Project", table: TableName, schema: TableSchema
) -> tuple[SchemaChange, ...]:
    """How a protected table's schema differs from the contract that its settings name."""
    config = project.config
    expected = _promised(project, table, schema)
    settings = config.settings.contracts
    return table_drift(table, expected, schema, settings, config.table(table).renames)


def _not_empty(contract: Contract, schemas: Sequence[str]) -> Contract:
    """A wrong URL or a mistyped schema must not give a contract that promises nothing."""
    filled = {place.schema.lower() for place in contract.tables}
    empty = [name for name in schemas if name.lower() not in filled]
    if empty or not filled:
        where = ", ".join(empty or contract.schemas) or "what sentry.yml protects"
        raise ConfigError(f"Found no table in {where}. Check the database, and --schemas.")
    return contract


def _promised(project: "Project", table: TableName, live: TableSchema) -> TableSchema:
    """What the contract says of a table. Where it is silent, the live schema fills in."""
    reference, folder = project.config.table(table).contract or "", project.config.folder
    if is_reference(reference):
        declared = {t.name: t for t in load_declarations(reference, folder)}
        if table not in declared:
            raise ConfigError(f"{reference} does not declare {table}. {suggest(table, declared)}")
        return promised_schema(declared[table], live)
    contract = read_lock(folder / Path(reference).expanduser())
    places = [place for place in contract.tables if _is_at(table, place, contract)]
    if len(places) != 1:
        raise ConfigError(
            f"{reference} has {'more than one' if places else 'no'} entry for {table}. Run "
            f"`sentry-dagster contract update`, or remove the table's `contract` setting."
        )
    expected = contract.tables[places[0]]
    return sharpen(expected, live) if contract.coarse else expected


def _is_at(table: TableName, place: Place, contract: Contract) -> bool:
    if contract.database_type == "postgresql":
        return ("public", *table.parts)[-2:] == (place.schema.lower(), place.table.lower())
    return _name(place) == table


def _name(place: Place) -> TableName:
    return TableName.of(*(TableName(place.schema).parts if place.schema else ()), place.table)


def _place(table: TableName) -> Place:
    *schema, name = table.parts
    return Place(str(TableName.of(*schema)) if schema else "", name)


def _renames(project: "Project | None", contract: Contract) -> dict[Place, Mapping[str, str]]:
    if project is None:
        return {}
    config = project.config
    known = config.protected(
        map(_name, contract.tables) if contract.database_type != "postgresql" else ()
    )
    renamed = [table for table in known if config.table(table).renames]
    return {
        place: config.table(table).renames
        for table in renamed
        for place in contract.tables
        if _is_at(table, place, contract)
    }


def _names_tables(project: "Project") -> bool:
    """A sentry.yml may hold nothing but `contracts:`."""
    return bool({"tables", "backend"} & project.config.settings.model_fields_set)


def _in_postgres(project: "Project", schemas: Sequence[str]) -> bool:
    """Whether whole PostgreSQL schemas are meant. A lakehouse's are `catalog.schema`."""
    default = project.config.backend().type
    if not schemas:
        return default == "postgres" and not project.config.settings.tables
    return default == "postgres" or (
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
            found[_place(table)] = backend.schema(snapshot)
    kind = project.config.backend().type
    return Contract(kind, found, tuple(map(str, names)), "schemas" if names else "tables")


def _from_postgres(
    project: "Project | None", db_url: str | None, schemas: Sequence[str], like: Contract | None
) -> Contract:
    from sentry_dagster.backends.postgres import PostgresBackend

    backend = PostgresBackend(db_url or _database_url(project))
    if like:
        coarse = like.coarse
        return backend.contract(schemas, views=not coarse, also=like.tables if coarse else ())
    contract = backend.contract(schemas)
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
    return {b.url.get_secret_value() for b in backends if isinstance(b, PostgresSettings)}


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
