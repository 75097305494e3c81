"""Finds schema drift from a contract, applying the ignores, renames and overrides in
`contracts:`.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from sentry_dagster.config.contracts import ContractSettings
from sentry_dagster.errors import ConfigError
from sentry_dagster.features.contracts.driftbrake import with_detail
from sentry_dagster.features.contracts.model import Contract
from sentry_dagster.model.exact_name import ExactName
from sentry_dagster.model.schema import SchemaChange, Severity, TableSchema
from sentry_dagster.schema.compare import added_case, compare_schemas
from sentry_dagster.schema.fields import dotted, walk
from sentry_dagster.schema.renames import pair_columns


def compare_contracts(
    expected: Contract,
    actual: Contract,
    settings: ContractSettings,
    renames: Mapping[ExactName, Mapping[str, str]],
) -> dict[str, tuple[SchemaChange, ...]]:
    """The changes of every table that is not ignored, by name."""
    found, now_called = {}, _renamed_columns(expected, actual, settings, renames)
    for exact_name in sorted(expected.tables.keys() | actual.tables.keys()):
        if any(_names(pattern, str(exact_name)) for pattern in settings.ignore_tables):
            continue
        old, new = expected.tables.get(exact_name), actual.tables.get(exact_name)
        if old and new and expected.coarse != actual.coarse:
            old, new = (
                (with_detail(old, new), new) if expected.coarse else (old, with_detail(new, old))
            )
        old = old and _following_parents(old, now_called)
        found[str(exact_name)] = table_drift(
            str(exact_name), old, new, settings, renames.get(exact_name, {})
        )
    return found


def table_drift(
    table: str,
    expected: TableSchema | None,
    actual: TableSchema | None,
    settings: ContractSettings,
    renames: Mapping[str, str],
) -> tuple[SchemaChange, ...]:
    """Return one table's changes, the most severe first. A schema of None means the table is
    absent.
    """
    if expected is None or actual is None:
        verb, severity = ("added", Severity.SAFE) if actual else ("removed", Severity.BREAKING)
        severity = settings.overrides.get(f"table_{verb}", severity)
        return (SchemaChange(f"table_{verb}", None, severity, description=f"{table} was {verb}."),)
    if expected.dialect != actual.dialect:
        raise ConfigError(
            f"The contract has {table} as a {expected.dialect} table, but it is a {actual.dialect} "
            "one. Name the contract that was written for this database."
        )
    patterns = [path for pattern in settings.ignore_columns for path in _columns(table, pattern)]
    paths = [path for path, _ in walk((*expected.columns, *actual.columns))]
    globbed = [dotted(path) for path in paths if any(_globs(p, path) for p in patterns)]
    changes = compare_schemas(
        expected, actual, renames=_declared(table, settings, renames), ignore=[*patterns, *globbed]
    )
    graded = (_overridden(change, actual, settings.overrides) for change in changes)
    return tuple(sorted(graded, key=lambda change: -change.severity.rank))


def _declared(table: str, settings: ContractSettings, own: Mapping[str, str]) -> dict[str, str]:
    shared = {old: new for key, new in settings.renames.items() for old in _columns(table, key)}
    return {**shared, **own}


def _renamed_columns(
    expected: Contract,
    actual: Contract,
    settings: ContractSettings,
    renames: Mapping[ExactName, Mapping[str, str]],
) -> dict[tuple[str, str], str]:
    """Map `(table, name in the contract)` to the current name, for each column that still
    exists.
    """
    return {
        (str(exact_name), old.name): new.name
        for exact_name, table in expected.tables.items()
        if exact_name in actual.tables
        for old, new in pair_columns(
            table.columns,
            actual.tables[exact_name].columns,
            _declared(str(exact_name), settings, renames.get(exact_name, {})),
            table.dialect,
        )
    }


def _following_parents(
    table: TableSchema, now_called: Mapping[tuple[str, str], str]
) -> TableSchema:
    """Apply declared renames to the columns that foreign keys refer to, so the keys compare as
    unchanged.
    """
    keys = (
        replace(k, parent_columns=tuple(now_called.get((k.parent, c), c) for c in k.parent_columns))
        for k in table.foreign_keys
    )
    return replace(table, foreign_keys=tuple(keys))


def _globs(pattern: str, parts: Sequence[str]) -> bool:
    """Match a dotted glob part by part, so that `pub*` does not match every table in `public`."""
    globs = pattern.lower().split(".")
    return len(globs) == len(parts) and all(map(fnmatchcase, map(str.lower, parts), globs))


def _names(pattern: str, table: str) -> bool:
    """Whether a pattern, which may leave out the leading parts, names this table."""
    return _globs(pattern, table.split(".")[-len(pattern.split(".")) :])


def _columns(table: str, pattern: str) -> Iterator[str]:
    """Yield the column paths that a pattern such as `table.column` names in this table.

    A pattern without a dot names that column in every table.
    """
    parts = pattern.split(".")
    if len(parts) == 1:
        yield pattern
    for cut in range(1, len(parts)):
        if _names(".".join(parts[:cut]), table):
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
