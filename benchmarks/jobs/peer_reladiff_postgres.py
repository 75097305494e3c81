"""reladiff's cross-database diff. It cannot read Delta, so the lake's rows are in a DuckDB file."""

from reladiff import connect_to_table, diff_tables
from tpch import KEYS


def prepare(url, path):
    def work():
        databases = url, {"driver": "duckdb", "filepath": path}
        sides = [
            connect_to_table(each, "lineitem", tuple(KEYS), thread_count=2) for each in databases
        ]
        schema = sides[0].database.query_table_schema(sides[0].table_path)
        columns = tuple(name for name in schema if name not in KEYS)
        diff = diff_tables(*sides, extra_columns=columns, max_threadpool_size=2)
        found = diff.get_stats_dict()
        return [found["exclusive_B"], found["exclusive_A"], found["updated"]]

    return work
