"""Computes a profile or a diff of `Source`s in the embedded DuckDB."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import duckdb

from sentry_dagster.backends.local import duplicates, loads
from sentry_dagster.backends.local.describe import Paired
from sentry_dagster.backends.local.narrow import Narrowed, is_small, narrow
from sentry_dagster.backends.local.session import PROGRESS, Background, Session
from sentry_dagster.backends.local.source import Source, Split
from sentry_dagster.diff.assemble import assemble
from sentry_dagster.diff.duckdb.rows import (
    Reading,
    read_tally,
    sampled,
    smallest_key_hashes,
    tally_sql,
)
from sentry_dagster.diff.key_sample import KeyHashes
from sentry_dagster.diff.plan import DiffPlan, SidePlan, plan_diff, plan_profile
from sentry_dagster.diff.tally import Tally, from_profile, to_profile
from sentry_dagster.diff.types import paths
from sentry_dagster.errors import MisfitError, ReadError
from sentry_dagster.loads.plan import LoadPlan
from sentry_dagster.model.diff import Comparison, Diff, DiffOptions, Profile
from sentry_dagster.model.load import LoadOptions, PastLoad

HASH_PROBE = "SELECT hash(1, 2.5::DOUBLE, 'a longer string', [3], NULL, 4::HUGEINT)::VARCHAR"
"""A query whose result identifies DuckDB's hash function, in case a release changes it."""

Export = Callable[[Session, DiffPlan, str], None]
"""Takes a query for the differing rows, while the session that can run it is open."""


def profile(session: Session, source: Source, options: DiffOptions) -> Profile:
    work = _Work.begin(session, plan_profile(source.schema, options))
    side = work.plan.candidate
    return to_profile(work.count(side, source.select(session)), side, work.hasher)


def compare(
    session: Session,
    base: Source | None,
    candidate: Source,
    options: DiffOptions,
    base_profile: Profile | None = None,
) -> Comparison:
    if base is None:
        plan = plan_diff(None, candidate.schema, replace(options, sample_pct=None))
        return _Work.begin(session, plan).creation(candidate)
    plan = plan_diff(base.schema, candidate.schema, options)
    return _Work.begin(session, plan).compare(base, candidate, base_profile)


def periods(session: Session, source: Source, options: DiffOptions) -> list[PastLoad]:
    plan = _Work.begin(session, plan_profile(source.schema, options)).plan
    rows = session.view(Reading.alone(plan, plan.candidate).select(source.select(session)))
    return loads.periods(session, LoadPlan(plan.candidate, options.load or LoadOptions()), rows)


def diff(
    session: Session,
    base: Source,
    candidate: Source,
    options: DiffOptions,
    base_profile: Profile | None,
    export: Export | None = None,
) -> Diff:
    """Diff two sources without returning profiles, which saves hashing the rows they share."""
    plan = plan_diff(base.schema, candidate.schema, options)
    work = replace(_Work.begin(session, plan), digests=False, export=export)
    return work.compare(base, candidate, base_profile).diff


def _refuse_case_clashes(side: SidePlan) -> None:
    """Refuse columns whose names differ only in case, like `É` and `é`.

    DuckDB allows them, but we match names ignoring case, so one would never be compared.
    """
    seen: dict[str, str] = {}
    for name in (name for c in side.schema.columns for name in paths(c.name, c.type)):
        if (other := seen.setdefault(name.lower(), name)) != name:
            raise ReadError(f"'{other}' and '{name}' differ only in case. Rename one of them.")


@dataclass(frozen=True)
class _SideRows:
    """The queries that read one side of a diff."""

    select: str
    """All the rows, as the source gives them."""
    all_rows: str
    """The rows that `where` keeps, with their key hashes and row hashes."""
    unshared: str
    """A view like `all_rows`, without the rows of any file that the other side has too."""


