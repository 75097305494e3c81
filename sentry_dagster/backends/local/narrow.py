"""Finding the few rows of two sides that need a close look, by their hashes."""

from dataclasses import dataclass

from sentry_dagster.backends.local.session import PROGRESS, Session
from sentry_dagster.diff.duckdb.rows import among, repeated_sql

_BYTES_PER_HASH = 56
"""What a row of the base costs in the join's table. Past the memory limit, the join spills."""


@dataclass(frozen=True)
class Narrowed:
    """Every row, on each side, of each key that differs or is repeated. The rest are equal."""

    base: str
    base_rows: int
    candidate: str
    candidate_rows: int
    repeats: bool
    base_hashes: int
    """The sum of the hashes of all the base's rows."""


def narrow(session: Session, base: str, candidate: str) -> Narrowed:
    """Hash the base, keep the candidate's rows that are not in it, and fetch their counterparts."""
    PROGRESS.debug("Reading the base")
    hashes, base_rows = session.table(f"SELECT k, h FROM {base}")
    (total,) = session.row(f"SELECT coalesce(sum(h), 0) FROM {hashes}")
    (candidate_rows,) = session.row(f"SELECT count(*) FROM {candidate}")
    if not base_rows:
        new, _ = session.table(f"SELECT * FROM {candidate}")
        return Narrowed(base, 0, new, candidate_rows, _repeats(session, new), 0)
    repeated, repeats = session.table(repeated_sql(hashes))

    PROGRESS.debug("Reading the candidate")
    unique = f"(SELECT * FROM {hashes} ANTI JOIN {repeated} USING (k))" if repeats else hashes
    fits = base_rows * _BYTES_PER_HASH < session.memory
    unmatched, _ = session.table(
        f"SELECT {'c.*' if fits else 'c.k'}, b.h AS lost FROM {candidate} c"
        f" FULL JOIN {unique} b ON c.h = b.h WHERE c.h IS NULL OR b.h IS NULL"
    )
    touched, found = session.table(
        f"SELECT k FROM {unmatched} WHERE lost IS NULL UNION ALL SELECT k FROM {repeated}"
        f" UNION ALL SELECT k FROM {hashes} b SEMI JOIN {unmatched} u ON b.h = u.lost"
    )
    session.drop(hashes)

    PROGRESS.debug("Fetching the rows that differ")
    old, old_rows = _fetch(session, base, touched, found)
    if fits:
        new = session.view(f"SELECT * EXCLUDE (lost) FROM {unmatched} WHERE lost IS NULL")
        (new_rows,) = session.row(f"SELECT count(*) FROM {new}")
    else:
        new, new_rows = _fetch(session, candidate, touched, found)
    if base_rows - old_rows != candidate_rows - new_rows:
        # Some row of the base matched twice, or matched and has a new row beside it.
        again = f"SELECT k FROM {touched} UNION ALL ({repeated_sql(candidate)})"
        touched, found = session.table(again)
        old, old_rows = _fetch(session, base, touched, found)
        new, new_rows = _fetch(session, candidate, touched, found)
    return Narrowed(old, old_rows, new, new_rows, bool(repeats) or _repeats(session, new), total)


def _repeats(session: Session, rows: str) -> bool:
    return bool(session.rows(f"{repeated_sql(rows)} LIMIT 1"))


def _fetch(session: Session, rows: str, keys: str, found: int) -> tuple[str, int]:
    return session.table(among(rows, keys) if found else f"SELECT * FROM {rows} LIMIT 0")
