"""The changes that are refused before any SQL runs, each with the way forward."""

import re
from collections.abc import Callable, Iterator, Mapping

from sentry_dagster.errors import suggest
from sentry_dagster.features.declared.model import Refusal, TableState
from sentry_dagster.features.declared.steps import Transition
from sentry_dagster.features.declared.validity import (
    CHECK_PREFIX,
    COLUMN_MAPPING,
    TYPE_WIDENING,
    UNSTATED,
)
from sentry_dagster.model.text import listing
from sentry_dagster.schema.fields import dotted, walk

_NEEDS_MAPPING = re.compile(r"[ ,;{}()\n\t=]")
_MAP_BY_NAME = f'Declare properties={{"{COLUMN_MAPPING}": "name"}}; older readers cannot read that.'


def refusals(change: Transition) -> list[Refusal]:
    """Every reason not to run a table's steps."""
    return list(_eligibility(change)) or [found for rule in _RULES for found in rule(change)]


def _eligibility(change: Transition) -> Iterator[Refusal]:
    table, start = change.table, change.start
    if start.kind == "streaming table" and (table.owns("full") or table.owns("keys")):
        reason = "It is a streaming table, whose pipeline owns its columns and keys."
        yield Refusal("not_a_table", reason, 'Declare it with scope=["tags", "comments"].')
    elif start.kind not in ("table", "streaming table"):
        yield Refusal("not_a_table", f"It is a {start.kind}.", "Leave it out of the declarations.")
    if len(change.start_fields) < len(list(walk(start.schema.columns))):
        reason = "A column with a dot in its name has the same path as a nested field."
        yield Refusal("ambiguous_path", reason, "Rename that column by hand.")
    if not table.owns("full"):
        known = [dotted(path) for path, _ in change.start_fields.values()]
        for name, (path, _) in change.wanted_fields.items():
            if name not in change.start_fields:
                reason = f"The table has no column {dotted(path)}, and this scope cannot add it."
                yield Refusal("unknown_column", reason, suggest(dotted(path), known))


def _not_null(change: Transition) -> Iterator[Refusal]:
    by_hand = "fill it, run ALTER COLUMN ... SET NOT NULL by hand, then declare nullable=False."
    for added in change.of("column_added"):
        if not change.wanted_fields[(added.column or "").lower()][1].nullable:
            reason = f"{added.column} is NOT NULL, and the rows that exist have no value for it."
            yield Refusal("not_null_column_added", reason, f"Add it as nullable, {by_hand}")
    for tightened in change.of("nullable_changed"):
        if tightened.after == "NOT NULL":
            reason = f"{tightened.column} may have NULLs now."
            yield Refusal("nullability_tightened", reason, f"Keep it nullable, or {by_hand}")


def _types(change: Transition) -> Iterator[Refusal]:
    for retyped in change.of("type_changed"):
        name = (retyped.column or "").lower()
        what = f"{retyped.column} would go from {retyped.before} to {retyped.after}"
        if not change.widens(name):
            remedy = "Add a column of the new type, copy the values into it, then drop the old one."
            yield Refusal("type_not_widened", f"{what}, which is not a widening.", remedy)
        elif change.setting(TYPE_WIDENING) != "true":
            remedy = (
                f'Declare properties={{"{TYPE_WIDENING}": "true"}}; older readers cannot read that.'
            )
            yield Refusal("type_widening_off", f"{what}, and type widening is off.", remedy)


def _partitioning(change: Transition) -> Iterator[Refusal]:
    for moved in change.of("partitioning_changed"):
        before, after = moved.before or "nothing", moved.after or "nothing"
        reason = f"It is partitioned by {before} and declared by {after}, which needs a rewrite."
        remedy = "Declare the partitioning it has, or build a new table and move its readers."
        yield Refusal("partitioning_changed", reason, remedy)


def _column_mapping(change: Transition) -> Iterator[Refusal]:
    if not change.table.owns("full"):
        return
    before = (change.start.properties.get(COLUMN_MAPPING) or "none").lower()
    after = change.setting(COLUMN_MAPPING) or "none"
    if before != after and (before, after) != ("none", "name"):
        reason = f"Column mapping cannot go from {before} to {after} in place."
        yield Refusal("column_mapping_changed", reason, f"Declare {COLUMN_MAPPING} as {before}.")
    elif after == "none":
        for found in (*change.of("column_removed"), *change.of("column_renamed")):
            doing = f"Dropping {found.column}" if not found.after else f"Renaming {found.before}"
            yield Refusal("column_mapping_off", f"{doing} needs column mapping.", _MAP_BY_NAME)
        for name, (path, _) in change.wanted_fields.items():
            if _NEEDS_MAPPING.search(path[-1]) and not (
                change.live and name in change.start_fields
            ):
                reason = f"The name '{path[-1]}' needs column mapping."
                yield Refusal("column_mapping_off", reason, _MAP_BY_NAME)


