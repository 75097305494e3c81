"""From declarations and the live tables to a plan for each, with no I/O."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from sentry_dagster.features.declared.declaration import Table
from sentry_dagster.features.declared.model import Refusal, Status, TablePlan, TableState
from sentry_dagster.features.declared.order import Parents, cycle_through
from sentry_dagster.features.declared.properties import risky_properties
from sentry_dagster.features.declared.refusals import key_refusals, refusals
from sentry_dagster.features.declared.steps import Transition
from sentry_dagster.model.schema import SchemaChange, Severity
from sentry_dagster.schema.renames import RENAME_HINT


class Planner:
    """Plans each declared table. `live` has the state of those tables and their parents
    that exist.
    """

    def __init__(self, tables: Sequence[Table], live: Mapping[str, TableState]) -> None:
        self._live = live
        self._parents = parents_of(tables)
        self._after = dict(live)
        for table in tables:
            if table.owns("full") or table.name in live:
                self._after[table.name] = _afterwards(table, live.get(table.name))
        self._keys = {name: state.schema.primary_key for name, state in self._after.items()}

    def transition(self, table: Table) -> Transition:
        return Transition(table, self._live.get(table.name), self._keys)

    def plan(self, change: Transition) -> TablePlan:
        """Return a table's steps, still without their SQL, and any reasons to refuse them."""
        table = change.table
        if not change.live and not table.owns("full"):
            note = "The table does not exist yet, and this scope cannot create it."
            return TablePlan(table.name, "deferred", notes=(note,))
        found = refusals(change)
        if table.owns("keys") and not any(refusal.rule == "unknown_column" for refusal in found):
            found += [*key_refusals(self._after[table.name], self._after), *self._cycles(change)]
        changes = (*map(_reworded, change.changes), *_lost_tags(change), *risky_properties(change))
        status: Status = "planned" if change.steps else "unchanged"
        return TablePlan(
            table.name, status, changes if change.live else (), change.steps, tuple(found)
        )

    def _cycles(self, change: Transition) -> Iterator[Refusal]:
        """Refuse a new foreign key in a cycle, unless its parent already has the right
        primary key.
        """
        for step in change.steps:
            parent = step.value or ""
            if step.kind != "add_foreign_key" or parent not in self._keys:
                continue
            live = self._live.get(parent)
            cycle = cycle_through(change.table.name, parent, self._parents)
            if cycle and not (live and live.schema.primary_key == self._keys[parent]):
                reason = f"Its foreign keys go round in a cycle: {' -> '.join(cycle)}."
                yield Refusal("cycle", reason, "Leave one key out, apply, then put it back.")


def parents_of(tables: Sequence[Table]) -> Parents:
    return {
        table.name: {key.parent for key in table.state.schema.foreign_keys if table.owns("keys")}
        for table in tables
    }


def _reworded(found: SchemaChange) -> SchemaChange:
    hint = "If so, declare it with `renamed_from`, or its values are lost."
    return replace(found, description=found.description.replace(RENAME_HINT, hint))


def _lost_tags(change: Transition) -> Iterator[SchemaChange]:
    """Yield a change for each tag that is removed or given another value.

    Policies and access rules depend on tags, so the policy must see these changes.
    """
    dropped = {step.column for step in change.steps if step.kind == "drop_column"}
    for step in change.steps:
        if not step.kind.endswith("_tag") or step.column in dropped:
            continue
        column = step.column[0] if step.column else None
        before = change.tags_now(column).get(step.key or "")
        if before is not None:
            now = "removed" if step.value is None else f"changed to '{step.value}'"
            text = f"The tag {step.key} of {column or 'the table'} was {now}."
            yield SchemaChange("tag_changed", column, Severity.WARNING, before, step.value, text)


def _afterwards(table: Table, live: TableState | None) -> TableState:
    if live is None or table.owns("full"):
        return table.state
    keys = (table.state if table.owns("keys") else live).schema
    schema = replace(live.schema, primary_key=keys.primary_key, foreign_keys=keys.foreign_keys)
    return replace(live, schema=schema)
