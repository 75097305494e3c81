"""Queries that pair each row of the base with the candidate's row of the same key.

A table of pairs has these columns:

- `kind`: changed, removed, added or unchanged.
- `base_hash` and `candidate_hash`: the row's hash on each side, or NULL if it is absent there.
- `lead_key`, `key_hash` and `key_0`, `key_1`, ...: the key, as described in `rows`.
- `changed_0`, ...: whether each compared column differs.
- `segment_0`, ... and `partition_0`, ...: the values by which affected rows are grouped.
"""

from collections.abc import Collection

from sentry_dagster.diff.assemble import KINDS, Kind
from sentry_dagster.diff.duckdb.rows import cell_sql, column_sql, fingerprint_sql, pair_sql, sampled
from sentry_dagster.diff.duckdb.values import HASH, comparable, differs, hashed, is_bulky, shown
from sentry_dagster.diff.plan import DiffPlan, Pair, SidePlan
from sentry_dagster.diff.segments import segment_columns
from sentry_dagster.diff.types import common_type
from sentry_dagster.model.schema import Column

_KIND_TYPE = "ENUM ('changed', 'removed', 'added', 'unchanged')"
"""An enum reads as words in a statement, and still takes only one byte in each row."""


def compared(plan: DiffPlan) -> tuple[Pair, ...]:
    """The columns that can change. With no key a row is only ever added or removed."""
    return plan.values if plan.keys else ()


def partition_columns(plan: DiffPlan) -> list[Column]:
    side = plan.candidate
    return [column for column in map(side.find, side.schema.partition_by) if column]


def paired_sql(
    plan: DiffPlan,
    base: str,
    candidate: str,
    *,
    repeats: bool = False,
    segments: bool = True,
    only: Collection[str] | None = None,
    cells: bool = False,
) -> str:
    """Join the two sides on their key, giving the table of pairs described above.

    Set `repeats` if several rows may have the same key hash, which includes rows with NULL keys.

    With `only`, just those columns are compared one by one. The others are hashed together, which
    is faster, and `others_differ` marks the pairs that need a second, full comparison.

    With `cells`, both sides' values of the columns that are compared one by one are kept too.
    """
    keys = [f"key_{i}" for i in range(len(plan.keys))]
    values = {i: p for i, p in enumerate(compared(plan)) if only is None or p.name in only}
    rest = hashed(
        (f"value_{i}", HASH if is_bulky(pair.type) else pair.type)
        for i, pair in enumerate(compared(plan))
        if i not in values
    )
    others = f"{rest} AS others_hash"
    kept = list(values.values()) if cells else []
    old, new = (
        f"(SELECT *, {others} FROM ({_shaped(plan, side, rows, not repeats, kept)}))"
        for side, rows in ((plan.base, base), (plan.candidate, candidate))
    )
    on = ["base.key_hash = candidate.key_hash"]
    if repeats:
        old, new = _unmatched(plan, old, new), _unmatched(plan, new, old)
        on += [
            "base.pair_number = candidate.pair_number",
            *(f"base.{key} IS NOT DISTINCT FROM candidate.{key}" for key in keys),
        ]
    flags = {
        f"changed_{i}": differs(f"base.value_{i}", f"candidate.value_{i}", p.type, p.tolerance)
        for i, p in values.items()
    }
    picked = [
        "base.row_hash AS base_hash, candidate.row_hash AS candidate_hash",
        "base.others_hash <> candidate.others_hash AS others_differ",
        *(_either("base", "candidate", key) for key in ("lead_key", "key_hash", *keys)),
        *(f"{flag} AS {name}" for name, flag in flags.items()),
        *(cell_sql(plan, plan.base, pair.base) for pair in kept),
        *(cell_sql(plan, plan.candidate, pair.candidate) for pair in kept),
        *(
            _either("base", "candidate", f"segment_{i}")
            for i in range(len(segment_columns(plan)))
            if segments
        ),
        *(
            _either("candidate", "base", f"partition_{i}")
            for i in range(len(partition_columns(plan)))
        ),
    ]
    sides = f"{new} candidate FULL JOIN {old} base ON {' AND '.join(on)}"
    joined = f"SELECT {', '.join(picked)} FROM {sides}"
    changed = f"greatest({', '.join(['false', *(f'changed_{i}' for i in values)])})"
    kind = (
        f"CASE WHEN base_hash IS NULL THEN {_kind('added')}"
        f" WHEN candidate_hash IS NULL THEN {_kind('removed')}"
        f" WHEN {changed} THEN {_kind('changed')} ELSE {_kind('unchanged')} END"
    )
    return f"SELECT *, {kind} AS kind FROM ({joined})"


def unflagged_sql(plan: DiffPlan, pairs: str, only: Collection[str]) -> str:
    """Select the pairs for which comparing `only` some columns was enough.

    The other columns are known to be equal, so their `changed_` flags are added as false.
    """
    others = (i for i, pair in enumerate(compared(plan)) if pair.name not in only)
    flags = "".join(f", false AS changed_{i}" for i in others)
    return f"SELECT *{flags} FROM {pairs} WHERE others_differ IS NOT TRUE"


def trial_sql(plan: DiffPlan, base: str, candidate: str, rows: int) -> str:
    """Compare just the first `rows` rows of each side, to estimate how much has changed.

    The result has the number of keys in common, how many of those differ, and how many differ in
    each column.
    """
    first = "(FROM (FROM {} LIMIT {}) QUALIFY row_number() OVER (PARTITION BY key_hash) = 1)"
    paired = paired_sql(plan, first.format(base, rows), first.format(candidate, rows))
    columns = "".join(f", count_if(changed_{i})" for i in range(len(compared(plan))))
    in_both = f"({paired}) WHERE kind IN ({_kind('changed')}, {_kind('unchanged')})"
    return f"SELECT count(*), count_if(base_hash <> candidate_hash){columns} FROM {in_both}"


