"""Runs a diff where it belongs: in the warehouse that has both sides, or else in this process."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from sentry_dagster.backends.capabilities import CopiesRows, ExportsRows, ReadsRowsLocally
from sentry_dagster.backends.local import engine
from sentry_dagster.backends.local.backend import reading
from sentry_dagster.backends.local.copies import TypedSource, Unfilled
from sentry_dagster.backends.local.session import Session
from sentry_dagster.backends.local.source import Source
from sentry_dagster.diff.plan import SidePlan, plan_profile
from sentry_dagster.errors import RefusedError
from sentry_dagster.features.table_diff.conversions import as_values, made_comparable
from sentry_dagster.features.table_diff.csv_side.file import Cells, read_cells
from sentry_dagster.features.table_diff.csv_side.style import CsvStyle
from sentry_dagster.features.table_diff.csv_side.values import (
    CsvValues,
    like_each_other,
    like_table,
)
from sentry_dagster.features.table_diff.rows_file import RowsFile
from sentry_dagster.features.table_diff.sides import CsvPath, Side, Stored
from sentry_dagster.model.diff import Diff, DiffOptions, Profile

if TYPE_CHECKING:
    from sentry_dagster.backends.base import Backend

TRANSFER_LIMIT = 5 * 10**9
"""The size in bytes of the largest table that is copied out of a warehouse, unless told."""


@dataclass(frozen=True)
class Comparing:
    """One diff. With a `file`, the differing rows are written to it."""

    options: DiffOptions
    file: RowsFile | None = None
    memory_limit: int | None = None
    transfer_limit: int = TRANSFER_LIMIT
    csv: CsvStyle = field(default_factory=CsvStyle)

    def run(self, old: Side, new: Side, known: Profile | None = None) -> Diff:
        """`known` is the base's stored profile, if there is one."""
        if isinstance(new, Stored) and not isinstance(new.backend, ReadsRowsLocally):  # noqa: SIM102
            if isinstance(old, Stored) and old.backend is new.backend:
                return self._in_backend(old, new, known)
        base, candidate = _in_place(old), _in_place(new)
        if not (base and candidate):
            return self._across_engines(old, new)
        with reading([candidate, base], self._memory(old, new), self.options.where) as session:
            return self._in_session(session, base, candidate, self.options, known)

    def creation(self, new: Stored) -> Diff:
        """Compare a table with nothing, so that every row is added."""
        if not isinstance(new.backend, ReadsRowsLocally):
            return self._in_backend(None, new, None)
        source = new.source or new.backend.source(new.snapshot)
        with reading([source], self._memory(new), self.options.where) as session:
            return self._in_session(session, Unfilled(source), source, self.options)

    def _in_backend(self, old: Stored | None, new: Stored, known: Profile | None) -> Diff:
        backend, base = new.backend, old.snapshot if old else None
        if self.file and not isinstance(backend, ExportsRows):
            raise _schema_only(new)
        diff = backend.compare(base, new.snapshot, self.options, known).diff
        if self.file and isinstance(backend, ExportsRows):
            plan, rows = backend.differing_rows(base, new.snapshot, self.options)
            with reading([rows], self.memory_limit) as session:
                self.file.write(session, plan, f"({rows.named(session)})")
        return diff

    def _in_session(
        self,
        session: Session,
        base: Source,
        candidate: Source,
        options: DiffOptions,
        known: Profile | None = None,
    ) -> Diff:
        export = self.file.write if self.file else None
        return engine.diff(session, base, candidate, options, known, export)

    def _across_engines(self, old: Side, new: Side) -> Diff:
        """Copy what cannot be read in place, and compare values whatever their types.

        Every row is copied in any case, so a sample would save nothing.
        """
        sides = self._with_cells([old, new], self._tables([old, new]))
        sources = [side.copy if isinstance(side, Cells) else side.source for side in sides]
        with reading(sources[::-1], self._memory(old, new), self.options.where) as session:
            before, after = self._typed(session, *sides)
            base, candidate = made_comparable(before, after, self.options)
            declared = (SidePlan(side.schema, self.options).key_names for side in (candidate, base))
            options = replace(self.options, keys=next(filter(None, declared), ()), sample_pct=None)
            diff = self._in_session(session, base, candidate, options)
        diff = as_values(
            diff, replace(before, source=base), replace(after, source=candidate), options
        )
        notes = dict.fromkeys(note for side in sides for note in side.notes)
        return replace(diff, notes=(*diff.notes, *notes))

    def _tables(self, sides: Sequence[Side]) -> list[TypedSource | None]:
        """Open or copy each side that is not a CSV file. One backend copies its sides together."""
        tables: list[TypedSource | None] = [None] * len(sides)
        to_copy: dict[Backend, dict[int, Stored]] = {}
        for place, side in enumerate(sides):
            if source := _in_place(side):
                with reading([source]):
                    tables[place] = TypedSource(source, source.schema)
            elif isinstance(side, Stored):
                if not isinstance(side.backend, CopiesRows):
                    raise _schema_only(side)
                if self.options.keys:  # A misspelt key should not wait for the copy.
                    plan_profile(side.backend.schema(side.snapshot), self.options)
                to_copy.setdefault(side.backend, {})[place] = side
        for backend, stored in to_copy.items():
            assert isinstance(backend, CopiesRows)
            copies = backend.copy_rows([s.snapshot for s in stored.values()], self.transfer_limit)
            for place, copy in zip(stored, copies, strict=True):
                tables[place] = copy
        return tables

    def _with_cells(
        self, sides: Sequence[Side], tables: Sequence[TypedSource | None]
    ) -> list[TypedSource | Cells]:
        """Read the CSV files. Each one's header is found by the names that are known by then."""
        options, read = self.options, list[TypedSource | Cells]()
        names = [c.name for table in tables if table for c in table.source.schema.columns]
        for side, table in zip(sides, tables, strict=True):
            if isinstance(side, CsvPath):
                known = [*names, *options.renames, *options.renames.values()] if names else []
                known = list(dict.fromkeys(known))
                cells = read_cells(side.path, side.label, known, self.csv, options.keys)
                names = names or list(cells.names)
                read.append(cells)
            elif table:
                read.append(table)
        return read

    def _typed(
        self, session: Session, old: TypedSource | Cells, new: TypedSource | Cells
    ) -> tuple[TypedSource, TypedSource]:
        """Give each CSV file its types."""
        renames = self.options.renames

        def values(cells: Cells) -> CsvValues:
            return CsvValues(session, cells, self.csv, self.options)

        if isinstance(old, Cells):
            if isinstance(new, Cells):
                base, candidate = like_each_other(values(old), values(new), renames)
                return TypedSource(base), TypedSource(candidate)
            base, candidate = like_table(values(old), new.source, renames)
            return TypedSource(base), replace(new, source=candidate)
        if isinstance(new, Cells):
            backwards = {now: was for was, now in renames.items()}
            candidate, base = like_table(values(new), old.source, backwards)
            return replace(old, source=base), TypedSource(candidate)
        return old, new

    def _memory(self, *sides: Side) -> int | None:
        backends = (side.backend for side in reversed(sides) if isinstance(side, Stored))
        limits = (each.memory_limit for each in backends if isinstance(each, ReadsRowsLocally))
        return self.memory_limit or next(filter(None, limits), None)


def _in_place(side: Side) -> Source | None:
    return side.source if isinstance(side, Stored) else side if isinstance(side, Source) else None


def _schema_only(side: Stored) -> RefusedError:
    return RefusedError(
        f"Only the schema of {side.snapshot.table} is read. To compare its rows, set `rows: true` "
        "under its `backend:`."
    )
