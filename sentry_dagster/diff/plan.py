"""Resolves a diff's options against two schemas: which columns are compared, and in what type."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from sentry_dagster.diff.types import STRING, common_type, is_nested, is_numeric, paths, renamed
from sentry_dagster.errors import ConfigError, MisfitError, suggest
from sentry_dagster.model.diff import DiffOptions, Tolerance
from sentry_dagster.model.schema import Column, DataType, TableSchema
from sentry_dagster.model.text import listing
from sentry_dagster.schema.renames import pair_columns

if TYPE_CHECKING:
    from sentry_dagster.config.where import Where


@dataclass(frozen=True)
class SidePlan:
    """One side's schema together with the options, which decide what its profile counts."""

    schema: TableSchema
    options: DiffOptions

    def find(self, name: str) -> Column | None:
        """Find a column by name, ignoring case. Either name of a declared rename finds it."""
        found = (self._by_name.get(alias) for alias in _aliases(name, self.options))
        return next(filter(None, found), None)

    def position(self, column: Column) -> int:
        return self._positions[column.name]

    @cached_property
    def key_names(self) -> tuple[str, ...]:
        """The names of the key columns, whether or not this side has them.

        They come from the options, or else from the table's primary key if none of it is ignored.
        """
        declared = self.schema.primary_key
        usable = not any(name.lower() in self.ignored for name in declared)
        return self.options.keys or (declared if usable else ())

    @cached_property
    def keys(self) -> tuple[Column, ...]:
        """The key columns, or none at all if this side lacks any of them."""
        found = dict.fromkeys(map(self.find, self.key_names))
        return () if None in found else tuple(filter(None, found))

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        """Every column that is not ignored."""
        return tuple(c for c in self.schema.columns if c.name.lower() not in self.ignored)

    @cached_property
    def summed(self) -> tuple[Column, ...]:
        return tuple(c for c in self.columns if is_numeric(c.type) and c not in self.keys)

    @cached_property
    def ignored(self) -> frozenset[str]:
        return frozenset(self._own_name(name) for name in self.options.ignore)

    def digested(self, column: Column) -> DataType:
        """Return the type in which a column is hashed: its own, without any ignored
        struct fields.
        """
        return common_type(column.type, column.type, column.name, self.ignored) or column.type

    def is_masked(self, column: Column) -> bool:
        """Say whether a column's values must be hidden. One masked field hides the whole column."""
        return any(path.lower() in self._masked for path in paths(column.name, column.type))

    def _own_name(self, name: str) -> str:
        return (column.name if (column := self.find(name)) else name).lower()

    @cached_property
    def _masked(self) -> frozenset[str]:
        return frozenset(a for name in self.options.masked for a in _aliases(name, self.options))

    @cached_property
    def _by_name(self) -> dict[str, Column]:
        return {column.name.lower(): column for column in self.schema.columns}

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {column.name: index for index, column in enumerate(self.schema.columns)}


@dataclass(frozen=True)
class Pair:
    """A column that both sides have, and the type to compare it in.

    `base_type` is the base's type with its struct fields, still in their places, renamed to match.
    """

    base: Column
    candidate: Column
    base_type: DataType
    type: DataType
    tolerance: Tolerance | None = None

    @property
    def name(self) -> str:
        return self.candidate.name


@dataclass(frozen=True)
class DiffPlan:
    """How two sides are compared. For a creation, `base` has the candidate's schema."""

    options: DiffOptions
    base: SidePlan
    candidate: SidePlan
    keys: tuple[Pair, ...]
    values: tuple[Pair, ...]
    """The compared columns other than the keys, in the candidate's order."""
    common: tuple[tuple[Column, Column], ...]
    """Every column that both have and that is not ignored, compared or not."""
    segment_by: tuple[Pair, ...] = ()
    where: "Where | None" = None
    not_compared: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @property
    def sample_pct(self) -> float | None:
        return None if self.options.sample_pct == 100 else self.options.sample_pct

    def samples_keys(self, side: SidePlan) -> bool:
        """Whether a side's profile gets a sample of its keys.

        Under a `where` that reads the clock, keys that left its window would look lost.
        """
        return bool(side.keys) and not (self.where and self.where.reads_clock)

    @cached_property
    def same_shape(self) -> bool:
        """Whether both sides have the same keys, columns and types.

        If so, the candidate's profile can be derived from the base's and the rows that changed.
        """
        base, candidate = (
            ([k.name.lower() for k in s.keys], {c.name.lower(): str(c.type) for c in s.columns})
            for s in (self.base, self.candidate)
        )
        return base == candidate and len(self.keys) == len(self.base.keys)


def plan_profile(schema: TableSchema, options: DiffOptions, dialect: str = "duckdb") -> DiffPlan:
    """Plan the profile of one table.

    Only the key columns must exist, since other settings may name columns of the version that it is
    later compared with.
    """
    side = SidePlan(schema, options)
    try:
        _check_names("key", options.keys, [side])
    except ConfigError as error:
        raise MisfitError(*error.args) from None
    return DiffPlan(options, side, side, (), (), (), where=_where(options, dialect))


