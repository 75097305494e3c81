"""The changes to what a table declares about its columns: keys, indexes, checks, partitioning."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace

from sentry_dagster.model.schema import ForeignKey, Index, SchemaChange, Severity, TableSchema
from sentry_dagster.schema.grades import grade
from sentry_dagster.schema.renames import fold


def compare_constraints(
    base: TableSchema, candidate: TableSchema, now_called: Mapping[str, str]
) -> Iterator[SchemaChange]:
    """Yield the changes to keys, unique constraints, indexes, checks and partitioning.

    `now_called` maps each column of the base that still exists to its name in the candidate, so
    that renaming a column does not count as changing its constraints.
    """
    base, candidate = (
        _respelled(base, now_called),
        _respelled(candidate, {column.name: column.name for column in candidate.columns}),
    )
    for rule in _RULES:
        yield from rule(base, candidate)


def _respelled(schema: TableSchema, spellings: Mapping[str, str]) -> TableSchema:
    folded = {fold(old, schema.dialect): new for old, new in spellings.items()}

    def spell(names: Iterable[str]) -> tuple[str, ...]:
        return tuple(folded.get(fold(name, schema.dialect), name) for name in names)

    return replace(
        schema,
        primary_key=spell(schema.primary_key),
        partition_by=spell(schema.partition_by),
        foreign_keys=tuple(replace(k, columns=spell(k.columns)) for k in schema.foreign_keys),
        unique=tuple(map(spell, schema.unique)),
        indexes=tuple(replace(i, columns=spell(i.columns)) for i in schema.indexes),
    )


def _primary_key(base: TableSchema, candidate: TableSchema) -> Iterator[SchemaChange]:
    if set(base.primary_key) != set(candidate.primary_key):
        case = "primary_key_changed" if base.primary_key else "primary_key_added"
        before, after = _listed(base.primary_key), _listed(candidate.primary_key)
        severity = grade(case, candidate.dialect)
        column = _only(set(base.primary_key) ^ set(candidate.primary_key))
        yield _change("primary_key_changed", column, severity, "The primary key", before, after)


def _foreign_keys(base: TableSchema, candidate: TableSchema) -> Iterator[SchemaChange]:
    old, new = _references(base), _references(candidate)
    for columns in sorted(old.keys() | new.keys()):
        before, after = old.get(columns), new.get(columns)
        if (
            before is None
            or after is None
            or (fold(before, base.dialect) != fold(after, base.dialect))
        ):
            kind = "foreign_key_changed" if before else "foreign_key_added"
            subject = f"The foreign key from {_listed(columns)} to"
            severity = grade(kind, candidate.dialect)
            yield _change(kind, _only(columns), severity, subject, before, after)


def _references(schema: TableSchema) -> dict[tuple[str, ...], str]:
    def target(key: ForeignKey) -> str:
        return f"{key.parent} {_listed(key.parent_columns)}"

    keys = schema.foreign_keys
    return {
        key.columns: " and ".join(sorted({target(k) for k in keys if k.columns == key.columns}))
        for key in keys
    }


def _unique(base: TableSchema, candidate: TableSchema) -> Iterator[SchemaChange]:
    old, new = ({tuple(sorted(names)) for names in s.unique} for s in (base, candidate))
    for columns in sorted(old ^ new):
        before, after = (_listed(columns) if columns in side else None for side in (old, new))
        severity = grade("unique_removed" if before else "unique_added", candidate.dialect)
        subject = "The unique constraint on"
        yield _change("unique_changed", _only(columns), severity, subject, before, after)


def _indexes(base: TableSchema, candidate: TableSchema) -> Iterator[SchemaChange]:
    old, new = ({index.name: index for index in s.indexes} for s in (base, candidate))
    old_texts, new_texts = ({_index_text(i) for i in side.values()} for side in (old, new))
    for name in sorted(old.keys() | new.keys()):
        before, after = (_index_text(side[name]) if name in side else None for side in (old, new))
        if (before is None or before in new_texts) and (after is None or after in old_texts):
            continue  # The index is unchanged, or was only renamed.
        kind = "index_modified" if before and after else "index_added" if after else "index_removed"
        severity = Severity.WARNING if before else Severity.SAFE
        if not before and new[name].unique:
            severity = grade("unique_added", candidate.dialect)
        column = _only((old.get(name) or new[name]).columns)
        yield _change(kind, column, severity, f"The index {name}", before, after)


def _index_text(index: Index) -> str:
    text = f"{'unique ' if index.unique else ''}{index.method} {_listed(index.columns) or '()'}"
    return f"{text} where {index.predicate}" if index.predicate else text


def _checks(base: TableSchema, candidate: TableSchema) -> Iterator[SchemaChange]:
    for check in sorted(set(base.checks) ^ set(candidate.checks)):
        before, after = (check, None) if check in base.checks else (None, check)
        kind = "check_removed" if before else "check_added"
        yield _change(kind, None, grade(kind, candidate.dialect), "The check", before, after)


def _partitioning(base: TableSchema, candidate: TableSchema) -> Iterator[SchemaChange]:
    if base.partition_by != candidate.partition_by:
        before, after = _listed(base.partition_by), _listed(candidate.partition_by)
        yield _change("partitioning_changed", None, Severity.SAFE, "Partitioning by", before, after)


_RULES: tuple[Callable[[TableSchema, TableSchema], Iterator[SchemaChange]], ...] = (
    _primary_key,
    _foreign_keys,
    _unique,
    _indexes,
    _checks,
    _partitioning,
)


def _change(
    kind: str,
    column: str | None,
    severity: Severity,
    subject: str,
    before: str | None,
    after: str | None,
) -> SchemaChange:
    if before and after:
        description = f"{subject} {before} is now {after}."
    else:
        description = f"{subject} {before or after} was {'removed' if before else 'added'}."
    return SchemaChange(kind, column, severity, before, after, description)


def _listed(names: tuple[str, ...]) -> str | None:
    return f"({', '.join(names)})" if names else None


def _only(names: Iterable[str]) -> str | None:
    first, *rest = names or [""]
    return first if first and not rest else None
