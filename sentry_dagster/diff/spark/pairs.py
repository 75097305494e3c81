"""The Spark statement that pairs the rows of two sides and counts the changes.

Only keys and row hashes are grouped across the whole table. Whole rows are then read again, just
for the keys whose hashes differ between the sides.

`key_0`, ... are the key columns, `value_0`, ... the compared columns, `changed_0`, ... whether each
differs, and `segment_0`, ... the values by which affected rows are grouped.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence

from sentry_dagster.diff.assemble import MOST_PARTITIONS
from sentry_dagster.diff.plan import DiffPlan, Pair, SidePlan
from sentry_dagster.diff.segments import least_affected, segment_columns
from sentry_dagster.diff.spark import long_cells
from sentry_dagster.diff.spark.rows import column_sql, has_null, pair_sql, pieces, row_identity
from sentry_dagster.diff.spark.values import differs, hashed, shown, struct, text
from sentry_dagster.diff.types import NUMBER, is_nested
from sentry_dagster.model.schema import INTEGERS, Column, DataType
from sentry_dagster.model.spark_sql import type_sql

OLD, NEW, WHOLE_BASE = "sentry_old", "sentry_new", "sentry_base"
"""The names of three tables that the caller defines: the base's rows to be paired, the candidate's
rows to be paired, and all the rows of the base.
"""

Cell = Callable[[str, DataType], str]
"""Takes a value's SQL and its type, and gives the form in which the value is fetched."""

_WORD_BITS = 19
"""The bitmap of differing keys has at most 2^19 words of 64 bits."""
_SKIPS_FILES = (*INTEGERS, "decimal", "string", "date", "timestamp")


def statement(tables: Mapping[str, str], sections: Mapping[str, str]) -> str:
    """Combine several queries, the `sections`, into one statement so that Spark can share work.

    Each result row has its section's name and its content as JSON. Of the `tables`, only those that
    are used are defined.
    """
    row = "to_json(struct(*), map('ignoreNullFields', 'false'))"
    selects = (
        f"SELECT '{name}' AS section, {row} AS content FROM ({query})"
        for name, query in sections.items()
    )
    body = "\nUNION ALL ".join(selects)
    defined: list[str] = []
    for name, query in reversed(list(tables.items())):
        if name in " ".join([body, *defined]):
            defined.append(f"{name} AS ({query})")
    return f"WITH {', '.join(reversed(defined))}\n{body}"


def shared(query: str) -> str:
    """Have Spark run a named query once. If it is deterministic, it runs again for each reader.

    The condition is always true, and is there only to make it not so.
    """
    return f"SELECT * FROM ({query}) WHERE spark_partition_id() >= 0"


def compared(plan: DiffPlan) -> tuple[Pair, ...]:
    """The columns that can change. With no key a row is only ever added or removed."""
    return plan.values if plan.keys else ()


def partition_columns(plan: DiffPlan) -> list[Column]:
    side = plan.candidate
    return [column for column in map(side.find, side.schema.partition_by) if column]


def pairing_tables(plan: DiffPlan, creation: bool, cell: Cell = shown) -> dict[str, str]:
    """Define the intermediate tables: both sides' rows, the counts by key, and the affected rows.

    For a `creation` there is no base, so every row is added.
    """
    sides = [(plan.candidate, NEW)] if creation else [(plan.base, OLD), (plan.candidate, NEW)]
    keys = ", ".join(_keys(plan))
    nets = " OR ".join(f"sum(IF(is_new, {sql}, -{sql})) <> 0" for sql in pieces("row_hash"))
    return {
        "sentry_both": " UNION ALL ".join(_shaped(plan, *side, cell) for side in sides),
        "sentry_keys": f"""
            SELECT {keys}, count_if(NOT is_new) AS base_rows, count_if(is_new) AS candidate_rows,
              {nets} AS hashes_differ
            FROM sentry_both GROUP BY {keys}""",
        "sentry_words": shared(_words(plan, creation)),
        "sentry_affected": _all_added(plan) if creation else shared(_affected(plan)),
    }


