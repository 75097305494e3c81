"""Pairs the rows that differ, and produces their counts, partitions, segments and samples."""

from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import Any, Self

from sentry_dagster.backends.local.differing import column_changes, differing_sql
from sentry_dagster.backends.local.narrow import Narrowed
from sentry_dagster.backends.local.segments import find_segments
from sentry_dagster.backends.local.session import PROGRESS, Session
from sentry_dagster.diff.assemble import KINDS, Changes, pick_samples
from sentry_dagster.diff.duckdb import groups, pairs
from sentry_dagster.diff.duckdb.rows import among
from sentry_dagster.diff.plan import DiffPlan, SidePlan
from sentry_dagster.diff.samples import Cells, to_sample
from sentry_dagster.diff.segments import may_have_segments
from sentry_dagster.diff.text import cells, uncut_cells
from sentry_dagster.model.diff import Partition, Sample, Segment

_NEARLY_ALL = 0.95


@dataclass(frozen=True)
class Paired:
    """The narrowed rows of both sides, joined by key in `table`, which includes unchanged pairs."""

    session: Session
    plan: DiffPlan
    narrowed: Narrowed
    table: str
    has_segments: bool
    parts: tuple[tuple[Narrowed, str], ...]
    """Each of `narrowed.parts` with its own table of pairs."""

    @classmethod
    def of(cls, session: Session, plan: DiffPlan, narrowed: Narrowed) -> Self:
        """Pair the narrowed rows.

        If nearly every row changed, a segment is unlikely, so the segment columns are left out of
        the join and fetched later only if needed.
        """
        if not narrowed.base_rows:
            table = session.view(pairs.added_sql(plan, narrowed.candidate))
            return cls(session, plan, narrowed, table, True, ((narrowed, table),))
        PROGRESS.debug("Comparing the rows that differ")
        segments = narrowed.changed_share < _NEARLY_ALL
        parts = tuple(
            (part, _pair(session, plan, part, segments, narrowed.whole)) for part in narrowed.parts
        )
        table = _together([table for _, table in parts])
        return cls(session, plan, narrowed, table, segments, parts)

    @property
    def differing(self) -> str:
        """The whole rows of the pairs that differ, as `diff.duckdb.export` describes them."""
        return _together([differing_sql(self.plan, *part) for part in self.parts])

    def hashes(self) -> tuple[int, int]:
        """The sums of each side's row hashes, if narrowing was skipped."""
        rows = [f"(SELECT base_hash, candidate_hash FROM {self.parts[0][1]})"]
        if repeated := self.narrowed.repeated:  # Their pairs leave out the rows that are the same.
            rows.append(f"(SELECT row_hash AS base_hash FROM {repeated.base})")
            rows.append(f"(SELECT row_hash AS candidate_hash FROM {repeated.candidate})")
        sums = f"SELECT sum(base_hash), sum(candidate_hash) FROM {_together(rows)}"
        old, new = self.session.row(sums)
        return old or 0, new or 0

    def changes(self, base: str, base_rows: int) -> Changes:
        """Count and describe the added, removed and changed rows.

        `base` selects every row of the base. The caller fills in the unchanged rows and the
        duplicates.
        """
        counts = [n or 0 for n in self.session.row(pairs.counts_sql(self.plan, self.table))]
        changed, removed, added, *flags = counts
        if not (changed or removed or added):
            return Changes()
        columns = {p.name: n for p, n in zip(pairs.compared(self.plan), flags, strict=True)}
        describing = None
        if changed:
            # If narrowing was skipped, the pairs have the values, which spares two large joins.
            rows = self.table if self.narrowed.whole else self.differing
            describing = self.session.background(
                column_changes, self.session, self.plan, rows, columns
            )
        partitions, partition_count = self._partitions()
        worth_it = may_have_segments(self.plan, added, changed + removed, base_rows)
        return Changes(
            added=added,
            removed=removed,
            changed=changed,
            columns=columns,
            segments=self._segments(changed + removed + added, base, base_rows) if worth_it else (),
            partitions=partitions,
            partition_count=partition_count,
            samples=self._samples(counts) if self.plan.options.max_samples else (),
            column_changes=describing.result() if describing else {},
        )

    def _partitions(self) -> tuple[tuple[Partition, ...], int]:
        columns = pairs.partition_columns(self.plan)
        sql = groups.partitions_sql(len(columns), pairs.affected(self.table))
        rows = self.session.rows(sql) if columns else []
        listed = (
            Partition(cells(self.plan.candidate, zip(columns, values, strict=True)), affected)
            for _, affected, *values in rows
        )
        return tuple(listed) if self.plan.options.max_samples else (), rows[0][0] if rows else 0

    def _segments(self, affected: int, base: str, base_rows: int) -> tuple[Segment, ...]:
        session, plan = self.session, self.plan
        table = self.table
        if not self.has_segments:
            table = _together([_pair(session, plan, part, True) for part, _ in self.parts])
        return find_segments(session, plan, pairs.affected(table), affected, base, base_rows)

    def _samples(self, counts: list[int]) -> tuple[Sample, ...]:
        plan, names = self.plan, [pair.name for pair in pairs.compared(self.plan)]
        first = [
            (kind, *row)
            for number, kind in enumerate(KINDS)
            if counts[number]
            for row in self.session.rows(pairs.first_sql(plan, self.table, kind))
        ]
        old = self._rows(
            plan.base,
            self.narrowed.base,
            [(lead_key, base_hash) for _, lead_key, base_hash, *_ in first],
        )
        new = self._rows(
            plan.candidate,
            self.narrowed.candidate,
            [(lead_key, candidate_hash) for _, lead_key, _, candidate_hash, *_ in first],
        )
        samples = (
            to_sample(
                plan,
                kind,
                old.get(base_hash),
                new.get(candidate_hash),
                list(compress(names, flags)),
            )
            for kind, _, base_hash, candidate_hash, *flags in first
        )
        return pick_samples(samples, plan.options.max_samples)

    def _rows(self, side: SidePlan, rows: str, wanted: list[tuple[Any, Any]]) -> dict[int, Cells]:
        wanted = [(lead_key, row_hash) for lead_key, row_hash in wanted if row_hash is not None]
        found = self.session.rows(pairs.rows_sql(side, rows, wanted)) if wanted else []
        return {
            row_hash: uncut_cells(side, zip(side.columns, row, strict=True))
            for row_hash, *row in found
        }


def _together(tables: list[str]) -> str:
    """Several relations as one."""
    union = " UNION ALL BY NAME ".join(f"FROM {table}" for table in tables)
    return tables[0] if len(tables) == 1 else f"({union})"


def _pair(
    session: Session, plan: DiffPlan, rows: Narrowed, segments: bool, cells: bool = False
) -> str:
    """Build the table of pairs, and return its name.

    If a trial showed which columns change, only those are compared at first, and the rows in which
    another column differs are paired again in full.
    """
    paired = partial(pairs.paired_sql, plan, repeats=rows.repeats, segments=segments, cells=cells)
    table, _ = session.table(paired(rows.base, rows.candidate, only=rows.changing))
    if rows.changing is None:
        return table
    found = pairs.unflagged_sql(plan, table, rows.changing)
    others_differ, count = session.table(
        f"SELECT lead_key, key_hash FROM {table} WHERE others_differ"
    )
    if count:
        sides = (f"({among(side, others_differ)})" for side in (rows.base, rows.candidate))
        found += f" UNION ALL BY NAME FROM {session.table(paired(*sides))[0]}"
    return session.view(found)
