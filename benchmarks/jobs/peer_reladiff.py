"""reladiff reads tables, so the files are loaded into a DuckDB file before the clock starts."""

import tempfile

import duckdb
from reladiff import connect_to_table, diff_tables
from tpch import KEYS, views


def prepare(base, candidate):
    scratch = tempfile.TemporaryDirectory()
    path = f"{scratch.name}/tpch.duckdb"
    with duckdb.connect(path) as connection:
        columns = tuple(views(connection, base, candidate))
        connection.execute("CREATE TABLE a AS FROM base; CREATE TABLE b AS FROM candidate")

    def work():
        with scratch:
            database = {"driver": "duckdb", "filepath": path}
            sides = (connect_to_table(database, name, tuple(KEYS)) for name in "ab")
            found = diff_tables(*sides, extra_columns=columns).get_stats_dict()
            return [found["exclusive_B"], found["exclusive_A"], found["updated"]]

    return work
