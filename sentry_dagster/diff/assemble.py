"""Builds the final `Diff` from the counts that an engine returned."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import chain, zip_longest
from typing import Literal

from sentry_dagster.diff.plan import DiffPlan
from sentry_dagster.diff.segments import beyond_chance, spread
from sentry_dagster.diff.types import is_numeric
from sentry_dagster.model.diff import (
    ColumnDiff,
    Counts,
    Diff,
    Duplicates,
    FrequentChange,
    KeyChecks,
    Partition,
    Pattern,
    Profile,
    RowCounts,
    Sample,
    Segment,
    Totals,
)
from sentry_dagster.model.schema import SchemaChange
from sentry_dagster.model.snapshot import Snapshot
from sentry_dagster.schema.compare import compare_schemas

Kind = Literal["added", "removed", "changed"]
KINDS: tuple[Kind, ...] = ("changed", "removed", "added")
MOST_PARTITIONS = 20


@dataclass(frozen=True)
class ColumnChanges:
    """How the values of one column changed."""

    frequent: tuple[FrequentChange, ...] = ()
    pattern: Pattern | None = None


@dataclass(frozen=True)
class Changes:
    """The results of pairing the base's rows with the candidate's.

    If only a sample was compared, the row counts are those of the sample.
    """

    added: int = 0
    removed: int = 0
    changed: int | None = 0
    unchanged: int | None = 0
    columns: Mapping[str, int] = field(default_factory=dict)
    """The number of changed rows in each column, by the candidate's name for it.

    A compared column that is missing here had no changes.
    """
    column_changes: Mapping[str, ColumnChanges] = field(default_factory=dict)
    new_duplicates: int = 0
    """The number of repeated keys that have more rows than before.

    For a table with no key, it is the number of new copies of a row.
    """
    examples: tuple[Mapping[str, str | None], ...] = ()
    duplicate_segments: tuple[Segment, ...] = ()
    segments: tuple[Segment, ...] = ()
    partitions: tuple[Partition, ...] = ()
    partition_count: int = 0
    samples: tuple[Sample, ...] = ()

    @property
    def affected(self) -> int:
        return self.added + self.removed + (self.changed or 0)


def assemble(
    plan: DiffPlan,
    base: Snapshot | None,
    base_profile: Profile | None,
    candidate: Snapshot,
    candidate_profile: Profile,
    changes: Changes,
) -> Diff:
    """Combine two profiles and the row changes into a `Diff`.

    With no base, the table has just been created, so it has no columns to compare and is never
    sampled.
    """
    new = candidate_profile
    old = base_profile or Profile(new.schema, new.scope, "", rows=0)
    counts = changes.added, changes.removed, changes.changed, changes.unchanged
    schema = schema_changes(plan)
    columns = _columns(plan, old, new, changes) if base else {}
    unseen = bool(plan.sample_pct or plan.not_compared) and old.digest != new.digest
    repeats = min(changes.new_duplicates, new.duplicate_rows)
    return Diff(
        method="keyed" if plan.keys else "keyless",
        base=base,
        candidate=candidate,
        rows=RowCounts(old.rows or 0, new.rows or 0, *counts),
        moved=bool(
            not base or changes.affected or schema or unseen or _totals_moved(plan, columns)
        ),
        sample_pct=plan.sample_pct if base else None,
        keys=_key_checks(plan, old, new, changes),
        duplicate_rows=(
            None if plan.keys else Duplicates(old.duplicate_rows, new.duplicate_rows, repeats)
        ),
        columns=columns,
        schema=schema,
        segments=beyond_chance(plan, changes.segments, changes.affected),
        spread=spread(plan, changes.affected) if old.rows and not changes.segments else None,
        partitions=changes.partitions,
        partition_count=changes.partition_count,
        samples=changes.samples,
        not_compared=plan.not_compared,
        notes=plan.notes,
    )


def schema_changes(plan: DiffPlan) -> tuple[SchemaChange, ...]:
    """Compare the two whole schemas.

    Ignored columns are included, so dropping or retyping one is still reported.
    """
    return compare_schemas(plan.base.schema, plan.candidate.schema, renames=plan.options.renames)


def pick_samples(samples: Iterable[Sample], most: int) -> tuple[Sample, ...]:
    """Choose up to `most` sample rows, taking changed, removed and added rows in turn.

    That way a rare kind of change is still shown.
    """
    found = list(samples)
    by_kind = ([sample for sample in found if sample.kind == kind] for kind in KINDS)
    picked = [sample for sample in chain(*zip_longest(*by_kind)) if sample][:most]
    return tuple(sorted(picked, key=lambda sample: KINDS.index(sample.kind)))


def _key_checks(plan: DiffPlan, old: Profile, new: Profile, changes: Changes) -> KeyChecks:
    """Report duplicate and NULL keys.

    The candidate's key is checked even if the base lacks it, in which case new duplicates are only
    a net count.
    """
    if not (plan.keys or new.key_columns):
        return KeyChecks()
    fresh = changes.new_duplicates if plan.keys else max(new.duplicate_keys - old.duplicate_keys, 0)
    return KeyChecks(
        tuple(key.name for key in plan.keys) or new.key_columns,
        Duplicates(old.duplicate_keys, new.duplicate_keys, fresh),
        Counts(old.null_keys, new.null_keys),
        changes.examples,
        changes.duplicate_segments,
    )


def _columns(plan: DiffPlan, old: Profile, new: Profile, changes: Changes) -> dict[str, ColumnDiff]:
    paired = bool(plan.keys) and changes.changed is not None
    keys = {key.name for key in plan.keys} | {key.name for key in plan.candidate.keys}
    columns = {}
    for was, now in plan.common:
        before, after = old.columns.get(was.name), new.columns.get(now.name)
        if before is None or after is None:
            continue
        compared = paired and now.name not in plan.not_compared
        summed = is_numeric(was.type) and is_numeric(now.type) and now.name not in keys
        # A profile of a PostgreSQL table has that engine's names for the types.
        summed = summed or None not in (before.sum, after.sum)
        how = changes.column_changes.get(now.name, ColumnChanges())
        columns[now.name] = ColumnDiff(
            changes.columns.get(now.name, 0) if compared else None,
            Counts(before.nulls, after.nulls),
            Totals(before.sum, after.sum) if summed else None,
            # Long values may differ only in the part that is cut off.
            tuple(change for change in how.frequent if change.before != change.after),
            how.pattern,
        )
    return columns


def _totals_moved(plan: DiffPlan, columns: Mapping[str, ColumnDiff]) -> bool:
    """Say whether the sum of any column changed.

    Columns with a tolerance are skipped, because differences within it change the sum but do not
    count as a change.
    """
    tolerant = {pair.name for pair in plan.values if pair.tolerance}
    totals = (c.sum for name, c in columns.items() if c.sum and name not in tolerant)
    return any(Decimal(total.base or 0) != Decimal(total.candidate or 0) for total in totals)