def pairing_sections(plan: DiffPlan) -> dict[str, str]:
    sections = {"key_counts": _key_counts(plan), "facts": _facts(plan)}
    if plan.options.max_samples:
        sections["samples"] = _samples(plan)
    return sections


def among_changed(plan: DiffPlan, side: SidePlan, rows: str, feed: str) -> str:
    """Keep only the rows whose key appears in a change data feed.

    Both sides must have the same columns as the feed.
    """
    on = " AND ".join(f"{pair_sql(plan, side, key)} <=> key_{i}" for i, key in enumerate(plan.keys))
    keys = _aliased("key", (pair_sql(plan, plan.candidate, key) for key in plan.keys))
    first = plan.keys[0].candidate
    if first.type.name in _SKIPS_FILES:
        # The join cannot use file statistics, but a plain range on the stored column can.
        key = column_sql(plan.candidate, first)
        least, most = (f"(SELECT {end}({key}) FROM ({feed}))" for end in ("min", "max"))
        rows = f"SELECT * FROM ({rows}) WHERE {key} IS NULL OR {key} >= {least} AND {key} <= {most}"
    return f"SELECT * FROM ({rows}) LEFT SEMI JOIN (SELECT {', '.join(keys)} FROM ({feed})) ON {on}"


def base_counts_sql(plan: DiffPlan, pairs: Sequence[Pair], markers: Sequence[str]) -> str:
    """Count the base's rows that have each segment value, and its column's distinct values.

    `markers` are the parameter markers to which the values are bound.
    """
    picked = []
    for i, (pair, marker) in enumerate(zip(pairs, markers, strict=True)):
        value = _segment(plan, plan.base, pair)
        picked.append(f"count_if({value} <=> {marker}) AS rows_{i}")
        picked.append(f"approx_count_distinct({value}) AS distinct_{i}")
    return f"SELECT {', '.join(picked)} FROM {WHOLE_BASE}"


def _keys(plan: DiffPlan) -> list[str]:
    return [f"key_{i}" for i in range(len(plan.keys) or 2)]


def _aliased(prefix: str, values: Iterable[str]) -> list[str]:
    return [f"{sql} AS {prefix}_{i}" for i, sql in enumerate(values)]


def _sampled(plan: DiffPlan) -> str:
    """Return a filter that keeps the sampled keys.

    Keys are hashed in their common type, so both sides keep the same ones.
    """
    if plan.sample_pct is None:
        return "true"
    share = max(round(plan.sample_pct * 10_000), 1)
    return f"pmod({_key_hash(plan)}, 1000000) < {share}"


def _key_hash(plan: DiffPlan) -> str:
    keys = [(f"key_{i}", key.type) for i, key in enumerate(plan.keys)]
    return hashed(keys) if keys else "key_0"


def _shaped(plan: DiffPlan, side: SidePlan, rows: str, cell: Cell) -> str:
    is_new = side is plan.candidate
    # The values get aliases first. Otherwise hashing a struct would repeat its SQL for each field.
    named = _aliased("compared", (pair_sql(plan, side, pair) for pair in plan.values))
    values = [(f"compared_{i}", pair.type) for i, pair in enumerate(plan.values)]
    keys = [pair_sql(plan, side, key) for key in plan.keys] or row_identity(values)
    cells = _cells(side, side.columns, cell) if plan.options.max_samples else "NULL"
    # Spark's optimizer remembers how one picked column follows from others, and restates that for
    # each later alias of any of them, which doubles its work per column. So the values are renamed,
    # and come before the hash.
    picked = [
        f"{is_new} AS is_new",
        *_aliased("value", (name for name, _ in values if plan.keys)),
        *_aliased("key", keys),
        f"{hashed(values if plan.keys else [])} AS row_hash",
        *_aliased("segment", (_segment(plan, side, pair) for pair in segment_columns(plan))),
        f"{_partition(plan, side)} AS partition_values",
        f"{'NULL' if is_new else cells} AS base_cells",
        f"{cells if is_new else 'NULL'} AS candidate_cells",
    ]
    if long_cells.slots(plan):
        texts = long_cells.long_texts(plan, side)
        picked += [
            f"{long_cells.NO_TEXTS if is_new else texts} AS base_texts",
            f"{texts if is_new else long_cells.NO_TEXTS} AS candidate_texts",
        ]
    return f"SELECT {', '.join(picked)} FROM (SELECT {', '.join(['*', *named])} FROM {rows})"


