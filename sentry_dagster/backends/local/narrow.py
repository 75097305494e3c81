"""Finding the few rows of two sides that need a close look, by their hashes."""

from dataclasses import dataclass
from itertools import compress

from sentry_dagster.backends.local.session import PROGRESS, Session
from sentry_dagster.diff.duckdb.pairs import glance_sql
from sentry_dagster.diff.duckdb.rows import among, repeated_sql
from sentry_dagster.diff.plan import Plan

LARGE = 200_000
"""Below this many rows, the plainest way is as quick as any."""

_BYTES_PER_HASH = 56
"""What a row of the base costs in the join's table. Past the memory limit, the join spills."""
_BYTES_PER_SORTED = 64
"""Sorting takes 8 bytes a row outside DuckDB's limit, and may add an eighth to it."""
_GLANCE = 20_000
_MOSTLY = 0.3


@dataclass(frozen=True)
class Narrowed:
    """Every row, on each side, of each key that differs or is repeated. The rest are equal."""

    base: str
    base_rows: int
    candidate: str
    candidate_rows: int
    repeats: bool
    base_hashes: int = 0
    """The sum of the hashes of all the base's rows, unless they are `whole`."""
    changed_share: float = 0
    changing: tuple[str, ...] | None = None
    """Set when a glance saw so many rows differ that none was left out: the columns that did."""

    @property
    def whole(self) -> bool:
        return self.changing is not None


def narrow(session: Session, plan: Plan, base: str, candidate: str) -> Narrowed:
    """Two views of rows with their hashes, cut down unless that would save nothing."""
    PROGRESS.debug("Reading the tables")
    (rows,) = session.row(f"SELECT count(*) FROM {candidate}")
    if plan.keys and rows >= LARGE:
        met, differing, *columns = session.row_in_order(glance_sql(plan, base, candidate, _GLANCE))
        if met and differing > _MOSTLY * met:
            (base_rows,) = session.row(f"SELECT count(*) FROM {base}")
            if not (has_repeats(session, base, base_rows) or has_repeats(session, candidate, rows)):
                names = tuple(pair.name for pair in compress(plan.values, columns))
                return Narrowed(base, base_rows, candidate, rows, False, 0, differing / met, names)
    return _by_hashes(session, base, candidate, rows)


def has_repeats(session: Session, rows: str, count: int) -> bool:
    """Whether two rows share a key hash. Sorting in NumPy tells six times sooner than grouping."""
    if count < LARGE:
        return count > 1 and bool(session.rows(f"{repeated_sql(rows)} LIMIT 1"))
    parts = count * _BYTES_PER_SORTED // session.memory + 1
    for part in range(parts):
        where = f"k % {parts} = {part}" if parts > 1 else "true"
        hashes = session.column(f"SELECT k FROM {rows} WHERE {where}")
        hashes.sort()
        if (hashes[1:] == hashes[:-1]).any():
            return True
    return False


def _by_hashes(session: Session, base: str, candidate: str, candidate_rows: int) -> Narrowed:
    """Hash the base, keep the candidate's rows that are not in it, and fetch their counterparts."""
    PROGRESS.debug("Reading the base")
    hashes, base_rows = session.table(f"SELECT lead, k, h FROM {base}")
    if not base_rows:
        new, _ = session.table(f"SELECT * FROM {candidate}")
        return Narrowed(base, 0, new, candidate_rows, has_repeats(session, new, candidate_rows))
    (total,) = session.row(f"SELECT sum(h) FROM {hashes}")
    unique, suspects = hashes, []
    if repeats := has_repeats(session, hashes, base_rows):
        repeated, _ = session.table(repeated_sql(hashes))
        unique = f"(SELECT * FROM {hashes} ANTI JOIN {repeated} USING (k))"
        suspects = [f"SELECT lead, k FROM {repeated}"]

    PROGRESS.debug("Reading the candidate")
    fits = base_rows * _BYTES_PER_HASH < session.memory
    unmatched, _ = session.table(
        f"SELECT {'c.*' if fits else 'c.lead, c.k'}, b.h AS lost FROM {candidate} c"
        f" FULL JOIN {unique} b ON c.h = b.h WHERE c.h IS NULL OR b.h IS NULL"
    )
    suspects += [
        f"SELECT lead, k FROM {unmatched} WHERE lost IS NULL",
        f"SELECT lead, k FROM {hashes} b SEMI JOIN {unmatched} u ON b.h = u.lost",
    ]
    touched, found = session.table(" UNION ALL ".join(suspects))
    session.drop(hashes)

    PROGRESS.debug("Fetching the rows that differ")
    old, old_rows = _fetch(session, base, touched, found)
    new = session.view(f"SELECT * EXCLUDE (lost) FROM {unmatched} WHERE lost IS NULL")
    (new_rows,) = session.row(f"SELECT count(*) FROM {new}")
    surplus = candidate_rows - base_rows + old_rows
    if new_rows != surplus or not fits:
        # A row that matched may have a new row beside it.
        new, new_rows = _fetch(session, candidate, touched, found)
    if new_rows != surplus:
        # A row of the base matched more than once.
        touched, found = session.table(f"FROM {touched} UNION ALL ({repeated_sql(candidate)})")
        old, old_rows = _fetch(session, base, touched, found)
        new, new_rows = _fetch(session, candidate, touched, found)
    repeats = repeats or has_repeats(session, new, new_rows)
    return Narrowed(old, old_rows, new, new_rows, repeats, total)


def _fetch(session: Session, rows: str, keys: str, found: int) -> tuple[str, int]:
    return session.table(among(rows, keys) if found else f"SELECT * FROM {rows} LIMIT 0")
