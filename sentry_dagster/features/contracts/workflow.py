"""Contracts: kept in a lock file, a data contract or a declaration, and checked against tables."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from sentry_dagster.config.base import validate
from sentry_dagster.config.contracts import ContractSettings
from sentry_dagster.config.odcs.file import read_contract, split_reference
from sentry_dagster.config.yaml_file import parse_yaml, read_text
from sentry_dagster.errors import ConfigError, suggest
from sentry_dagster.features.contracts import odcs_schema
from sentry_dagster.features.contracts.drift import compare_contracts, table_drift
from sentry_dagster.features.contracts.driftbrake import with_detail
from sentry_dagster.features.contracts.live_schemas import not_empty, read_live_like, table_at
from sentry_dagster.features.contracts.lock import format_lock, parse_lock
from sentry_dagster.features.contracts.model import Contract, ContractDrift
from sentry_dagster.features.declared.declaration import promised_schema
from sentry_dagster.features.declared.loading import is_reference, load_declarations
from sentry_dagster.model.codec import fingerprint
from sentry_dagster.model.exact_name import ExactName
from sentry_dagster.model.names import TableName
from sentry_dagster.model.schema import SchemaChange, TableSchema

if TYPE_CHECKING:
    from sentry_dagster.project import Project

LIVE = "the live schemas"
MAX_LOCK_BYTES = 200_000_000
_COARSE = (
    "driftbrake's lock files do not record time zones, array elements, enum values or domains, so "
    "a change to those cannot be seen. `sentry-dagster contract update` records them."
)
_parsed = lru_cache(8)(parse_lock)
"""Parsing is cached because many tables may share a lock file, and every check of each one reads
it.
"""


def read_lock(path: Path) -> Contract:
    if not path.exists():
        raise ConfigError(
            f"There is no contract at {path}. Check the path, or write one with "
            "`sentry-dagster contract init`."
        )
    if read_contract(path):
        raise ConfigError(
            f"{path} is a data contract, and not a lock file. Edit it by hand, and test it with "
            f"`sentry-dagster contract check --contract {path}`."
        )
    return _parsed(read_text(path, MAX_LOCK_BYTES), path)


def write_lock(path: Path, contract: Contract) -> None:
    write_whole(path, format_lock(contract))


def write_whole(path: Path, text: str) -> None:
    """Replace the file in one step, so that a failed write leaves the old contract whole."""
    target = path.resolve()
    draft = target.with_name(f".{target.name}.{os.getpid()}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        draft.write_text(text, encoding="utf-8", newline="\n")
        draft.replace(target)
    except OSError as error:
        with suppress(OSError):
            draft.unlink()
        raise ConfigError(f"Cannot write {path}: {error.strerror}. Give another path.") from None


def write_snapshot(path: Path, contract: Contract) -> None:
    """Write a schema snapshot, refusing to overwrite a file that is not an earlier snapshot."""
    if path.is_file() and path.stat().st_size:
        try:
            read_lock(path)
        except ConfigError:
            raise ConfigError(
                f"{path} exists, and is not a snapshot. Give --output another path."
            ) from None
    write_lock(path, contract)


def contract_settings(project: "Project | None", policy: Path | None = None) -> ContractSettings:
    """Return the contract settings from the `policy` file if one is given, or else from the
    project.
    """
    if policy:
        document = parse_yaml(read_text(policy), policy)
        return validate(ContractSettings, document, policy, policy.parent)
    return project.config.settings.contracts if project else ContractSettings()


def drift(
    expected: Contract,
    actual: Contract,
    labels: tuple[str, str],
    settings: ContractSettings,
    project: "Project | None" = None,
) -> ContractDrift:
    """Compare two contracts, which the report calls by `labels`."""
    found = compare_contracts(expected, actual, settings, _renames(project, expected))
    if not found:
        raise ConfigError(
            f"No table was compared: {labels[0]} lists none, or `ignore_tables` covers them all. "
            "Narrow `ignore_tables`, or write the contract again."
        )
    changed = {table: changes for table, changes in found.items() if changes}
    notes = (_COARSE,) if expected.coarse or actual.coarse else ()
    return ContractDrift(*labels, len(found), changed, notes)


def update_lock(
    path: Path,
    project: "Project | None",
    db_url: str | None,
    schemas: Sequence[str],
    settings: ContractSettings,
) -> ContractDrift:
    """Rewrite a lock file from the live schemas, and return the drift that this accepted."""
    old = read_lock(path)
    covered = replace(old, schemas=tuple(schemas), scope="schemas") if schemas else old
    live = not_empty(read_live_like(replace(covered, coarse=False), project, db_url), schemas)
    seen = read_live_like(covered, project, db_url) if old.coarse else live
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


def data_contract_drift(
    project: "Project", path: Path, settings: ContractSettings
) -> ContractDrift:
    """Compare the live schemas with a data contract, for each table whose `contract` it is."""
    config, changed, notes = project.config, {}, []
    tables = [
        table
        for table in project.tables()
        if (reference := config.table(table).contract)
        and split_reference(reference, config.folder)[0].resolve() == path.resolve()
    ]
    if not tables:
        raise ConfigError(
            f"No table has {path} as its contract. Add `contract: {path}` to a table in "
            f"{config.path.name}."
        )
    for table in tables:
        backend, terms = project.backend(table), config.terms(table)
        assert terms
        snapshot = backend.snapshot(table)
        live = backend.schema(snapshot) if snapshot else None
        expected = odcs_schema.promised_schema(terms.described, live or TableSchema(()))
        if changes := table_drift(table, expected, live, settings, config.table(table).renames):
            changed[str(table)] = changes
        notes += [f"Not enforced on {table}: {r.name} ({r.reason})" for r in terms.not_enforced]
    return ContractDrift(str(path), LIVE, len(tables), changed, tuple(notes))


def contract_digest(project: "Project", reference: str) -> str:
    """Return a digest that changes when a contract or the `contracts:` settings do. No table is
    read.
    """
    folder = project.config.folder
    try:
        if is_reference(reference):
            declared = load_declarations(reference, folder)
            text = repr([(t.name, t.owns("full"), t.state.schema) for t in declared])
        else:
            text = read_text(split_reference(reference, folder)[0], MAX_LOCK_BYTES)
    except ConfigError as error:
        text = str(error)  # The check itself will hit this error and report it.
    return fingerprint(text, project.config.settings.contracts.model_dump(mode="json"))


def _promised(project: "Project", table: TableName, live: TableSchema) -> TableSchema:
    """Return the schema that a table's contract requires, with omitted details taken from
    `live`.
    """
    reference, folder = project.config.table(table).contract or "", project.config.folder
    if terms := project.config.terms(table):
        return odcs_schema.promised_schema(terms.described, live)
    if is_reference(reference):
        declared = {t.name: t for t in load_declarations(reference, folder)}
        if table not in declared:
            raise ConfigError(f"{reference} does not declare {table}. {suggest(table, declared)}")
        return promised_schema(declared[table], live)
    contract = read_lock(folder / Path(reference).expanduser())
    exact_names = [
        exact_name for exact_name in contract.tables if _is_at(table, exact_name, contract)
    ]
    if len(exact_names) != 1:
        found = "more than one" if exact_names else "no"
        raise ConfigError(
            f"{reference} has {found} entry for {table}. Run "
            f"`sentry-dagster contract update`, or remove the table's `contract` setting."
        )
    expected = contract.tables[exact_names[0]]
    return with_detail(expected, live) if contract.coarse else expected


def _is_at(table: TableName, exact_name: ExactName, contract: Contract) -> bool:
    if exact_name.table.lower() != table.parts[-1]:
        return False
    if contract.database_type == "postgresql":
        return ("public", *table.parts)[-2] == exact_name.schema.lower()
    return table_at(exact_name) == table


def _renames(project: "Project | None", contract: Contract) -> dict[ExactName, Mapping[str, str]]:
    if project is None:
        return {}
    config = project.config
    known = config.protected(
        map(table_at, contract.tables) if contract.database_type != "postgresql" else ()
    )
    renamed = [table for table in known if config.table(table).renames]
    return {
        exact_name: config.table(table).renames
        for table in renamed
        for exact_name in contract.tables
        if _is_at(table, exact_name, contract)
    }
