"""Pairing the rows that differ, and saying what happened to them and where."""

from dataclasses import dataclass

from sentry_dagster.backends.local.narrow import Narrowed
from sentry_dagster.backends.local.session import PROGRESS, Session
from sentry_dagster.diff.assemble import KINDS, Changes, Kind, pick_samples
from sentry_dagster.diff.duckdb import pairs
from sentry_dagster.diff.plan import Plan, Side
from sentry_dagster.diff.segments import (
    Concentration,
    choose_segments,
    least_affected,
    segment_columns,
)
from sentry_dagster.diff.text import cells
from sentry_dagster.model.diff import Partition, Sample, Segment

_Cells = dict[str, str | None]
_GLANCE = 2000
"""About this many affected rows show which columns are worth counting in full."""


def describe(
    session: Session, plan: Plan, narrowed: Narrowed, base: str, base_rows: int
) -> Changes:
    """Everything in `Changes` but the unchanged rows and the duplicates. `base` is all its rows."""
    if not (narrowed.base_rows or narrowed.candidate_rows):
        return Changes()
    PROGRESS.debug("Comparing the rows that differ")
    if narrowed.base_rows:
        sql = pairs.affected_sql(plan, narrowed.base, narrowed.candidate, narrowed.repeats)
        table, _ = session.table(sql)
    else:
        table = session.view(pairs.added_sql(plan, narrowed.candidate))
    changed, removed, added, *flags = (n or 0 for n in session.row(pairs.counts_sql(plan, table)))
    affected = _Affected(session, plan, narrowed, table, (changed, removed, added))
    partitions, partition_count = affected.partitions()
    return Changes(
        added=added,
        removed=removed,
        changed=changed,
        columns={pair.name: n for pair, n in zip(pairs.compared(plan), flags, strict=True)},
        segments=affected.segments(base, base_rows),
        partitions=partitions,
        partition_count=partition_count,
        samples=affected.samples(),
    )


@dataclass(frozen=True)
class _Affected:
    session: Session
    plan: Plan
    narrowed: Narrowed
    table: str
    counts: tuple[int, int, int]

    def partitions(self) -> tuple[tuple[Partition, ...], int]:
        columns = pairs.partition_columns(self.plan)
        rows = self.session.rows(pairs.partitions_sql(self.plan, self.table)) if columns else []
        listed = (
            Partition(cells(self.plan.candidate, zip(columns, values, strict=True)), affected)
            for _, affected, *values in rows
        )
        return tuple(listed) if self.plan.options.max_samples else (), rows[0][0] if rows else 0

    def segments(self, base: str, base_rows: int) -> tuple[Segment, ...]:
        plan, session, affected = self.plan, self.session, sum(self.counts)
        columns = segment_columns(plan)
        if not (columns and affected and base_rows):
            return ()
        least, named = least_affected(plan, affected), bool(plan.options.segment_by)
        glance = pairs.likeliest_sql(len(columns), self.table, max(affected // _GLANCE, 1))
        shares = {} if named else dict(session.rows(glance))
        counted = []
        for i, pair in enumerate(columns):
            if shares.get(i, 1) < 0.9 * least / affected:
                continue
            frequent, found = session.table(pairs.frequent_sql(i, self.table, least))
            if found:
                rows = session.rows(pairs.usual_sql(plan, pair, base, frequent, not named))
                counted += [Concentration(pair.name, *row) for row in rows]
        return choose_segments(plan, counted, affected, base_rows)

    def samples(self) -> tuple[Sample, ...]:
        plan = self.plan
        first = [
            (kind, *row)
            for number, kind in enumerate(KINDS)
            if self.counts[number] and plan.options.max_samples
            for row in self.session.rows(pairs.first_sql(plan, self.table, number))
        ]
        old = self._rows(plan.base, self.narrowed.base, [row[1] for row in first])
        new = self._rows(plan.candidate, self.narrowed.candidate, [row[2] for row in first])
        samples = (self._sample(k, old.get(b), new.get(c), flags) for k, b, c, *flags in first)
        return pick_samples(samples, plan.options.max_samples)

    def _rows(self, side: Side, rows: str, hashes: list[int | None]) -> dict[int, _Cells]:
        wanted = [value for value in hashes if value is not None]
        found = self.session.rows(pairs.rows_sql(side, rows, wanted)) if wanted else []
        return {h: cells(side, zip(side.columns, row, strict=True)) for h, *row in found}

    def _sample(
        self, kind: Kind, before: _Cells | None, after: _Cells | None, flags: list[bool]
    ) -> Sample:
        names = {was.name: now.name for was, now in self.plan.common}
        before = before and {names.get(name, name): text for name, text in before.items()}
        row = after or before or {}
        key = {pair.name: row[pair.name] for pair in self.plan.keys}
        moved = zip(pairs.compared(self.plan), flags, strict=True)
        shown = [p.name for p, flag in moved if flag] if kind == "changed" else list(row)
        before, after = (
            side and {name: side[name] for name in shown if name not in key}
            for side in (before, after)
        )
        return Sample(kind, key, before, after)