def _cells(side: SidePlan, columns: Iterable[Column], cell: Cell = shown) -> str:
    """Pack a row's values into a struct, for a sample or an export.

    Masked columns become NULL, so their values never leave the warehouse.
    """
    return struct(
        "int(NULL)" if side.is_masked(column) else cell(column_sql(side, column), column.type)
        for column in columns
    )


def _segment(plan: DiffPlan, side: SidePlan, pair: Pair) -> str:
    column = pair.candidate if side is plan.candidate else pair.base
    if pair.type in (column.type, NUMBER) or is_nested(pair.type):
        return text(column_sql(side, column), column.type)
    return text(f"CAST({column_sql(side, column)} AS {type_sql(pair.type)})", pair.type)


def _partition(plan: DiffPlan, side: SidePlan) -> str:
    own = (side.find(column.name) for column in partition_columns(plan))
    values = [text(column_sql(side, c), c.type) if c else "string(NULL)" for c in own]
    return f"to_json(array({', '.join(values)}))" if values else "string(NULL)"


def _bit(plan: DiffPlan) -> tuple[str, str]:
    """Return a key's word in the bitmap, and the mask of its bit there."""
    word = f"shiftrightunsigned({_key_hash(plan)}, {64 - _WORD_BITS})"
    return word, f"shiftleft(1L, int({_key_hash(plan)} & 63))"


def _words(plan: DiffPlan, creation: bool) -> str:
    """Reduce the keys, in one pass, to the bitmap of those that differ and to their counts.

    The keys that do not differ are counted under the word -1, which no key has.
    """
    word, mask = _bit(plan)
    differing = "false" if creation else "base_rows <> candidate_rows OR hashes_differ"
    counts = ", ".join(f"{sql} AS {name}" for name, sql in _counts(plan).items())
    return f"""
        SELECT IF({differing}, {word}, -1) AS word, bit_or({mask}) AS bits, {counts}
        FROM sentry_keys GROUP BY 1"""


def _touched(plan: DiffPlan) -> str:
    """Select the rows of the keys that differ between the sides, and of a few keys that do not.

    A join on the keys themselves would shuffle every column of both tables. Instead each such key
    sets one bit of a bitmap, which is never too large to send to where the rows are read.
    """
    word, mask = _bit(plan)
    bitmap = "SELECT word, bits FROM sentry_words"
    return f"""
        SELECT /*+ BROADCAST(bitmap) */ * FROM sentry_both LEFT SEMI JOIN ({bitmap}) bitmap
          ON {word} = word AND bits & {mask} <> 0
        WHERE {_sampled(plan)}"""


