"""Narrows two sides to the rows that may differ, by joining them on their row hashes.

Only those rows then need to be compared column by column.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any

from sentry_dagster.backends.local.session import PROGRESS, Session
from sentry_dagster.diff.duckdb.pairs import trial_sql
from sentry_dagster.diff.duckdb.rows import Reading, among, repeated_sql
from sentry_dagster.diff.plan import DiffPlan

LARGE = 200_000
"""The number of rows from which the shortcuts for large tables pay off."""

_BYTES_PER_HASH = 64
"""The memory that each base row takes in the join. Beyond the limit, the join spills to disk."""
_BYTES_PER_SORTED = 64
"""The share of the memory limit, in bytes, to allow for each sorted hash.

NumPy needs 8 bytes for it outside DuckDB's limit, so sorting adds at most an eighth to that limit.
"""
_TRIAL_ROWS = 8_000
"""How many rows of each side are compared in a trial, to estimate how much has changed."""
_LOOKED_UP = 32
_MOSTLY = 0.3
"""If a larger share of the trial's rows differ, narrowing would save too little to be worth it."""


@dataclass(frozen=True)
class Narrowed:
    """Each side's rows for the keys that differ or are repeated. All other rows are equal.

    `base` and `candidate` name the rows, `base_rows` counts the first, and `repeats` says whether
    any key has several rows.
    """

    base: str
    base_rows: int
    candidate: str
    repeats: bool
    base_hashes: int = 0
    """The sum of the hashes of all the base's rows, if it was asked for and rows were left out."""
    changed_share: float = 0
    changing: tuple[str, ...] | None = None
    """The columns that differed in the trial.

    It is set only if so many rows differed that narrowing was skipped.
    """
    repeated: "Narrowed | None" = None
    """If narrowing was skipped, the rows of the keys that repeat, which take longer to pair."""

    @property
    def whole(self) -> bool:
        """Whether narrowing was skipped, so that these are all the rows of both sides."""
        return self.changing is not None

    @property
    def parts(self) -> tuple["Narrowed", ...]:
        """Sets of rows that have no key in common, and so can be paired one by one."""
        if self.repeated is None:
            return (self,)
        sides = self.repeated.base, self.repeated.candidate
        keys = " UNION ".join(f"SELECT key_hash FROM {side}" for side in sides)
        old, new = (
            f"(FROM {side} ANTI JOIN ({keys}) USING (key_hash))"
            for side in (self.base, self.candidate)
        )
        return replace(self, base=old, candidate=new, repeats=False, repeated=None), self.repeated


def is_small(rows: int) -> bool:
    return rows < LARGE


def narrow(
    session: Session,
    plan: DiffPlan,
    base: str,
    candidate: str,
    sizes: tuple[int, int],
    summed: bool,
    unique: bool,
) -> Narrowed:
    """Reduce two views of hashed rows to the rows that may differ.

    `sizes` are the views' row counts, and `summed` asks for the sum of the base's hashes too. The
    join starts at once in the background. It is cancelled if a trial shows that many rows differ,
    and restarted if the base turns out to have duplicate keys. If its keys are known to be
    `unique`, they are not searched.
    """
    PROGRESS.debug("Reading the tables")
    base_rows, rows = sizes
    if not base_rows:
        new, _ = session.table(f"FROM {candidate}")
        return Narrowed(base, 0, new, has_repeats(session, new, rows))
    wide = base_rows * _BYTES_PER_HASH < session.memory
    # If memory allows, the join carries the candidate's columns, which saves a second scan. Each
    # column slows it, so fingerprints are left out and computed again for the rows that it keeps.
    prints = Reading.paired(plan, plan.candidate).fingerprints if wide else {}
    kept = "candidate.lead_key, candidate.key_hash"
    if wide:
        kept = f"candidate.* EXCLUDE ({', '.join(['row_hash', *prints])}), candidate.row_hash"
    join = partial(_unmatched, session, base, candidate, kept, summed)
    joining = session.background(join, None)
    mostly = None if is_small(rows) else _mostly_changed(session, plan, base, candidate)
    if mostly:
        joining.abandon()
        apart = _repeated_rows(session, base, candidate, (0 if unique else base_rows, rows))
        return Narrowed(base, base_rows, candidate, bool(apart), 0, *mostly, apart)
    repeated = None
    if not unique and has_repeats(session, base, base_rows):
        joining.abandon()
        repeated, _ = session.table(repeated_sql(base))
    unmatched, total = join(repeated) if repeated else joining.result()

    PROGRESS.debug("Fetching the rows that differ")
    suspects = (
        "SELECT coalesce(lead_key, base_lead_key) AS lead_key,"
        f" coalesce(key_hash, base_key_hash) AS key_hash FROM {unmatched}"
    )
    touched, found = session.table(
        f"{suspects} UNION ALL FROM {repeated}" if repeated else suspects
    )
    old, old_rows = _fetch(session, base, touched, found)
    again = "".join(f", {sql} AS {name}" for name, sql in prints.items())
    new = session.view(
        f"SELECT * EXCLUDE (base_lead_key, base_key_hash){again}"
        f" FROM {unmatched} WHERE base_key_hash IS NULL"
    )
    new_rows, surplus = session.count(new), rows - base_rows + old_rows
    if new_rows != surplus or not wide:
        # Fetch by key: the join carried no columns, or a new row shares a key with an unchanged
        # one.
        new, new_rows = _fetch(session, candidate, touched, found)
    if new_rows != surplus:
        # The counts still disagree, so the candidate has several copies of an unchanged row.
        touched, found = session.table(f"FROM {touched} UNION ALL ({repeated_sql(candidate)})")
        old, old_rows = _fetch(session, base, touched, found)
        new, new_rows = _fetch(session, candidate, touched, found)
    # Two keys that are not the same may still have the same hash.
    collide = unique and has_repeats(session, old, old_rows)
    repeats = bool(repeated) or collide or has_repeats(session, new, new_rows)
    return Narrowed(old, old_rows, new, repeats, total)


