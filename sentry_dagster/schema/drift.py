"""Drift from a contract: the comparer's changes, under the `contracts:` settings."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase

from sentry_dagster.config.contracts import ContractSettings
from sentry_dagster.errors import ConfigError
from sentry_dagster.model.contract import Contract, Place
from sentry_dagster.model.schema import SchemaChange, Severity, TableSchema
from sentry_dagster.schema.compare import added_case, compare_schemas
from sentry_dagster.schema.driftbrake import sharpen


def compare_contracts(
    expected: Contract,
    actual: Contract,
    settings: ContractSettings,
    renames: Mapping[Place, Mapping[str, str]],
) -> dict[str, tuple[SchemaChange, ...]]:
    """The changes of every table that is not ignored, by name."""
    found = {}
    for place in sorted(expected.tables.keys() | actual.tables.keys()):
        if ignores(settings, str(place)):
            continue
        old, new = expected.tables.get(place), actual.tables.get(place)
        if old and new and expected.coarse != actual.coarse:
            old, new = (sharpen(old, new), new) if expected.coarse else (old, sharpen(new, old))
        found[str(place)] = table_drift(str(place), old, new, settings, renames.get(place, {}))
    return found


def ignores(settings: ContractSettings, table: str) -> bool:
    return any(_matches(table, pattern) for pattern in settings.ignore_tables)


def table_drift(
    table: str,
    expected: TableSchema | None,
    actual: TableSchema | None,
    settings: ContractSettings,
    renames: Mapping[str, str],
) -> tuple[SchemaChange, ...]:
    """One table's changes, the most severe first. None is a table that is absent."""
    if expected is None or actual is None:
        verb, severity = ("added", Severity.SAFE) if actual else ("removed", Severity.BREAKING)
        severity = settings.overrides.get(f"table_{verb}", severity)
        return (SchemaChange(f"table_{verb}", None, severity, description=f"{table} was {verb}."),)
    if expected.dialect != actual.dialect:
        raise ConfigError(
            f"The contract has {table} as a {expected.dialect} table, but it is a {actual.dialect} "
            "one. Name the contract that was written for this database."
        )
    declared = {old: new for key, new in settings.renames.items() for old in _columns(table, key)}
    patterns = [path for pattern in settings.ignore_columns for path in _columns(table, pattern)]
    names = [column.name for column in (*expected.columns, *actual.columns)]
    globbed = [n for n in names if any(fnmatchcase(n.lower(), p.lower()) for p in patterns)]
    changes = compare_schemas(
        expected, actual, renames={**declared, **renames}, ignore=[*patterns, *globbed]
    )
    graded = (_overridden(change, actual, settings.overrides) for change in changes)
    return tuple(sorted(graded, key=lambda change: -change.severity.rank))


def _matches(table: str, pattern: str) -> bool:
    return any(fnmatchcase(table.lower(), start + pattern.lower()) for start in ("", "*."))


def _columns(table: str, pattern: str) -> Iterator[str]:
    """What is left of `table.column` once a start that names this table is taken off."""
    parts = pattern.split(".")
    if len(parts) == 1:
        yield pattern
    for cut in range(1, len(parts)):
        start, ending = parts[:cut], table.split(".")[-cut:]
        if len(ending) == cut and fnmatchcase(".".join(ending).lower(), ".".join(start).lower()):
            yield ".".join(parts[cut:])


def _overridden(
    change: SchemaChange, actual: TableSchema, overrides: Mapping[str, Severity]
) -> SchemaChange:
    case = change.kind
    if change.kind == "nullable_changed":
        case = f"not_null_constraint_{'added' if change.after == 'NOT NULL' else 'removed'}"
    elif change.kind == "column_added" and (column := actual.column(change.column or "")):
        case = added_case(column)
    severity = overrides.get(case) or overrides.get(change.kind) or change.severity
    return replace(change, severity=severity)