def _affected(plan: DiffPlan) -> str:
    """Return a query with one row for each added, removed or changed row.

    It reads only the keys whose row counts or hashes differ between the sides. Within such a key,
    rows that are identical on both sides cancel out, and the rest are paired in value order.
    """
    keys, values = ", ".join(_keys(plan)), list(enumerate(compared(plan)))
    copies = f"""
        SELECT *, row_number() OVER (PARTITION BY {keys}, row_hash ORDER BY is_new) AS copy_number,
          count_if(NOT is_new) OVER (PARTITION BY {keys}, row_hash) AS base_copies,
          count_if(is_new) OVER (PARTITION BY {keys}, row_hash) AS candidate_copies
        FROM ({_touched(plan)})"""
    exact_first = sorted(values, key=lambda item: item[1].tolerance is not None)
    order = ", ".join([*(f"value_{i} NULLS LAST" for i, _ in exact_first), "row_hash"])
    # The base's copies are numbered first. A copy is kept if the other side has too few to match.
    unmatched = f"""
        SELECT *, row_number() OVER (PARTITION BY {keys}, is_new ORDER BY {order}) AS pair_number
        FROM ({copies})
        WHERE IF(is_new, copy_number - base_copies > base_copies, copy_number > candidate_copies)"""
    segments = [f"segment_{i}" for i in range(len(segment_columns(plan)))]
    # With the cells in the same struct, the counts and the samples read the same columns, and
    # Spark gathers the rows once for both.
    cells = ["base_cells", "candidate_cells"] if plan.options.max_samples else []
    cells += ["base_texts", "candidate_texts"] if long_cells.slots(plan) else []
    row = struct([*(f"value_{i}" for i, _ in values), *segments, "partition_values", *cells])
    paired = f"""
        SELECT {keys}, pair_number, first(IF(is_new, NULL, {row}), true) AS base,
          first(IF(is_new, {row}, NULL), true) AS candidate
        FROM ({unmatched}) GROUP BY {keys}, pair_number"""
    flags = [differs(f"base.f{i}", f"candidate.f{i}", p.type, p.tolerance) for i, p in values]
    places = range(len(values), len(values) + len(segments))
    in_both = "base IS NOT NULL AND candidate IS NOT NULL"
    picked = [
        f"{keys}, pair_number",
        *(
            f"{name.partition('_')[0]}.f{place} AS {name}"
            for place, name in enumerate(cells, places.stop + 1)
        ),
        "CASE WHEN base IS NULL THEN 'added' WHEN candidate IS NULL THEN 'removed'"
        " ELSE 'changed' END AS kind",
        *_aliased("changed", (f"{in_both} AND {flag}" for flag in flags)),
        *_aliased("segment", (f"coalesce(base, candidate).f{place}" for place in places)),
        f"coalesce(candidate, base).f{places.stop} AS partition_values",
    ]
    # This filter must not repeat the expressions that are picked, for the reason in `_shaped`.
    differing = f"NOT ({in_both}) OR greatest({', '.join(['false', 'false', *flags])})"
    return f"SELECT {', '.join(picked)} FROM ({paired}) WHERE {differing}"


def _all_added(plan: DiffPlan) -> str:
    flags = "".join(f", false AS changed_{i}" for i in range(len(compared(plan))))
    return f"SELECT *, row_hash AS pair_number, 'added' AS kind{flags} FROM sentry_both"


def _counts(plan: DiffPlan) -> dict[str, str]:
    """Aggregates of `sentry_keys` for each side's duplicate keys, and the new ones.

    They cover all rows even when sampling. `sampled_rows` counts the base's rows in the sample.
    """
    whole = f"FILTER (WHERE NOT {has_null(_keys(plan))})"
    new_keys = "count_if(candidate_rows > 1 AND candidate_rows > base_rows)"
    new = new_keys if plan.keys else "sum(greatest(candidate_rows - greatest(base_rows, 1), 0))"
    counts = {
        "new_duplicates": f"{new} {whole}",
        "sampled_rows": f"sum(base_rows) FILTER (WHERE {_sampled(plan)})",
    }
    for side in ("base", "candidate"):
        counts[f"{side}_repeated"] = f"count_if({side}_rows > 1) {whole}"
        counts[f"{side}_surplus"] = f"sum(greatest({side}_rows - 1, 0)) {whole}"
    return counts


def _key_counts(plan: DiffPlan) -> str:
    sums = (f"coalesce(sum({name}), 0) AS {name}" for name in _counts(plan))
    return f"SELECT {', '.join(sums)} FROM sentry_words"


