"""The queries of a revert, in SQL that both DuckDB and Spark accept.

Every relation has the table's columns in order, as `column_0`, `column_1`, and so on. Rows are
compared whole and exactly, whatever the table's `ignore`, `where` and `tolerance` are, and each
copy of a repeated row is counted. NULL equals NULL, and NaN equals NaN.

The queries add these columns:

- `side` is 1 for a row of the later version, and -1 for a row of the earlier one.
- `whole` is the entire row as one comparable value.
- `keyless` is true if the table has no key, or if the row has a NULL in its key.
- `subject` is what a write is said to touch: the row's key or, if it is keyless, the whole row.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sentry_dagster.model.schema import INTEGERS, Column, DataType

Bounds = Mapping[int, tuple[Any, Any]]
"""The least and the greatest value, by the position of a column."""

RANGED = (*INTEGERS, "date", "string")
"""The types whose file statistics can be trusted to rule a value out."""


@dataclass(frozen=True)
class Dialect:
    """What the engines spell differently."""

    comparable: Callable[[str, DataType, DataType], str]
    struct: Callable[[Iterable[str]], str]
    literal: Callable[[str], str]
    type_sql: Callable[[DataType], str]
    text: Callable[[str, DataType], str]


@dataclass(frozen=True)
class RevertQueries:
    """Builds the queries for a table with these `columns`. `keys` are positions among them."""

    dialect: Dialect
    columns: tuple[Column, ...]
    keys: tuple[int, ...]

    @property
    def names(self) -> str:
        return ", ".join(f"column_{i}" for i in range(len(self.columns)))

    def whole(self, name: Callable[[int], str] = "column_{}".format) -> str:
        """The expression for `whole`, given how the column at each position is named."""
        return self._packed(range(len(self.columns)), name)

    def value(self, text: object, position: int, cast: str = "CAST") -> str:
        kind = self.dialect.type_sql(self.columns[position].type)
        return f"{cast}({self.dialect.literal(str(text))} AS {kind})"

    def padded(self, rows: str, width: int) -> str:
        """Extend rows that have only the first `width` columns, with NULL in the others."""
        nulls = [
            f", CAST(NULL AS {self.dialect.type_sql(column.type)}) AS column_{i}"
            for i, column in enumerate(self.columns)
        ]
        return f"SELECT *{''.join(nulls[width:])} FROM ({rows})"

    def labelled(self, rows: str) -> str:
        """Add `whole`, `keyless` and `subject` to some rows."""
        keyless = " OR ".join(f"column_{i} IS NULL" for i in self.keys) or "true"
        parts = [self._packed(self.keys), "CASE WHEN keyless THEN whole END"]
        return f"""
            SELECT *, {self.dialect.struct(parts) if self.keys else "whole"} AS subject
            FROM (SELECT *, {self.whole()} AS whole, {keyless} AS keyless FROM ({rows}))"""

    def changes(self, before: str, after: str, partition: Mapping[int, Sequence[str]]) -> str:
        """Select the rows that one version has and the other lacks, once for each such copy.

        With `partition`, only those in it are selected. But a key that moved into it or out of it
        is selected on both sides, since undoing half of a move would lose or repeat the row.
        """
        differing = f"""
            SELECT * FROM (
                SELECT *, sum(side) OVER (PARTITION BY whole) AS net,
                    row_number() OVER (PARTITION BY whole ORDER BY side DESC) AS from_first,
                    count(*) OVER (PARTITION BY whole) AS copies
                FROM ({self._both(before, after)}))
            WHERE from_first <= net OR from_first > copies + net"""
        if partition:
            inside = " AND ".join(self._among(i, values) for i, values in partition.items())
            differing = f"""
                SELECT * FROM (
                    SELECT *, max(inside) OVER (PARTITION BY subject) AS touches,
                        min(side) OVER (PARTITION BY subject) AS least_side,
                        max(side) OVER (PARTITION BY subject) AS most_side
                    FROM (
                        SELECT *, CASE WHEN {inside} THEN 1 ELSE 0 END AS inside
                        FROM ({differing})))
                WHERE inside = 1 OR (touches = 1 AND least_side < most_side)"""
        return f"SELECT {self.names}, side, whole, keyless, subject FROM ({differing})"

    def ranges(self, positions: Iterable[int]) -> list[str]:
        """Aggregates for the least and the greatest value of each column, or NULL if it has one."""
        return [
            f"CASE WHEN count(column_{i}) = count(*) THEN {end}(column_{i}) END AS {end}_{i}"
            for i in positions
            for end in ("min", "max")
        ]

    def within(self, bounds: Bounds, name: Callable[[int], str] = "column_{}".format) -> str:
        tests = [
            f"{name(i)} BETWEEN {self.value(least, i)} AND {self.value(most, i)}"
            for i, (least, most) in bounds.items()
        ]
        return " AND ".join(tests) or "true"

    def touched(self, changes: str, earlier: str, later: str) -> str:
        """Select each row of the changed subjects that `later` has more or fewer copies of.

        `net` says how many more.
        """
        return f"""
            SELECT subject, sum(side) AS net
            FROM ({self.among_changed(changes, self._both(earlier, later))})
            GROUP BY subject, whole HAVING sum(side) <> 0"""

    def among_changed(self, changes: str, labelled: str) -> str:
        return f"""
            SELECT found.* FROM ({labelled}) AS found SEMI JOIN ({changes}) AS changed
            ON found.subject IS NOT DISTINCT FROM changed.subject"""

    def conflicts(
        self, changes: str, later: Sequence[str], shown: Sequence[int], limit: int
    ) -> str:
        """Count the subjects that later writes touched too, and give `shown` columns of some.

        Each of `later` selects a `subject` and a `net`. Another copy of a keyless row that the
        write added is no conflict, since the write's own copies can go and that one stay.
        """
        texts = "".join(
            f", {self.dialect.text(f'column_{i}', self.columns[i].type)} AS text_{i}" for i in shown
        )
        return f"""
            SELECT count(*) OVER () AS total{texts} FROM (
                SELECT changed.*, row_number() OVER (PARTITION BY subject ORDER BY side) AS place
                FROM ({changes}) AS changed SEMI JOIN ({" UNION ALL ".join(later)}) AS later
                ON changed.subject IS NOT DISTINCT FROM later.subject
                    AND NOT (changed.keyless AND changed.side = 1 AND later.net > 0))
            WHERE place = 1 ORDER BY subject LIMIT {max(limit, 1):d}"""

    def _both(self, earlier: str, later: str) -> str:
        return self.labelled(
            f"SELECT *, -1 AS side FROM ({earlier}) UNION ALL SELECT *, 1 AS side FROM ({later})"
        )

    def _packed(
        self, positions: Iterable[int], name: Callable[[int], str] = "column_{}".format
    ) -> str:
        kinds = ((name(i), self.columns[i].type) for i in positions)
        return self.dialect.struct(self.dialect.comparable(sql, kind, kind) for sql, kind in kinds)

    def _among(self, position: int, values: Sequence[str]) -> str:
        is_text = self.columns[position].type.name == "string"
        tests = [f"column_{position} = {self.value(v, position)}" for v in values if v or is_text]
        tests += [f"column_{position} IS NULL"] * ("" in values)
        return f"({' OR '.join(tests)})"
