"""Counts duplicate keys.

In a diff only the keys that changed are examined, since the others are the same on both sides.
"""

from dataclasses import dataclass, replace

from sentry_dagster.backends.local.narrow import Narrowed, has_repeats
from sentry_dagster.backends.local.segments import find_segments
from sentry_dagster.backends.local.session import PROGRESS, Background, Session
from sentry_dagster.backends.local.source import Split
from sentry_dagster.diff.duckdb import groups, keys
from sentry_dagster.diff.duckdb.rows import Reading, among, column_sql, repeated_sql
from sentry_dagster.diff.plan import DiffPlan
from sentry_dagster.diff.segments import segment_columns
from sentry_dagster.diff.tally import Tally
from sentry_dagster.diff.text import cells
from sentry_dagster.model.diff import Segment
from sentry_dagster.model.schema import INTEGERS

_ORDERED = ("string", "date", *INTEGERS)
"""The types whose least and greatest values a Delta log records without rounding."""


@dataclass(frozen=True)
class Repeats:
    """The duplicates among the examined keys on each side, and how many are `new`.

    `counts` names a table with each such key's number of rows on each side.
    """

    base: Tally
    candidate: Tally
    new: int = 0
    counts: str | None = None
    shared: str | None = None
    """The name of a table of the examined keys' rows in the files that both versions have."""


def count_alone(session: Session, reading: Reading, rows: str, count: int) -> Tally:
    """Count the duplicates in `rows`, which has `count` rows, without reference to another side."""
    if not has_repeats(session, rows, count):
        return Tally()
    suspects = f"({among(rows, session.table(repeated_sql(rows))[0])})"
    counts = keys.counts_sql([keys.KeyRows(reading, reading.side.keys, suspects, "candidate")])
    return _read(session, f"({counts})", bool(reading.keys)).candidate


def count_changed(
    session: Session,
    plan: DiffPlan,
    narrowed: Narrowed,
    split: Split | None = None,
    search: Background[str | None] | None = None,
) -> Repeats:
    """Count both sides' duplicates among the narrowed keys.

    Rows with those keys in files that both versions share are counted too. `search` is the lookup
    of those rows by `shared_rows`, if it has already been started.
    """
    narrowed = narrowed if split else narrowed.parts[-1]
    sides, shared = (narrowed.base, narrowed.candidate), None
    if split:
        old = narrowed.base if narrowed.base_rows else None
        shared = search.result() if search else shared_rows(session, plan, old, sides[1], split)
    if not (narrowed.repeats or shared):
        # Shared files may still have older duplicates, for which `examples` needs the query.
        return Repeats(Tally(), Tally(), counts=_counts(plan, *sides) if split else None)
    counts, _ = session.table(_counts(plan, *sides, shared))
    return replace(_read(session, counts, bool(plan.keys)), shared=shared)


def examples(
    session: Session, plan: DiffPlan, repeats: Repeats, rows: str, whole: str, duplicates: int
) -> tuple[dict[str, str | None], ...]:
    """Return some of the candidate's duplicate keys for the report.

    New ones are in the narrowed `rows`. The `whole` candidate is read only if older ones are needed
    to fill the list.
    """
    most = min(plan.options.max_samples, duplicates)
    if not (plan.keys and most and repeats.counts):
        return ()
    new, columns = Reading.paired(plan, plan.candidate), tuple(key.candidate for key in plan.keys)
    counts = repeats.counts
    if repeats.new < most and rows != whole:
        fresh = keys.new_duplicates_sql(counts)
        suspects = f"({among(whole, session.table(repeated_sql(whole))[0])})"
        every = keys.counts_sql([keys.KeyRows(new, columns, suspects, "both")])
        older = f"SELECT * FROM ({every}) ANTI JOIN ({fresh}) USING (key_hash)"
        counts = f"({fresh} UNION ALL {older})"
        rows = whole
    found = session.rows(keys.examples_sql(new, rows, counts, most))
    return tuple(cells(plan.candidate, zip(columns, row, strict=True)) for row in found)


def segments(
    session: Session,
    plan: DiffPlan,
    repeats: Repeats,
    rows: str,
    split: Split | None,
    base: str,
    base_rows: int,
) -> tuple[Segment, ...]:
    """Find the column values in which the new duplicates are concentrated.

    `rows` has the narrowed rows, and any copies in shared files are fetched through `split`.
    """
    if not (plan.keys and repeats.new and repeats.counts and segment_columns(plan)):
        return ()
    if split and repeats.shared:
        fresh = f"({keys.new_duplicates_sql(repeats.counts)})"
        found = session.rows(f"SELECT DISTINCT file_number FROM ({among(repeats.shared, fresh)})")
        others = Reading.paired(plan, plan.candidate).select(split.files([n for (n,) in found]))
        rows = f"(FROM {rows} UNION ALL BY NAME ({others}))"
    table, count = session.table(groups.duplicated_sql(plan, rows, repeats.counts))
    return find_segments(session, plan, table, count, base, base_rows)


def _counts(plan: DiffPlan, base: str, candidate: str, shared: str | None = None) -> str:
    """Return a query for each key's number of rows on each side. `shared` rows count on both."""
    old, new = Reading.paired(plan, plan.base), Reading.paired(plan, plan.candidate)
    columns = tuple(key.candidate for key in plan.keys)
    parts = [
        keys.KeyRows(old, tuple(key.base for key in plan.keys), base, "base"),
        keys.KeyRows(new, columns, candidate, "candidate"),
        *([keys.KeyRows(new, columns, shared, "both")] if shared else []),
    ]
    return f"({keys.counts_sql(parts)})"


def shared_rows(
    session: Session, plan: DiffPlan, base: str | None, candidate: str, split: Split
) -> str | None:
    """Search the files that both versions share for keys that gained or lost a row.

    An appended row may duplicate a key in such a file. Returns the name of a table of the matches,
    or None if there are none. `base` is None if it has no rows, as in an append.
    """
    reading = Reading.paired(plan, plan.candidate)
    if base:
        moved, _ = session.table(
            f"FROM {_counts(plan, base, candidate)} WHERE base_rows <> candidate_rows"
        )
    else:
        columns = tuple(key.candidate for key in plan.keys)
        moved = f"({keys.keys_sql(keys.KeyRows(reading, columns, candidate, 'candidate'))})"
    bounded = {key.name: i for i, key in enumerate(plan.keys) if key.type.name in _ORDERED}
    ends = "".join(f", [min(key_{i}), max(key_{i})]" for i in bounded.values())
    found, *bounds = session.row(f"SELECT count(*){ends} FROM {moved}")
    if not found:
        return None
    PROGRESS.debug("Looking for the changed keys in the files that did not change")
    ranges = dict(zip(bounded, map(tuple, bounds), strict=True))
    shared = f"{reading.select(split.shared(ranges))} WHERE {keys.within_sql(reading, ranges)}"
    own = "".join(f", {column_sql(reading.side, key.candidate)}" for key in plan.keys)
    matching = among(f"({shared})", moved)
    table, found = session.table(f"SELECT lead_key, key_hash, file_number{own} FROM ({matching})")
    return table if found else None


def _read(session: Session, counts: str, keyed: bool) -> Repeats:
    row = session.row(keys.duplicates_sql(counts, keyed))
    base_keys, base_rows, candidate_keys, candidate_rows, new = (int(n or 0) for n in row)
    base = Tally(duplicate_keys=base_keys, duplicate_rows=base_rows)
    candidate = Tally(duplicate_keys=candidate_keys, duplicate_rows=candidate_rows)
    return Repeats(base, candidate, new, counts)