def affected(pairs: str) -> str:
    return f"(SELECT * FROM {pairs} WHERE kind <> {_kind('unchanged')})"


def added_sql(plan: DiffPlan, candidate: str) -> str:
    """Build the table of pairs for an empty base, in which every row is added."""
    flags = "".join(f", false AS changed_{i}" for i in range(len(compared(plan))))
    rows = _shaped(plan, plan.candidate, candidate, compact=True)
    hashes = "NULL::UBIGINT AS base_hash, row_hash AS candidate_hash"
    return f"SELECT *, {_kind('added')} AS kind, {hashes}{flags} FROM ({rows})"


def counts_sql(plan: DiffPlan, pairs: str) -> str:
    """Count the pairs of each kind in `KINDS`, and then the changed rows of each
    compared column.
    """
    kinds = [f"count_if(kind = {_kind(kind)})" for kind in KINDS]
    columns = [
        f"count_if(changed_{i} AND kind = {_kind('changed')})" for i in range(len(compared(plan)))
    ]
    return f"SELECT {', '.join([*kinds, *columns])} FROM {pairs}"


def first_sql(plan: DiffPlan, pairs: str, kind: Kind) -> str:
    """Select the first pairs of one kind in key order, with what is needed to fetch their rows."""
    flags = "".join(f", changed_{i}" for i in range(len(compared(plan))))
    order = ", ".join([*(f"key_{i}" for i in range(len(plan.keys))), "base_hash", "candidate_hash"])
    first = f"ORDER BY {order} LIMIT {plan.options.max_samples}"
    of_kind = f"{pairs} WHERE kind = {_kind(kind)}"
    return f"SELECT lead_key, base_hash, candidate_hash{flags} FROM {of_kind} {first}"


def rows_sql(side: SidePlan, rows: str, wanted: list[tuple[int | None, int]]) -> str:
    """Fetch one side's rows for the samples.

    `wanted` lists each row's `lead_key` and `row_hash`, and the result has the hash followed by the
    columns that are not ignored.
    """
    columns = ", ".join(["row_hash", *(shown(column_sql(side, c), c.type) for c in side.columns)])
    leads = [value for value, _ in wanted]
    near = "true" if None in leads else f"lead_key IN ({', '.join(map(str, leads))})"
    hashes = ", ".join(f"{value}::UBIGINT" for _, value in wanted)
    found = f"{rows} WHERE {near} AND row_hash IN ({hashes})"
    return f"SELECT DISTINCT ON (row_hash) {columns} FROM {found}"


def _shaped(
    plan: DiffPlan, side: SidePlan, rows: str, compact: bool, cells: Collection[Pair] = ()
) -> str:
    """Select what the join needs from one side: its keys, values, segments and partition.

    With `compact`, a large value is replaced by its hash, so the join takes less memory.
    """
    groups = {"key": plan.keys, "value": compared(plan), "segment": segment_columns(plan)}
    picked = ["lead_key", "key_hash", "row_hash"]
    for cell in (pair.base if side is plan.base else pair.candidate for pair in cells):
        picked.append(f"{column_sql(side, cell)} AS {cell_sql(plan, side, cell)}")
    for prefix, pairs in groups.items():
        for i, pair in enumerate(pairs):
            short = compact and prefix == "value" and is_bulky(pair.type)
            column = pair.base if side is plan.base else pair.candidate
            value = fingerprint_sql(side, column) if short else pair_sql(plan, side, pair)
            picked.append(f"{value} AS {prefix}_{i}")
    for i, column in enumerate(partition_columns(plan)):
        own = side.find(column.name)
        fits = own and common_type(own.type, column.type) == column.type
        value = comparable(column_sql(side, own), own.type, column.type) if own and fits else "NULL"
        picked.append(f"{value} AS partition_{i}")
    return f"SELECT {', '.join(picked)} FROM {rows} WHERE {sampled(plan.sample_pct)}"


def _unmatched(plan: DiffPlan, side: str, other: str) -> str:
    """Drop the rows that have an identical copy on the other side, and number the rest by key.

    Rows of a repeated key are then paired by that number. They are ordered by value, with the
    columns that have a tolerance last, so that the most similar rows are paired.
    """
    copy = "row_number() OVER (PARTITION BY row_hash) AS copy"
    theirs = f"(SELECT row_hash, {copy} FROM {other})"
    left = f"(SELECT *, {copy} FROM {side}) ANTI JOIN {theirs} USING (row_hash, copy)"
    key = ", ".join(["key_hash", *(f"key_{i}" for i in range(len(plan.keys)))])
    values = sorted(enumerate(compared(plan)), key=lambda item: item[1].tolerance is not None)
    order = ", ".join([*(f"value_{i}" for i, _ in values), "row_hash"])
    number = f"row_number() OVER (PARTITION BY {key} ORDER BY {order})"
    return f"(SELECT *, {number} AS pair_number FROM {left})"


def _kind(name: str) -> str:
    return f"'{name}'::{_KIND_TYPE}"


def _either(first: str, second: str, name: str) -> str:
    """Select a column from the `first` side, or from the `second` if the first has no row."""
    absent = f"{first}.key_hash IS NULL"
    return f"CASE WHEN {absent} THEN {second}.{name} ELSE {first}.{name} END AS {name}"
