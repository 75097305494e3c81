"""Works out the steps from a live table to its declaration. `refusals` decides whether they are
safe.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import get_args

from sentry_dagster.features.declared.declaration import Table
from sentry_dagster.features.declared.model import Step, StepKind, TableState
from sentry_dagster.model.codec import fingerprint
from sentry_dagster.model.lineage import Tags
from sentry_dagster.model.schema import Column, ForeignKey, SchemaChange, TableSchema
from sentry_dagster.schema.compare import compare_schemas
from sentry_dagster.schema.fields import Path, by_path, dotted, walk
from sentry_dagster.schema.grades import widens

_FEATURES = {"timestamp_ntz": "timestampNtz", "variant": "variantType"}
_PLATFORM_TAGS = ("system.", "class.")
"""Prefixes of the tags that Databricks itself sets, for certification and classification."""
_UNDECLARABLE = ("ordinal_position_changed", "default_changed")


@dataclass(frozen=True)
class Transition:
    """A declaration beside the live table, if there is one.

    `parents` gives the primary key of each table that the declaration's foreign keys name.
    """

    table: Table
    live: TableState | None
    parents: Mapping[str, tuple[str, ...]]

    @cached_property
    def wanted(self) -> TableState:
        """The declaration, with its foreign keys named and complete."""
        state = self.table.state
        keys = tuple(
            replace(k, parent_columns=self.parents.get(k.parent, ()), name=_key_name(state, k))
            for k in state.schema.foreign_keys
        )
        return replace(state, schema=replace(state.schema, foreign_keys=keys))

    @cached_property
    def start(self) -> TableState:
        """The state that the steps alter: the live table, or else the table just after CREATE
        TABLE.
        """
        bare = replace(self.wanted.schema, primary_key=(), foreign_keys=())
        return self.live or replace(self.wanted, schema=bare, tags={}, column_tags={})

    @cached_property
    def changes(self) -> tuple[SchemaChange, ...]:
        """The schema changes from `start` to `wanted`, limited to the declaration's scope."""
        before, after = (self._owned(side.schema) for side in (self.start, self.wanted))
        if not self.table.owns("full"):
            after = replace(after, columns=before.columns, partition_by=before.partition_by)
        found = compare_schemas(before, after, renames=self.table.renames)
        return tuple(change for change in found if change.kind not in _UNDECLARABLE)

    @cached_property
    def wanted_fields(self) -> dict[str, tuple[Path, Column]]:
        return by_path(self.wanted.schema.columns)

    @cached_property
    def start_fields(self) -> dict[str, tuple[Path, Column]]:
        """The current fields, keyed by the paths that they will have after the declared renames."""
        renamed = {(c.before or "").lower(): c.column or "" for c in self.of("column_renamed")}
        moved: dict[Path, Path] = {(): ()}
        for path, _ in walk(self.start.schema.columns):
            same = (*moved[path[:-1]], path[-1])
            new = renamed.get(dotted(same).lower())
            moved[path] = self.wanted_fields[new.lower()][0] if new else same
        fields = walk(self.start.schema.columns)
        return {dotted(moved[path]).lower(): (moved[path], column) for path, column in fields}

    @cached_property
    def steps(self) -> tuple[Step, ...]:
        found = [] if self.live else [Step("create_table")]
        if self.table.owns("full"):
            found += [*self._columns(), *self._features(), *self._storage()]
        if self.table.owns("tags"):
            found += self._tags()
        if self.table.owns("comments"):
            found += self._comments()
        if self.table.owns("keys"):
            found += self._keys()
        order = get_args(StepKind)
        # A column is renamed before its nested fields. The sort is stable, so added columns keep
        # their declared order.
        return tuple(sorted(found, key=lambda step: (order.index(step.kind), len(step.column))))

    def of(self, kind: str) -> list[SchemaChange]:
        return [change for change in self.changes if change.kind == kind]

    def tags_now(self, column: str | None) -> Tags:
        """The table's present tags, or those of the column that will have this name."""
        if column is None:
            return self.start.tags
        _, old = self.start_fields.get(column.lower(), ((), None))
        tagged = self.start.column_tags.items()
        return next((tags for name, tags in tagged if old and name.lower() == old.name.lower()), {})

    def setting(self, key: str) -> str:
        """A property's value once the plan has run, in lower case."""
        return ({**self.start.properties, **self.wanted.properties}.get(key) or "").lower()

    def _owned(self, schema: TableSchema) -> TableSchema:
        owned = TableSchema(schema.columns, partition_by=schema.partition_by)
        if not self.table.owns("keys"):
            return owned
        return replace(owned, primary_key=schema.primary_key, foreign_keys=schema.foreign_keys)

    def _columns(self) -> Iterator[Step]:
        for change in self.changes:
            name = (change.column or "").lower()
            if change.kind == "column_removed":
                yield Step("drop_column", self.start_fields[name][0])
            elif change.kind == "column_renamed":
                path, old = self.start_fields[name]
                yield Step("rename_column", (*path[:-1], old.name), value=path[-1])
            elif change.kind == "column_added":
                yield Step("add_column", self.wanted_fields[name][0], value=change.after)
            elif change.kind == "type_changed" and self.widens(name):
                yield Step("widen_column", self.wanted_fields[name][0], value=change.after)
            elif change.kind == "nullable_changed" and change.after == "NULL":
                yield Step("drop_not_null", self.wanted_fields[name][0])

    def widens(self, name: str) -> bool:
        """Whether a field's new type is a widening. Any other change of type has no step."""
        return widens(self.start_fields[name][1].type, self.wanted_fields[name][1].type)

    def _features(self) -> Iterator[Step]:
        """Yield steps that enable the Delta features which new column types need.

        Databricks enables them automatically only when it creates a table.
        """
        had, has = (
            {c.type.name for _, c in fields.values()}
            for fields in (self.start_fields, self.wanted_fields)
        )
        for name, feature in _FEATURES.items():
            key = f"delta.feature.{feature}"
            if name in has - had and key not in self.start.properties:
                yield Step("enable_feature", key=key, value="supported")

    def _storage(self) -> Iterator[Step]:
        for key, value in sorted(self.wanted.properties.items()):
            if value != self.start.properties.get(key):
                yield Step("unset_property" if value is None else "set_property", (), key, value)
        if _lower(self.start.cluster_by) != _lower(self.wanted.cluster_by):
            yield Step("set_clustering", value=", ".join(self.wanted.cluster_by) or None)

    def _tags(self) -> Iterator[Step]:
        yield from _tag_steps((), self.start.tags, self.wanted.tags)
        # A dropped column loses its tags first, since a governed tag would stop the drop.
        for path, _ in {**self.start_fields, **self.wanted_fields}.values():
            if len(path) == 1 and (self.table.owns("full") or self.wanted.schema.column(path[0])):
                after = self.wanted.column_tags.get(path[0], {})
                yield from _tag_steps(path, self.tags_now(path[0]), after)

    def _comments(self) -> Iterator[Step]:
        if (self.start.comment or None) != self.wanted.comment:
            yield Step("set_table_comment", value=self.wanted.comment)
        for name, (path, column) in self.wanted_fields.items():
            _, old = self.start_fields.get(name, (path, column))
            if (old.comment or None) != column.comment:
                yield Step("set_column_comment", path, value=column.comment)

    def _keys(self) -> Iterator[Step]:
        """Yield the steps that drop and add primary and foreign keys.

        A key on a renamed column is recreated, because renaming the column drops it.
        """
        before, after = self.start.schema, self.wanted.schema
        rekeyed = _lower(before.primary_key) != _lower(after.primary_key)
        if rekeyed and before.primary_key:
            yield Step(
                "drop_primary_key", (), self.start.primary_key_name, ", ".join(before.primary_key)
            )
        if rekeyed and after.primary_key:
            name = _constraint_name(self.wanted, "pk")
            yield Step("add_primary_key", key=name, value=", ".join(after.primary_key))
        old, new = ({_identity(key): key for key in s.foreign_keys} for s in (before, after))
        for key in (old[identity] for identity in old if identity not in new):
            yield Step("drop_foreign_key", key=key.name, value=key.parent)
        for key in (new[identity] for identity in new if identity not in old):
            yield Step("add_foreign_key", key=key.name, value=key.parent)


def own_tags(tags: Tags) -> dict[str, str]:
    """Return the tags that a declaration manages, which are all but those that Databricks sets."""
    return {key: value for key, value in sorted(tags.items()) if not key.startswith(_PLATFORM_TAGS)}


def _tag_steps(column: Path, before: Tags, after: Tags) -> Iterator[Step]:
    for key, value in sorted(after.items()):
        if before.get(key) != value:
            yield Step("set_column_tag" if column else "set_table_tag", column, key, value)
    for key in own_tags(before):
        if key not in after:
            yield Step("unset_column_tag" if column else "unset_table_tag", column, key)


def _identity(key: ForeignKey) -> object:
    return _lower(key.columns), key.parent, _lower(key.parent_columns)


def _lower(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name.lower() for name in names)


def _key_name(table: TableState, key: ForeignKey) -> str:
    """Return a foreign key's constraint name.

    It must be unique in the schema. Joining the table's and columns' names could collide, so it
    includes a digest.
    """
    return _constraint_name(table, f"fk_{fingerprint(table.name, _lower(key.columns))[:8]}")


def _constraint_name(table: TableState, suffix: str) -> str:
    return f"{table.name.parts[-1][:240]}_{suffix}"