def plan_diff(
    base: TableSchema | None, candidate: TableSchema, options: DiffOptions, dialect: str = "duckdb"
) -> DiffPlan:
    """Plan the comparison of two schemas, or a table's creation if `base` is None.

    Raises `ConfigError` for a setting that names a column which neither side has.
    """
    old, new = SidePlan(base or candidate, options), SidePlan(candidate, options)
    where = _where(options, dialect)
    _check_options(options, where, [old, new])
    both = pair_columns(old.schema.columns, candidate.columns, options.renames)
    pairs = {c.name: pair for b, c in both if (pair := _pair(b, c, new))}
    common = tuple((b, c) for b, c in both if c.name.lower() not in new.ignored)
    keys, unusable, notes = _keys(old, new, pairs, {c.name: b for b, c in both})
    key_names = {key.name for key in keys}
    others = [(b, c) for b, c in common if c.name not in key_names]
    retyped = {c.name: f"{b.type} became {c.type}" for b, c in others if c.name not in pairs}
    values = tuple(pairs[c.name] for _, c in others if c.name in pairs)
    if not keys and any(pair.tolerance for pair in values):
        notes.append("Tolerances need a key to pair rows by, so values were compared exactly.")
    named = dict.fromkeys(column.name for column in map(new.find, options.segment_by) if column)
    segment_by = tuple(pairs[name] for name in named if name in pairs)
    not_compared = {**retyped, **unusable}
    return DiffPlan(
        options, old, new, keys, values, common, segment_by, where, not_compared, tuple(notes)
    )


def _pair(old: Column, new: Column, side: SidePlan) -> Pair | None:
    base_type = renamed(old.type, new.type, new.name, side.options.renames)
    common = common_type(base_type, new.type, new.name, side.ignored)
    if common is None:
        return None
    bounds = (bound for name, bound in side.options.tolerance.items() if side.find(name) == new)
    return Pair(old, new, base_type, common, next(bounds, None) if is_numeric(common) else None)


def _keys(
    old: SidePlan, new: SidePlan, pairs: Mapping[str, Pair], bases: Mapping[str, Column]
) -> tuple[tuple[Pair, ...], dict[str, str], list[str]]:
    """Match the key columns of the two sides.

    Returns the matched columns, the reason for each that cannot be matched, and notes for the
    report. If any cannot be matched, the diff has no key.
    """
    keys, unusable, notes = {}, {}, []
    for name in new.key_names or old.key_names:
        after = new.find(name)
        before = bases.get(after.name) if after else None
        if not (before and after):
            unusable[name] = f"the {'base' if after else 'candidate'} lacks this key column"
        elif after.name in pairs:
            keys[after.name] = pairs[after.name]
        elif STRING in (before.type, after.type) and not any(
            is_nested(column.type) for column in (before, after)
        ):
            keys[after.name] = Pair(before, after, before.type, STRING)
            notes.append(f"The key {after.name} changed type, so it was matched as text.")
        else:
            unusable[after.name] = f"{before.type} became {after.type}"
    if unusable:
        return (), unusable, [f"Without {listing(list(unusable))}, rows were compared with no key."]
    return tuple(keys.values()), {}, notes


def _where(options: DiffOptions, dialect: str) -> "Where | None":
    if options.where is None:
        return None
    from sentry_dagster.config.where import parse_where

    return parse_where(options.where, dialect)


def _check_options(options: DiffOptions, where: "Where | None", sides: list[SidePlan]) -> None:
    _check_names("key", options.keys, sides)
    for setting in ("ignore", "tolerance", "segment_by"):
        names = [name for name in getattr(options, setting) if name not in options.optional]
        _check_names(setting, names, sides, nested=setting == "ignore")
    _check_names("where", where.columns if where else (), sides)
    for old, new in options.renames.items():
        if not any(name.lower() in map(str.lower, _paths(sides)) for name in (old, new)):
            _check_names("renames", [old], sides, nested=True)
    for name in options.tolerance:
        found = [column for side in sides if (column := side.find(name))]
        if found and not any(is_numeric(c.type) or c.type.name == "void" for c in found):
            raise ConfigError(f"tolerance: '{name}' is {found[-1].type}, not a number. Remove it.")
    for key in (key for side in sides for key in side.keys if key not in side.columns):
        raise ConfigError(f"'{key.name}' is a key, so it cannot be ignored.")


def _check_names(
    setting: str, names: Iterable[str], sides: list[SidePlan], nested: bool = False
) -> None:
    valid = _paths(sides) if nested else [c.name for side in sides for c in side.schema.columns]
    for name in names:
        if not any(side.find(name) for side in sides) and name.lower() not in map(str.lower, valid):
            raise ConfigError(f"{setting}: there is no column '{name}'. {suggest(name, valid)}")


def _paths(sides: list[SidePlan]) -> list[str]:
    return [p for side in sides for c in side.schema.columns for p in paths(c.name, c.type)]


def _aliases(name: str, options: DiffOptions) -> list[str]:
    """Return the name in lower case, followed by its other names under the declared renames."""
    renames = [(old.lower(), new.lower()) for old, new in options.renames.items()]
    name = name.lower()
    return [name, *(o for o, n in renames if n == name), *(n for o, n in renames if o == name)]
