"""A profile or a diff, from sources to results."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import duckdb

from sentry_dagster.backends.local import duplicates
from sentry_dagster.backends.local.describe import Paired
from sentry_dagster.backends.local.narrow import Narrowed, narrow
from sentry_dagster.backends.local.session import PROGRESS, Session
from sentry_dagster.backends.local.source import Source
from sentry_dagster.diff.assemble import assemble
from sentry_dagster.diff.duckdb.rows import Reading, read_tally, sampled, tally_sql
from sentry_dagster.diff.plan import Plan, Side, plan_diff, plan_profile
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


def diff(session: Session, base: Source, candidate: Source, options: DiffOptions) -> Diff:
    """With no profile to keep, the rows that two versions share need not be hashed."""
    plan = plan_diff(base.schema, candidate.schema, options)
    return _Work.begin(session, plan).compare(base, candidate, None, digests=False).diff


def _refuse_twins(side: Side) -> None:
    """Names match ignoring case, so one of `É` and `é` would go unseen. DuckDB allows both."""
    seen: dict[str, str] = {}
    for name in (name for c in side.schema.columns for name in paths(c.name, c.type)):
        if (twin := seen.setdefault(name.lower(), name)) != name:
            raise ReadError(f"'{twin}' and '{name}' differ only in case. Rename one of them.")


@dataclass(frozen=True)
class _Work:
    session: Session
    plan: Plan
    hasher: str
    reads_clock: bool

    @classmethod
    def begin(cls, session: Session, plan: Plan) -> "_Work":
        """If `where` reads the clock, stop it, so that every statement sees the same rows."""
        for side in (plan.base, plan.candidate):
            _refuse_twins(side)
        if reads_clock := bool(plan.where and plan.where.reads_clock):
            session.rows("BEGIN")
        return cls(session, plan, session.row(_HASH_PROBE)[0], reads_clock)

    def compare(
        self, base: Source, candidate: Source, stored: Profile | None, digests: bool = True
    ) -> Comparison:
        session, plan = self.session, self.plan
        old_rows, new_rows = base.select(session), candidate.select(session)
        all_old, all_new = self._view(plan.base, old_rows), self._view(plan.candidate, new_rows)
        split = candidate.split(session, base) if plan.same_shape else None
        old = self._view(plan.base, split.base) if split else all_old
        new = self._view(plan.candidate, split.candidate) if split else all_new
        narrowed = narrow(session, plan, old, new)
        paired = Paired.of(session, plan, narrowed)
        repeats = duplicates.count_changed(session, plan, narrowed, split)

        before = None if self.reads_clock else from_profile(stored, plan.base, self.hasher)
        if plan.same_shape:
            lost, gained = self._difference(paired, repeats)
            if before is None and split:
                before = self.count(plan.base, base, old_rows, digests)
            elif before is None and not narrowed.whole:
                totals = self._tally(plan.base, all_old, False, base.never_null())
                before = replace(totals, hashes=narrowed.base_hashes).plus(repeats.base)
            before = before or lost
            after = before.minus(lost).plus(gained)
        else:
            before = before or self.count(plan.base, base, old_rows, digests)
            after = self.count(plan.candidate, candidate, new_rows, digests)

        changes = paired.changes(all_old, before.rows)
        whole = all_new if split else narrowed.candidate
        changes = replace(
            changes,
            unchanged=self._sampled(all_old, before.rows)
            - changes.removed
            - (changes.changed or 0),
            new_duplicates=repeats.new,
            examples=duplicates.examples(
                session, plan, repeats, narrowed.candidate, whole, after.duplicate_keys
            ),
            duplicate_segments=duplicates.segments(
                session, plan, repeats, narrowed.candidate, split, all_old, before.rows
            ),
        )
        was = to_profile(before, plan.base, self.hasher)
        now = to_profile(after, plan.candidate, self.hasher)
        result = assemble(plan, base.snapshot, was, candidate.snapshot, now, changes)
        return Comparison(result, was, now)

    def creation(self, source: Source) -> Comparison:
        """Every row is added and every duplicate is new, so no row is kept in memory."""
        session, plan, select = self.session, self.plan, source.select(self.session)
        tally, rows = self.count(plan.candidate, source, select), self._view(plan.candidate, select)
        nothing = f"(FROM {rows} LIMIT 0)"
        narrowed = Narrowed(nothing, 0, rows, tally.rows, tally.duplicate_rows > 0)
        repeats = duplicates.count_changed(session, plan, narrowed, None)
        changes = replace(
            Paired.of(session, plan, narrowed).changes(nothing, 0),
            new_duplicates=repeats.new,
            examples=duplicates.examples(session, plan, repeats, rows, rows, tally.duplicate_keys),
        )
        now = to_profile(tally, plan.candidate, self.hasher)
        return Comparison(assemble(plan, None, None, source.snapshot, now, changes), None, now)

    def count(self, side: Side, source: Source, select: str, hashes: bool = True) -> Tally:
        """One side's tally, from all its rows."""
        PROGRESS.debug("Counting rows, totals and keys")
        reading = Reading.alone(self.plan, side)
        rows = self._checked(reading, select)
        tally = self._tally(side, rows, hashes, source.never_null())
        return tally.plus(duplicates.count_alone(self.session, reading, rows, tally.rows))

    def _difference(self, paired: Paired, repeats: duplicates.Repeats) -> tuple[Tally, Tally]:
        """The tallies of the narrowed rows: what the base loses, and what takes its place."""
        plan, narrowed = self.plan, paired.narrowed
        hashed = narrowed.whole and not plan.sample_pct
        old, new = paired.hashes() if hashed else (0, 0)
        lost = self._tally(plan.base, narrowed.base, not hashed).plus(Tally(hashes=old))
        gained = self._tally(plan.candidate, narrowed.candidate, not hashed).plus(Tally(hashes=new))
        return lost.plus(repeats.base), gained.plus(repeats.candidate)

    def _tally(self, side: Side, rows: str, hashes: bool, full: Collection[str] = ()) -> Tally:
        return read_tally(side, self.session.row(tally_sql(side, rows, hashes, full)))

    def _sampled(self, rows: str, count: int) -> int:
        if percent := self.plan.sample_pct:
            (count,) = self.session.row(f"SELECT count(*) FROM {rows} WHERE {sampled(percent)}")
        return count

    def _view(self, side: Side, select: str) -> str:
        return self._checked(Reading.paired(self.plan, side), select)

    def _checked(self, reading: Reading, select: str) -> str:
        try:
            return self.session.view(reading.select(select))
        except (duckdb.BinderException, duckdb.CatalogException, duckdb.ParserException) as error:
            if not self.plan.where:
                raise
            cause = str(error).splitlines()[0]
            raise ConfigError(f"where: {self.plan.options.where!r} does not fit: {cause}") from None