def has_repeats(session: Session, rows: str, count: int) -> bool:
    """Say whether two rows have the same key hash."""
    if is_small(count):
        return count > 1 and bool(session.rows(f"{repeated_sql(rows)} LIMIT 1"))
    return any(map(len, _repeated_hashes(session, rows, count)))


def _repeated_hashes(session: Session, rows: str, count: int) -> Iterator[Any]:
    """Yield arrays of the key hashes that several rows have.

    They are sorted in NumPy, which is about six times faster than grouping them in DuckDB.
    """
    parts = count * _BYTES_PER_SORTED // session.memory + 1
    for part in range(parts if count else 0):
        where = f"key_hash % {parts} = {part}" if parts > 1 else "true"
        hashes = session.column(f"SELECT key_hash FROM {rows} WHERE {where}")
        hashes.sort()
        yield hashes[1:][hashes[1:] == hashes[:-1]]


def _repeated_rows(
    session: Session, base: str, candidate: str, sizes: tuple[int, int]
) -> Narrowed | None:
    """Copy out both sides' rows for the keys that either repeats, or return None if none does."""
    searching = session.background(lambda: list(_repeated_hashes(session, base, sizes[0])))
    found = [*_repeated_hashes(session, candidate, sizes[1]), *searching.result()]
    if not any(map(len, found)):
        return None
    import pyarrow as pa

    hashes = session.keep(pa.table({"key_hash": pa.chunked_array(found)}))
    keys = (
        f"SELECT lead_key, key_hash FROM {side} SEMI JOIN {hashes} USING (key_hash)"
        for side in (base, candidate)
    )
    wanted, count = session.table(" UNION ".join(keys))
    fetching = session.background(_fetch, session, base, wanted, count)
    new, _ = _fetch(session, candidate, wanted, count)
    return Narrowed(*fetching.result(), new, True)


def _mostly_changed(
    session: Session, plan: DiffPlan, base: str, candidate: str
) -> tuple[float, tuple[str, ...]] | None:
    """Compare a few rows as a trial.

    If many differ, return their share and the columns that differ, and otherwise None.
    """
    if not plan.keys:
        return None
    met, differing, *columns = session.row_in_order(trial_sql(plan, base, candidate, _TRIAL_ROWS))
    if not met:  # The sides are in different orders, so a few rows are looked up.
        few, _ = session.table(f"FROM {candidate} LIMIT {_LOOKED_UP}")
        trial = trial_sql(plan, f"({among(base, few)})", few, _TRIAL_ROWS)
        met, differing, *columns = session.row(trial)
    if not met or differing <= _MOSTLY * met:
        return None
    return differing / met, tuple(pair.name for pair in compress(plan.values, columns))


def _unmatched(
    session: Session, base: str, candidate: str, kept: str, summed: bool, repeated: str | None
) -> tuple[str, int]:
    """Build a table of the rows whose hash only one side has.

    Returns its name and, if `summed`, the sum of the base's hashes. A candidate's row has the
    `kept` columns, and a base's row has `base_lead_key` and `base_key_hash`. The base's rows with a
    `repeated` key are left out of the join, where each would match every copy of itself.
    """
    hashes, total = f"(SELECT lead_key, key_hash, row_hash FROM {base})", 0
    if summed:
        hashes, _ = session.table(hashes)
        (total,) = session.row(f"SELECT sum(row_hash) FROM {hashes}")
    unique = f"(FROM {hashes} ANTI JOIN {repeated} USING (key_hash))" if repeated else hashes
    unmatched, _ = session.table(
        f"SELECT {kept}, base.lead_key AS base_lead_key, base.key_hash AS base_key_hash"
        f" FROM {candidate} candidate FULL JOIN {unique} base ON candidate.row_hash = base.row_hash"
        " WHERE candidate.row_hash IS NULL OR base.row_hash IS NULL"
    )
    if summed:
        session.drop(hashes)
    return unmatched, total


def _fetch(session: Session, rows: str, keys: str, found: int) -> tuple[str, int]:
    return session.table(among(rows, keys) if found else f"SELECT * FROM {rows} LIMIT 0")
