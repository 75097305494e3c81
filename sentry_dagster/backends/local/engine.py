"""A profile or a diff, from sources to results."""

from dataclasses import dataclass, replace

import duckdb

from sentry_dagster.backends.local import duplicates
from sentry_dagster.backends.local.describe import Paired
from sentry_dagster.backends.local.narrow import Narrowed, is_small, narrow
from sentry_dagster.backends.local.session import PROGRESS, Aside, Session
from sentry_dagster.backends.local.source import Source
from sentry_dagster.diff.assemble import assemble
from sentry_dagster.diff.duckdb.rows import Reading, read_tally, sampled, tally_sql
from sentry_dagster.diff.plan import DiffPlan, SidePlan, plan_diff, plan_profile
from sentry_dagster.diff.tally import Tally, from_profile, to_profile
from sentry_dagster.diff.types import paths
from sentry_dagster.errors import ConfigError, ReadError
from sentry_dagster.model.diff import Comparison, Diff, DiffOptions, Profile

_HASH_PROBE = "SELECT hash(1, 2.5::DOUBLE, 'a longer string', [3], NULL, 4::HUGEINT)::VARCHAR"
"""Tells one release's hash function from another's, should it ever change."""


def profile(session: Session, source: Source, options: DiffOptions) -> Profile:
    work = _Work.begin(session, plan_profile(source.schema, options))
    side = work.plan.candidate
    return to_profile(work.count(side, source, source.select(session)), side, work.hasher)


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


def diff(
    session: Session,
    base: Source,
    candidate: Source,
    options: DiffOptions,
    base_profile: Profile | None,
) -> Diff:
    """With no profile to keep, the rows that two versions share need not be hashed."""
    plan = plan_diff(base.schema, candidate.schema, options)
    return _Work.begin(session, plan).compare(base, candidate, base_profile, digests=False).diff


def _refuse_twins(side: SidePlan) -> None:
    """Names match ignoring case, so one of `É` and `é` would go unseen. DuckDB allows both."""
    seen: dict[str, str] = {}
    for name in (name for c in side.schema.columns for name in paths(c.name, c.type)):
        if (twin := seen.setdefault(name.lower(), name)) != name:
            raise ReadError(f"'{twin}' and '{name}' differ only in case. Rename one of them.")


@dataclass(frozen=True)
class _Work:
    session: Session
    plan: DiffPlan
    hasher: str

    @classmethod
    def begin(cls, session: Session, plan: DiffPlan) -> "_Work":
        """If `where` reads the clock, stop it, so that every statement sees the same rows."""
        for side in (plan.base, plan.candidate):
            _refuse_twins(side)
        if plan.where and plan.where.reads_clock:
            session.stop_clock()
        return cls(session, plan, session.row(_HASH_PROBE)[0])

    def compare(
        self, base: Source, candidate: Source, stored: Profile | None, digests: bool = True
    ) -> Comparison:
        """The candidate's tally follows from the base's, which is counted only if not `stored`."""
        session, plan = self.session, self.plan
        old_rows, new_rows = base.select(session), candidate.select(session)
        all_old, all_new = self._paired(plan.base, old_rows), self._paired(plan.candidate, new_rows)
        split = candidate.split(session, base) if plan.same_shape else None
        old = self._view(self._paired(plan.base, split.base) if split else all_old)
        new = self._view(self._paired(plan.candidate, split.candidate) if split else all_new)

        known = None if session.clock_stopped else from_profile(stored, plan.base, self.hasher)
        counting = None
        if not known and (split or not plan.same_shape):
            counting = session.aside(self.count, plan.base, base, old_rows, digests)
        sizes = session.count(old), session.count(new)
        search = None
        if split and is_small(max(sizes)):  # Few enough to group by key before they are narrowed.
            search = session.aside(duplicates.shared_rows, session, plan, old, new, split)
        summed = digests and not (known or counting)
        narrowed = narrow(session, plan, old, new, sizes, summed)
        repeating = session.aside(duplicates.count_changed, session, plan, narrowed, split, search)
        if not (known or counting or narrowed.whole):
            counting = session.aside(self._count_narrowed, base, old, narrowed, repeating)

        base_rows = known.rows if known else session.count(all_old) if split else sizes[0]
        paired = Paired.of(session, plan, narrowed)
        describing = session.aside(paired.changes, all_old, base_rows)
        repeats, rows = repeating.result(), narrowed.candidate
        placing = session.aside(
            duplicates.segments, session, plan, repeats, rows, split, all_old, base_rows
        )
        before = counting.result() if counting else known
        if before and not plan.same_shape:
            after = self.count(plan.candidate, candidate, new_rows, digests)
        else:
            lost, gained = self._difference(paired, repeats, base, candidate)
            before = before or lost
            after = before.minus(lost).plus(gained)

        examples = duplicates.examples(
            session, plan, repeats, rows, all_new if split else rows, after.duplicate_keys
        )
        changes = describing.result()
        changes = replace(
            changes,
            unchanged=self._sampled(all_old, base_rows) - changes.removed - (changes.changed or 0),
            new_duplicates=repeats.new,
            examples=examples,
            duplicate_segments=placing.result(),
        )
        was = to_profile(before, plan.base, self.hasher)
        now = to_profile(after, plan.candidate, self.hasher)
        result = assemble(plan, base.snapshot, was, candidate.snapshot, now, changes)
        return Comparison(result, was, now)

    def creation(self, source: Source) -> Comparison:
        """Every row is added and every duplicate is new, so no row is kept in memory."""
        session, plan, select = self.session, self.plan, source.select(self.session)
        tally = self.count(plan.candidate, source, select)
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

    def count(self, side: SidePlan, source: Source, select: str, hashes: bool = True) -> Tally:
        """One side's tally, from all its rows."""
        PROGRESS.debug("Counting rows, totals and keys")
        session, reading = self.session, Reading.alone(self.plan, side)
        rows = self._view(reading.select(select))
        tallying = session.aside(self._tally, side, source, rows, hashes)
        repeats = duplicates.count_alone(session, reading, rows, session.count(rows))
        return tallying.result().plus(repeats)

    def _count_narrowed(
        self, base: Source, rows: str, narrowed: Narrowed, repeating: Aside[duplicates.Repeats]
    ) -> Tally:
        """The same for a base that was all narrowed, which found its hashes and duplicates."""
        tally = self._tally(self.plan.base, base, rows, hashes=False)
        return replace(tally, hashes=narrowed.base_hashes).plus(repeating.result().base)

    def _difference(
        self, paired: Paired, repeats: duplicates.Repeats, base: Source, candidate: Source
    ) -> tuple[Tally, Tally]:
        """The tallies of the narrowed rows: what the base loses, and what takes its place."""
        plan, narrowed = self.plan, paired.narrowed
        hashed = narrowed.whole and not plan.sample_pct
        old, new = paired.hashes() if hashed else (0, 0)
        lost = self._tally(plan.base, base, narrowed.base, not hashed, narrowed.whole)
        gained = self._tally(
            plan.candidate, candidate, narrowed.candidate, not hashed, narrowed.whole
        )
        return lost.plus(replace(repeats.base, hashes=old)), gained.plus(
            replace(repeats.candidate, hashes=new)
        )

    def _tally(
        self, side: SidePlan, source: Source, rows: str, hashes: bool, whole: bool = True
    ) -> Tally:
        """For a few rows, counting NULLs is quicker than asking the source where none are."""
        sql = tally_sql(side, rows, hashes, source.never_null() if whole else ())
        return read_tally(side, self.session.row(sql))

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
            raise ConfigError(f"where: {self.plan.options.where!r} does not fit: {cause}") from None
