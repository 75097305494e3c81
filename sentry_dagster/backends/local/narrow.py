"""Finding the few rows of two sides that need a close look, by their hashes."""

from dataclasses import dataclass
from functools import partial
from itertools import compress

from sentry_dagster.backends.local.session import PROGRESS, Session
from sentry_dagster.diff.duckdb.pairs import trial_sql
from sentry_dagster.diff.duckdb.rows import Reading, among, repeated_sql
from sentry_dagster.diff.plan import DiffPlan

LARGE = 200_000
"""Below this many rows, the plainest way is as quick as any."""

_BYTES_PER_HASH = 64
"""What a row of the base costs in the join's table. Past the memory limit, the join spills."""
_BYTES_PER_SORTED = 64
"""Sorting takes 8 bytes a row outside DuckDB's limit, and may add an eighth to it."""
_TRIAL_ROWS = 8_000
_LOOKED_UP = 32
_MOSTLY = 0.3


@dataclass(frozen=True)
class Narrowed:
    """Every row, on each side, of each key that differs or is repeated. The rest are equal."""

    base: str
    base_rows: int
    candidate: str
    repeats: bool
    base_hashes: int = 0
    """The sum of the hashes of all the base's rows, if asked for and they are not `whole`."""
    changed_share: float = 0
    changing: tuple[str, ...] | None = None
    """Set when a glance saw so many rows differ that none was left out: the columns that did."""

    @property
    def whole(self) -> bool:
        return self.changing is not None


def is_small(rows: int) -> bool:
    return rows < LARGE


def narrow(
    session: Session,
    plan: DiffPlan,
    base: str,
    candidate: str,
    sizes: tuple[int, int],
    summed: bool,
) -> Narrowed:
    """Two views of rows with their hashes, cut down unless that would save nothing.

    The join starts at once, and is abandoned if most rows turn out to differ or a key to repeat.
    """
    PROGRESS.debug("Reading the tables")
    base_rows, rows = sizes
    if not base_rows:
        new, _ = session.table(f"FROM {candidate}")
        return Narrowed(base, 0, new, has_repeats(session, new, rows))
    wide = base_rows * _BYTES_PER_HASH < session.memory
    # Each column slows the join, so fingerprints are made again for the rows that it keeps.
    prints = Reading.paired(plan, plan.candidate).fingerprints if wide else {}
    kept = "candidate.lead_key, candidate.key_hash"
    if wide:
        kept = f"candidate.* EXCLUDE ({', '.join(['row_hash', *prints])}), candidate.row_hash"
    join = partial(_unmatched, session, base, candidate, kept, summed)
    joining = session.background(join, None)
    mostly = None if is_small(rows) else _mostly_changed(session, plan, base, candidate)
    if mostly:
        joining.abandon()
    checking = session.background(has_repeats, session, base, base_rows)
    if mostly and not (has_repeats(session, candidate, rows) or checking.result()):
        return Narrowed(base, base_rows, candidate, False, 0, *mostly)
    repeated = None
    if checking.result():
        joining.abandon()
        repeated, _ = session.table(repeated_sql(base))
    unmatched, total = join(repeated) if mostly or repeated else joining.result()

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
        # A row that matched may have a new row beside it.
        new, new_rows = _fetch(session, candidate, touched, found)
    if new_rows != surplus:
        # A row of the base matched more than once.
        touched, found = session.table(f"FROM {touched} UNION ALL ({repeated_sql(candidate)})")
        old, old_rows = _fetch(session, base, touched, found)
        new, new_rows = _fetch(session, candidate, touched, found)
    repeats = bool(repeated) or has_repeats(session, new, new_rows)
    return Narrowed(old, old_rows, new, repeats, total)


def has_repeats(session: Session, rows: str, count: int) -> bool:
    """Whether two rows share a key hash. Sorting in NumPy tells six times sooner than grouping."""
    if is_small(count):
        return count > 1 and bool(session.rows(f"{repeated_sql(rows)} LIMIT 1"))
    parts = count * _BYTES_PER_SORTED // session.memory + 1
    for part in range(parts):
        where = f"key_hash % {parts} = {part}" if parts > 1 else "true"
        hashes = session.column(f"SELECT key_hash FROM {rows} WHERE {where}")
        hashes.sort()
        if (hashes[1:] == hashes[:-1]).any():
            return True
    return False


def _mostly_changed(
    session: Session, plan: DiffPlan, base: str, candidate: str
) -> tuple[float, tuple[str, ...]] | None:
    """If many of the sides' first rows differ: their share, and the columns in which they do."""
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
    """A table of the rows that only one side has, and the sum of the base's hashes if `summed`.

    The candidate's give their `kept` columns, and the base's their `lead_key` and `key_hash` as `was` and
    `lost`. A `repeated` key's rows are left out: each would match every copy of itself.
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