def _facts(plan: DiffPlan) -> str:
    """Count the affected rows by kind, changed column, partition and segment value, in one pass.

    In the result, `facet` says which of those a row counts.
    """
    facets = [("'kind'", "kind")]
    facets += [
        (f"IF(changed_{i}, 'changed_{i}', NULL)", "string(NULL)")
        for i in range(len(compared(plan)))
    ]
    facets += [(f"'segment_{i}'", f"segment_{i}") for i in range(len(segment_columns(plan)))]
    partitions, value = "0", "value"
    if columns := partition_columns(plan):
        facets.append(("'partition'", "partition_values"))
        partitions = "count(*) OVER (PARTITION BY facet, IF(facet = 'partition', NULL, value))"
        value = f"IF(facet = 'partition', {_partition_shown(plan, columns)}, value)"
    counted = f"""
        SELECT facet, value, count(*) AS row_count FROM sentry_affected
        LATERAL VIEW inline(array({", ".join(map(struct, facets))})) AS facet, value
        WHERE facet IS NOT NULL GROUP BY facet, value"""
    ranked = f"""
        SELECT *, row_number() OVER (PARTITION BY facet ORDER BY row_count DESC, value) AS ranking
        FROM (SELECT *, {partitions} AS partitions FROM ({counted}))"""
    top = f"""
        SELECT *, sum(IF(facet = 'kind', row_count, 0)) OVER () AS affected
        FROM ({ranked}) WHERE ranking <= {MOST_PARTITIONS}"""
    return f"""
        SELECT facet, {value} AS value, row_count, ranking, partitions FROM ({top})
        WHERE NOT startswith(facet, 'segment_')
          OR row_count * 100 >= affected * {least_affected(plan, 100)}"""


def _partition_shown(plan: DiffPlan, columns: Sequence[Column]) -> str:
    """Return a partition's values as a report may show them, with masked ones as NULL."""
    if not plan.options.max_samples:
        return "NULL"
    hidden = ", ".join(str(plan.candidate.is_masked(column)) for column in columns)
    values = "from_json(value, 'array<string>')"
    return f"to_json(zip_with({values}, array({hidden}), (cell, hide) -> IF(hide, NULL, cell)))"


def _samples(plan: DiffPlan) -> str:
    order = ", ".join([*(f"{key} NULLS LAST" for key in _keys(plan)), "pair_number"])
    flags = struct(f"changed_{i}" for i in range(len(compared(plan))))
    texts = excerpts = ""
    if long_cells.slots(plan):
        texts = " base_texts, candidate_texts,"
        excerpts = f", {long_cells.excerpts('base_texts', 'candidate_texts')} AS excerpts"
    return f"""
        SELECT kind, base_cells, candidate_cells, flags, ranking{excerpts} FROM (
          SELECT kind, base_cells, candidate_cells, {flags} AS flags,{texts}
            row_number() OVER (PARTITION BY kind ORDER BY {order}) AS ranking
          FROM sentry_affected
        ) WHERE ranking <= {plan.options.max_samples:d}"""


def examples_sql(plan: DiffPlan) -> str:
    """Select the candidate's first duplicate keys as it stores them, new ones first."""
    side, keys = plan.candidate, ", ".join(_keys(plan))
    first = f"""
        SELECT {keys}, base_rows >= candidate_rows AS was_duplicate FROM sentry_keys
        WHERE candidate_rows > 1 AND NOT {has_null(_keys(plan))}
        ORDER BY was_duplicate, {keys} LIMIT {plan.options.max_samples:d}"""
    on = " AND ".join(f"{pair_sql(plan, side, key)} = key_{i}" for i, key in enumerate(plan.keys))
    return f"""
        SELECT first({_cells(side, (key.candidate for key in plan.keys))}) AS cells,
          row_number() OVER (ORDER BY was_duplicate, {keys}) AS ranking
        FROM {NEW} JOIN ({first}) ON {on} GROUP BY was_duplicate, {keys}"""
