"""A profile or a diff, from sources to results."""

from dataclasses import replace

import duckdb

from sentry_dagster.backends.local import duplicates
from sentry_dagster.backends.local.describe import describe
from sentry_dagster.backends.local.narrow import Narrowed, narrow
from sentry_dagster.backends.local.session import PROGRESS, Session
from sentry_dagster.backends.local.source import Source
from sentry_dagster.diff.assemble import assemble
from sentry_dagster.diff.duckdb.rows import Reading, read_tally, sampled, tally_sql
from sentry_dagster.diff.plan import Plan, Side, plan_diff, plan_profile
from sentry_dagster.diff.tally import Tally, from_profile, to_profile
from sentry_dagster.errors import ConfigError
from sentry_dagster.model.diff import Comparison, DiffOptions, Profile

_HASH_PROBE = "SELECT hash(1, 2.5::DOUBLE, 'a longer string', [3], NULL, 4::HUGEINT)::VARCHAR"
"""Tells one release's hash function from another's, should it ever change."""


def profile(session: Session, source: Source, options: DiffOptions) -> Profile:
    plan = plan_profile(source.schema, options)
    _hold_clock(session, plan)
    tally = _count(session, plan, plan.candidate, source.select(session))
    return to_profile(tally, plan.candidate, session.row(_HASH_PROBE)[0])


def compare(
    session: Session,
    base: Source | None,
    candidate: Source,
    options: DiffOptions,
    base_profile: Profile | None = None,
) -> Comparison:
    if base is None:
        return _creation(session, candidate, options)
    plan = plan_diff(base.schema, candidate.schema, options)
    (hasher,) = session.row(_HASH_PROBE)
    known = None if _hold_clock(session, plan) else from_profile(base_profile, plan.base, hasher)
    old, new = Reading.paired(plan, plan.base), Reading.paired(plan, plan.candidate)
    old_rows, new_rows = base.select(session), candidate.select(session)
    all_old, all_new = f"({old.select(old_rows)})", f"({new.select(new_rows)})"
    split = candidate.split(session, base) if plan.same_shape else None
    narrowed = narrow(
        session,
        _view(session, old, split.base if split else old_rows),
        _view(session, new, split.candidate if split else new_rows),
    )
    repeats = duplicates.count_changed(session, plan, narrowed, split)

    if not plan.same_shape:
        before = known or _count(session, plan, plan.base, old_rows)
        after = _count(session, plan, plan.candidate, new_rows)
    else:
        if known or split:
            before = known or _count(session, plan, plan.base, old_rows)
        else:
            totals = _tally(session, plan.base, all_old, hashes=False)
            before = replace(totals, hashes=narrowed.base_hashes).plus(repeats.base)
        lost = _tally(session, plan.base, narrowed.base).plus(repeats.base)
        gained = _tally(session, plan.candidate, narrowed.candidate).plus(repeats.candidate)
        after = before.minus(lost).plus(gained)

    changes = describe(session, plan, narrowed, all_old, before.rows)
    looked_at = before.rows
    if plan.sample_pct:
        (looked_at,) = session.row(
            f"SELECT count(*) FROM {all_old} WHERE {sampled(plan.sample_pct)}"
        )
    whole = all_new if split else narrowed.candidate
    changes = replace(
        changes,
        unchanged=looked_at - changes.removed - (changes.changed or 0),
        new_duplicates=repeats.new,
        examples=duplicates.examples(
            session, plan, repeats, narrowed.candidate, whole, after.duplicate_keys
        ),
    )
    was, now = to_profile(before, plan.base, hasher), to_profile(after, plan.candidate, hasher)
    return Comparison(
        assemble(plan, base.snapshot, was, candidate.snapshot, now, changes), was, now
    )


def _creation(session: Session, source: Source, options: DiffOptions) -> Comparison:
    """Every row is added and every duplicate is new, so no row is kept in memory."""
    plan = plan_diff(None, source.schema, replace(options, sample_pct=None))
    _hold_clock(session, plan)
    select = source.select(session)
    tally = _count(session, plan, plan.candidate, select)
    rows = _view(session, Reading.paired(plan, plan.candidate), select)
    narrowed = Narrowed(f"(FROM {rows} LIMIT 0)", 0, rows, tally.rows, tally.duplicate_rows > 0, 0)
    repeats = duplicates.count_changed(session, plan, narrowed, None)
    changes = replace(
        describe(session, plan, narrowed, narrowed.base, 0),
        new_duplicates=repeats.new,
        examples=duplicates.examples(session, plan, repeats, rows, rows, tally.duplicate_keys),
    )
    now = to_profile(tally, plan.candidate, session.row(_HASH_PROBE)[0])
    return Comparison(assemble(plan, None, None, source.snapshot, now, changes), None, now)


def _count(session: Session, plan: Plan, side: Side, select: str) -> Tally:
    """One side's tally, from all its rows."""
    PROGRESS.debug("Counting rows, totals and keys")
    reading = Reading.alone(plan, side)
    rows = _view(session, reading, select)
    return _tally(session, side, rows).plus(duplicates.count_alone(session, reading, rows, rows))


def _tally(session: Session, side: Side, rows: str, hashes: bool = True) -> Tally:
    return read_tally(side, session.row(tally_sql(side, rows, hashes)))


def _view(session: Session, reading: Reading, select: str) -> str:
    try:
        return session.view(reading.select(select))
    except (duckdb.BinderException, duckdb.CatalogException, duckdb.ParserException) as error:
        if not reading.plan.where:
            raise
        session.view(select)
        cause = str(error).splitlines()[0]
        raise ConfigError(f"where: {reading.plan.options.where!r} does not fit: {cause}") from None


def _hold_clock(session: Session, plan: Plan) -> bool:
    """If `where` reads the clock, stop it, so that every statement sees the same rows."""
    if plan.where and plan.where.reads_clock:
        session.rows("BEGIN")
        return True
    return False