@dataclass(frozen=True)
class _Work:
    """One profile or diff in progress. `hasher` identifies this DuckDB's hash function."""

    session: Session
    plan: DiffPlan
    hasher: str
    digests: bool = True
    """If False, the rows that both sides share are not hashed, so the profiles must not be kept."""
    export: Export | None = None

    @classmethod
    def begin(cls, session: Session, plan: DiffPlan) -> "_Work":
        """Start the work.

        If `where` reads the clock, the time is frozen so that every statement selects the same
        rows.
        """
        for side in (plan.base, plan.candidate):
            _refuse_case_clashes(side)
        if plan.where and plan.where.reads_clock:
            session.stop_clock()
        return cls(session, plan, session.row(HASH_PROBE)[0])

    def compare(self, base: Source, candidate: Source, stored: Profile | None) -> Comparison:
        """Diff two sources, and profile both.

        The work has three stages: narrow the sides to the rows that may differ, pair those rows,
        and total the results. Steps that do not depend on each other run in the background.

        `stored` is the base's profile from the ledger, which saves counting the base.
        """
        session, plan = self.session, self.plan
        old, new, split = self._open_sides(base, candidate)
        known = self._known(base, stored)
        narrowed, unshared_rows, finding_duplicates, counting_base = self._narrow(
            old, new, split, known
        )

        base_rows = known.rows if known else session.count(old.all_rows) if split else unshared_rows
        paired = Paired.of(session, plan, narrowed)
        counting_changes = session.background(paired.changes, old.all_rows, base_rows)
        exporting = self.export and session.background(self.export, session, plan, paired.differing)
        summarising = None
        if plan.options.load and not plan.sample_pct:
            load = LoadPlan(plan.candidate, plan.options.load)
            summarising = session.background(loads.summarise, load, paired, counting_changes.result)
        repeats = finding_duplicates.result()
        differing = (narrowed if split else narrowed.parts[-1]).candidate
        segmenting_duplicates = session.background(
            duplicates.segments, session, plan, repeats, differing, split, old.all_rows, base_rows
        )

        base_tally = counting_base.result() if counting_base else known
        before, after = self._tallies(old, new, base_tally, paired, repeats)
        searched = new.all_rows if split else differing
        examples = duplicates.examples(
            session, plan, repeats, differing, searched, after.duplicate_keys
        )
        changes = counting_changes.result()
        compared_rows = self._sampled(old.all_rows, base_rows)
        changes = replace(
            changes,
            unchanged=compared_rows - changes.removed - (changes.changed or 0),
            new_duplicates=repeats.new,
            examples=examples,
            duplicate_segments=segmenting_duplicates.result(),
        )
        if exporting:
            exporting.result()
        was = to_profile(before, plan.base, self.hasher)
        now = to_profile(after, plan.candidate, self.hasher)
        result = assemble(plan, base.snapshot, was, candidate.snapshot, now, changes)
        return Comparison(result, was, now, summarising.result() if summarising else None)

    def _known(self, base: Source, stored: Profile | None) -> Tally | None:
        """Return the base's tally from its stored profile, or None if it must be counted again.

        That is so if `where` reads the clock, since the profile then covered other rows, and if the
        table's log has another row count.
        """
        if self.session.clock_stopped or not (stored and stored.allows(base.row_count())):
            return None
        return from_profile(stored, self.plan.base, self.hasher, sampled=self.digests)

    def _open_sides(
        self, base: Source, candidate: Source
    ) -> tuple[_SideRows, _SideRows, Split | None]:
        """Build each side's queries, and find out whether the sides have files in common."""
        session, plan = self.session, self.plan
        old_select, new_select = base.select(session), candidate.select(session)
        split = candidate.split(session, base) if plan.same_shape else None

        def rows(side: SidePlan, select: str, unshared: str) -> _SideRows:
            view = self._view(self._paired(side, unshared))
            return _SideRows(select, self._paired(side, select), view)

        old = rows(plan.base, old_select, split.base if split else old_select)
        new = rows(plan.candidate, new_select, split.candidate if split else new_select)
        return old, new, split

    def _narrow(
        self,
        old: _SideRows,
        new: _SideRows,
        split: Split | None,
        known: Tally | None,
    ) -> tuple[Narrowed, int, Background[duplicates.Repeats], Background[Tally] | None]:
        """Find the rows that may differ, and start counting the duplicates and the base.

        It returns the narrowed rows, the number of the base's unshared rows, and the two running
        counts. That of the base is None if its tally is `known`, and also if narrowing kept every
        row, because pairing then counts them all.
        """
        session, plan = self.session, self.plan
        counting_base = None
        if not known and (split or not plan.same_shape):
            # Narrowing will not read all of the base's rows or columns, so it cannot count them.
            counting_base = session.background(self.count, plan.base, old.select, self.digests)
        sizes = session.count(old.unshared), session.count(new.unshared)
        searching_shared = None
        if split and is_small(max(sizes)):
            # So few rows can be grouped by key at once, without waiting for them to be narrowed.
            left = old.unshared if sizes[0] else None
            searching_shared = session.background(
                duplicates.shared_rows, session, plan, left, new.unshared, split
            )
        base_is_counted = bool(known or counting_base)
        sum_hashes = self.digests and not base_is_counted
        unique = bool(known and plan.same_shape and not (known.duplicate_rows or known.null_keys))
        narrowed = narrow(session, plan, old.unshared, new.unshared, sizes, sum_hashes, unique)
        finding_duplicates = session.background(
            duplicates.count_changed, session, plan, narrowed, split, searching_shared
        )
        if not (base_is_counted or narrowed.whole):
            counting_base = session.background(
                self._count_narrowed, old.unshared, narrowed, finding_duplicates
            )
        return narrowed, sizes[0], finding_duplicates, counting_base

    def _tallies(
        self,
        old: _SideRows,
        new: _SideRows,
        base_tally: Tally | None,
        paired: Paired,
        repeats: duplicates.Repeats,
    ) -> tuple[Tally, Tally]:
        """Return the tallies of the base and of the candidate.

        The candidate's is the base's, less the rows that left, plus the rows that came. Only when
        the sides have different columns or keys is the candidate counted in full. `base_tally` is
        None if narrowing kept every row, in which case the rows that left are the whole base.
        """
        if base_tally and not self.plan.same_shape:
            return base_tally, self.count(self.plan.candidate, new.select, self.digests)
        lost, gained = self._difference(paired, repeats)
        before = base_tally or lost
        after = before.minus(lost).plus(gained) if base_tally else gained
        if after.keys.depleted and self._samples_keys(self.plan.candidate):
            sql = f"SELECT {smallest_key_hashes(self.plan.candidate)} FROM {new.all_rows}"
            after = replace(after, keys=KeyHashes.of(self.session.row(sql)[0] or ()))
        return before, after

    def creation(self, source: Source) -> Comparison:
        """Describe a table that has no base.

        Every row is added and every duplicate is new, so nothing needs to be joined or kept in
        memory.
        """
        session, plan, select = self.session, self.plan, source.select(self.session)
        tally = self.count(plan.candidate, select)
        rows = self._view(self._paired(plan.candidate, select))
        nothing = f"(FROM {rows} LIMIT 0)"
        narrowed = Narrowed(nothing, 0, rows, tally.duplicate_rows > 0)
        repeats = duplicates.count_changed(session, plan, narrowed)
        changes = replace(
            Paired.of(session, plan, narrowed).changes(nothing, 0),
            new_duplicates=repeats.new,
            examples=duplicates.examples(session, plan, repeats, rows, rows, tally.duplicate_keys),
        )
        now = to_profile(tally, plan.candidate, self.hasher)
        return Comparison(assemble(plan, None, None, source.snapshot, now, changes), None, now)

    def count(self, side: SidePlan, select: str, hashes: bool = True) -> Tally:
        """Tally one side by reading all of its rows."""
        PROGRESS.debug("Counting rows, totals and keys")
        session, reading = self.session, Reading.alone(self.plan, side)
        rows = self._view(reading.select(select))
        tallying = session.background(self._tally, side, rows, hashes)
        repeats = duplicates.count_alone(session, reading, rows, session.count(rows))
        return tallying.result().plus(repeats)

    def _count_narrowed(
        self, rows: str, narrowed: Narrowed, repeating: Background[duplicates.Repeats]
    ) -> Tally:
        """Tally a base that narrowing read in full, reusing the hash sum and duplicates
        it found.
        """
        tally = self._tally(self.plan.base, rows, hashes=False)
        return replace(tally, hashes=narrowed.base_hashes).plus(repeating.result().base)

    def _difference(self, paired: Paired, repeats: duplicates.Repeats) -> tuple[Tally, Tally]:
        """Tally the narrowed rows of each side: those that leave the base, and those
        that come in.
        """
        plan, narrowed = self.plan, paired.narrowed
        hashed = narrowed.whole and not plan.sample_pct
        old, new = paired.hashes() if hashed else (0, 0)
        lost = self._tally(plan.base, narrowed.base, not hashed) if narrowed.base_rows else Tally()
        gained = self._tally(plan.candidate, narrowed.candidate, not hashed)
        return lost.plus(replace(repeats.base, hashes=old)), gained.plus(
            replace(repeats.candidate, hashes=new)
        )

    def _tally(self, side: SidePlan, rows: str, hashes: bool) -> Tally:
        """Tally some rows, apart from their duplicates."""
        sql = tally_sql(side, rows, hashes, self._samples_keys(side))
        return read_tally(side, self.session.row(sql))

    def _samples_keys(self, side: SidePlan) -> bool:
        return self.digests and self.plan.samples_keys(side)

    def _sampled(self, rows: str, count: int) -> int:
        percent = self.plan.sample_pct
        return self.session.count(f"{rows} WHERE {sampled(percent)}") if percent else count

    def _paired(self, side: SidePlan, select: str) -> str:
        return f"({Reading.paired(self.plan, side).select(select)})"

    def _view(self, select: str) -> str:
        try:
            return self.session.view(select)
        except (duckdb.BinderException, duckdb.CatalogException, duckdb.ParserException) as error:
            if not self.plan.where:
                raise
            cause = str(error).splitlines()[0]
            raise MisfitError(f"where: {self.plan.options.where!r} does not fit: {cause}") from None
