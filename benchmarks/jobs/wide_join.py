"""Counts rows and changes per column. No totals, duplicates, samples or segments."""

import duckdb
from tpch import KEYS, views


def prepare(base, candidate):
    def work():
        connection = duckdb.connect()
        flags = [
            f"b.{name} IS DISTINCT FROM c.{name}" for name in views(connection, base, candidate)
        ]
        added, removed = (f"{side}.{KEYS[0]} IS NULL" for side in "bc")
        changed = f"NOT ({added} OR {removed}) AND ({' OR '.join(flags)})"
        counts = ", ".join(f"count_if({test})" for test in (added, removed, changed, *flags))
        sql = f"SELECT {counts} FROM base b FULL JOIN candidate c USING ({', '.join(KEYS)})"
        return connection.execute(sql).fetchone()[:3]

    return work