def _renames(change: Transition) -> Iterator[Refusal]:
    for old, new in change.table.renames.items():
        if change.table.owns("full") and {old.lower(), new.lower()} <= change.start_fields.keys():
            reason = f"{new} is renamed from {old}, but the table has both."
            remedy = f"Remove `renamed_from` to drop {old}, or drop {new} by hand first."
            yield Refusal("ambiguous_rename", reason, remedy)


def _checked_columns(change: Transition) -> Iterator[Refusal]:
    kinds = ("drop_column", "rename_column", "widen_column")
    for step in (step for step in change.steps if step.kind in kinds):
        used = re.compile(rf"(?<!\w){re.escape(step.column[-1])}(?!\w)", re.IGNORECASE)
        for key, check in change.start.properties.items():
            name = key.removeprefix(CHECK_PREFIX)
            if name != key and used.search(re.sub(r"'[^']*'", "", check or "")):
                reason = f"The check constraint {name} reads {dotted(step.column)}."
                remedy = f"Run ALTER TABLE ... DROP CONSTRAINT {name} by hand first."
                yield Refusal("column_in_constraint", reason, remedy)


def _primary_key(change: Transition) -> Iterator[Refusal]:
    kinds = {step.kind for step in change.steps}
    others = sorted(set(change.start.referenced_by) - {change.table.name})
    if "drop_primary_key" in kinds and others:
        reason = f"Its primary key would be dropped, and {listing(others)} refer to it."
        remedy = "Remove those foreign keys in an earlier apply."
        yield Refusal("primary_key_referenced", reason, remedy)
    if "add_primary_key" in kinds and not change.table.owns("full"):
        for name in change.wanted.schema.primary_key:
            if change.start_fields[name.lower()][1].nullable:
                reason = f"{name} is nullable, so it cannot be in a primary key."
                yield Refusal("nullable_key", reason, "Ask the table's owner to make it NOT NULL.")


def _substitution(change: Transition) -> Iterator[Refusal]:
    """Refuse a step on a name containing `${`, which Spark would replace with a setting's value.

    Declarations reject such names, but a live table can still have one.
    """
    for step in change.steps:
        constraint = [step.key or ""] if step.kind.endswith("_key") else []
        for name in (name for name in (*step.column, *constraint) if "${" in name):
            reason = f"Spark would read a setting's value into the name {name}."
            yield Refusal("unsafe_name", reason, "Rename or drop it by hand.")


_RULES: tuple[Callable[[Transition], Iterator[Refusal]], ...] = (
    _not_null,
    _types,
    _partitioning,
    _column_mapping,
    _renames,
    _checked_columns,
    _primary_key,
    _substitution,
)


def key_refusals(table: TableState, tables: Mapping[str, TableState]) -> Iterator[Refusal]:
    """Yield a refusal for each foreign key that does not match its parent's primary key.

    `table` and `tables` are the states that the tables will have once the plan is applied.
    """
    for key in table.schema.foreign_keys:
        parent, name = tables.get(key.parent), f"The foreign key ({', '.join(key.columns)})"
        if parent is None:
            reason = f"{name} refers to {key.parent}, which does not exist and is not declared."
            yield Refusal("unknown_parent", reason, "Declare that table, or mend its name.")
        elif table.name.parts[:-2] != parent.name.parts[:-2]:
            reason = f"{name} refers to {key.parent}, in another catalog."
            yield Refusal("foreign_key_across_catalogs", reason, "Leave that key out.")
        elif len(parent.schema.primary_key) != len(key.columns):
            theirs = f"({', '.join(parent.schema.primary_key)})"
            reason = f"{name} does not fit the primary key {theirs} of {key.parent}."
            remedy = "Give the parent a primary key, and name one column for each of its columns."
            yield Refusal("not_a_primary_key", reason, remedy)
        else:
            for mine, other in zip(key.columns, parent.schema.primary_key, strict=True):
                have, need = _type_of(table, mine), _type_of(parent, other)
                if have != need:
                    reason = f"{mine} is {have}, and refers to {key.parent}.{other}, of {need}."
                    yield Refusal("foreign_key_type", reason, "Give both columns the same type.")


def _type_of(table: TableState, name: str) -> str:
    column = table.schema.column(name)
    return str(column.type if column else UNSTATED)
