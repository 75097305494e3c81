import os

os.environ["SQLMESH__DISABLE_ANONYMIZED_ANALYTICS"] = "true"

import duckdb
from sqlmesh.core.engine_adapter import create_engine_adapter
from sqlmesh.core.table_diff import TableDiff
from tpch import KEYS, views


def prepare(base, candidate):
    def work():
        connection = duckdb.connect()
        views(connection, base, candidate)
        adapter = create_engine_adapter(lambda: connection, "duckdb")
        rows = TableDiff(adapter, "memory.main.base", "memory.main.candidate", on=KEYS).row_diff()
        return [rows.t_only_count, rows.s_only_count, rows.partial_match_count]

    return work
