"""Lists the changes between two schemas. Diffs, contracts and plans all use this comparison."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from types import MappingProxyType

from sentry_dagster.model.schema import (
    Column,
    DataType,
    Dialect,
    SchemaChange,
    Severity,
    TableSchema,
)
from sentry_dagster.model.text import listing
from sentry_dagster.schema.constraints import compare_constraints
from sentry_dagster.schema.grades import grade, grade_type
from sentry_dagster.schema.renames import guess_renames, pair_columns

_EFFECTS = {
    Severity.SAFE: "every value still fits",
    Severity.WARNING: "readers may need to adapt",
    Severity.BREAKING: "readers may fail or lose values",
}


def compare_schemas(
    base: TableSchema,
    candidate: TableSchema,
    *,
    renames: Mapping[str, str] = MappingProxyType({}),
    ignore: Collection[str] = (),
) -> tuple[SchemaChange, ...]:
    """Return every change from one schema to another, the most severe first.

    A nested field is named by its dotted path, through `element` of an array and `key` or `value`
    of a map. `renames` maps old paths to new ones. Ignoring a column also ignores its fields, but a
    change to the primary key is always reported, since the key defines what a row is. Comments are
    not compared.
    """
    ignored = frozenset(path.lower() for path in ignore)
    walk = _Walk(renames, ignored, candidate.dialect)
    kept = pair_columns(base.columns, candidate.columns, renames, candidate.dialect)
    constraints = compare_constraints(base, candidate, {old.name: new.name for old, new in kept})
    changes = [
        *walk.columns(base.columns, candidate.columns, ""),
        *(
            change
            for change in constraints
            if change.kind == "primary_key_changed" or (change.column or "").lower() not in ignored
        ),
    ]
    return tuple(sorted(changes, key=lambda change: -change.severity.rank))


@dataclass(frozen=True)
class _Walk:
    renames: Mapping[str, str]
    ignored: frozenset[str]
    dialect: Dialect

    def columns(
        self, base: Sequence[Column], candidate: Sequence[Column], prefix: str
    ) -> Iterator[SchemaChange]:
        pairs = pair_columns(base, candidate, self._renames_under(prefix), self.dialect)
        removed = self._unpaired(base, {old.name for old, _ in pairs}, prefix)
        added = self._unpaired(candidate, {new.name for _, new in pairs}, prefix)
        pairs = [(old, new) for old, new in pairs if self._counts(prefix + new.name)]
        yield from (_removed(prefix + column.name, column) for column in removed.values())
        yield from guess_renames(removed, added, prefix, self.dialect)
        yield from (self._added(prefix + column.name, column) for column in added.values())
        for old, new in pairs:
            yield from self._column(old, new, prefix)
        yield from _moves(base, candidate, pairs, prefix)

    def _renames_under(self, prefix: str) -> dict[str, str]:
        def local(path: str) -> str:
            return path[len(prefix) :] if path.lower().startswith(prefix.lower()) else path

        return {
            local(old): local(new)
            for old, new in self.renames.items()
            if old.lower().startswith(prefix.lower())
        }

    def _counts(self, path: str) -> bool:
        return path.lower() not in self.ignored

    def _unpaired(
        self, columns: Sequence[Column], paired: set[str], prefix: str
    ) -> dict[int, Column]:
        return {
            position: column
            for position, column in enumerate(columns)
            if column.name not in paired and self._counts(prefix + column.name)
        }

    def _added(self, path: str, column: Column) -> SchemaChange:
        default = "no" if column.default is None else "a"
        detail = "" if column.nullable else f", NOT NULL with {default} default"
        text = f"{path} ({column.type}{detail}) was added."
        severity = grade(added_case(column), self.dialect)
        return SchemaChange("column_added", path, severity, None, str(column.type), text)

    def _column(self, old: Column, new: Column, prefix: str) -> Iterator[SchemaChange]:
        was, path = prefix + old.name, prefix + new.name
        if was != path and (self.dialect == "postgresql" or was.lower() != path.lower()):
            text = f"{was} was renamed to {path}, as declared."
            yield SchemaChange("column_renamed", path, Severity.WARNING, was, path, text)
        yield from self._type(old.type, new.type, path)
        if old.nullable != new.nullable:
            case = f"not_null_constraint_{'removed' if new.nullable else 'added'}"
            before, after = ("NULL" if c.nullable else "NOT NULL" for c in (old, new))
            text = f"{path} {'may now contain' if new.nullable else 'no longer accepts'} NULL."
            severity = grade(case, self.dialect)
            yield SchemaChange("nullable_changed", path, severity, before, after, text)
        if old.default != new.default:
            text = f"The default of {path} was {old.default or 'unset'} "
            text += f"and is now {new.default or 'unset'}."
            yield SchemaChange(
                "default_changed", path, Severity.WARNING, old.default, new.default, text
            )

    def _type(self, old: DataType, new: DataType, path: str) -> Iterator[SchemaChange]:
        if not self._counts(path):
            return
        if old.name == new.name == "struct":
            yield from self.columns(old.fields, new.fields, f"{path}.")
        elif old.name == new.name and old.name in ("array", "map"):
            for part in ("element", "key", "value"):
                if getattr(old, part) and getattr(new, part):
                    yield from self._type(getattr(old, part), getattr(new, part), f"{path}.{part}")
        elif old != new:
            yield self._retyped(old, new, path)
        else:
            yield from self._text(old, new, path)

    def _retyped(self, old: DataType, new: DataType, path: str) -> SchemaChange:
        severity = grade_type(old, new, self.dialect)
        text = _enum_text(path, old, new) or (
            f"{path} changed from {old} to {new}: {_EFFECTS[severity]}."
        )
        return SchemaChange("type_changed", path, severity, str(old), str(new), text)

    def _text(self, old: DataType, new: DataType, path: str) -> Iterator[SchemaChange]:
        """Yield changes to a text column's declared type, such as VARCHAR(10), or to its collation.

        Each is compared only if both schemas record it. Lock files and declarations record neither.
        """
        if old.declared and new.declared and old.declared != new.declared:
            yield self._retyped(old.declared, new.declared, path)
        before, after = old.collation, new.collation
        if before and after and before != after:
            text = f"The collation of {path} changed from {before} to {after}: "
            text += "readers' joins, groups and filters match other rows."
            yield SchemaChange("collation_changed", path, Severity.BREAKING, before, after, text)


def added_case(column: Column) -> str:
    """Return the grading case for a new column: nullable, NOT NULL, or NOT NULL with a default."""
    if column.nullable:
        return "column_added_nullable"
    return "column_added_not_null" if column.default is None else "column_added_with_default"


def _removed(path: str, column: Column) -> SchemaChange:
    text = f"{path} ({column.type}) was removed."
    return SchemaChange("column_removed", path, Severity.BREAKING, str(column.type), None, text)


def _enum_text(path: str, old: DataType, new: DataType) -> str | None:
    if not (old.labels and new.labels) or old.labels == new.labels:
        return None
    lost = [f"'{label}'" for label in old.labels if label not in new.labels]
    gained = [f"'{label}'" for label in new.labels if label not in old.labels]
    parts = [f"{verb} {listing(n)}" for verb, n in (("lost", lost), ("gained", gained)) if n]
    return f"The enum of {path} {' and '.join(parts) or 'changed its order'}."


def _moves(
    base: Sequence[Column],
    candidate: Sequence[Column],
    pairs: list[tuple[Column, Column]],
    prefix: str,
) -> Iterator[SchemaChange]:
    """Yield a change for each column whose order relative to the others changed.

    A column that only shifted because another was added, removed or moved is not reported.
    """
    was, now = ({c.name: i for i, c in enumerate(side, 1)} for side in (base, candidate))
    order = [was[old.name] for old, _ in pairs]
    blocks = SequenceMatcher(None, order, sorted(order), autojunk=False).get_matching_blocks()
    stayed = {i for start, _, size in blocks for i in range(start, start + size)}
    # Fields are read by name, but `INSERT ... SELECT *` and UNION take columns by position.
    severity = Severity.SAFE if prefix else Severity.WARNING
    for old, new in (pair for i, pair in enumerate(pairs) if i not in stayed):
        path, before, after = prefix + new.name, str(was[old.name]), str(now[new.name])
        text = f"{path} changed places with other columns, and is now at position {after}."
        yield SchemaChange("ordinal_position_changed", path, severity, before, after, text)
