"""Delta tables in a folder, queried with DuckDB."""

from pathlib import Path
from typing import Literal

import dagster as dg
import duckdb
import pyarrow as pa
from deltalake import DeltaTable, write_deltalake


class Lake(dg.ConfigurableResource["Lake"]):
    root: str

    def exists(self, table: str) -> bool:
        return self._path(table).exists()

    def read(self, table: str, version: int | None = None) -> pa.Table:
        return pa.table(DeltaTable(self._path(table), version=version).scan())

    def write(self, table: str, rows: pa.Table, mode: Literal["append", "overwrite"]) -> None:
        write_deltalake(self._path(table), rows, mode=mode)

    def _path(self, table: str) -> Path:
        return Path(self.root, *table.split("."))


def query(sql: str, **tables: pa.Table) -> pa.Table:
    """Run SQL on the named tables."""
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        for name, rows in tables.items():
            connection.register(name, rows)
        return connection.sql(sql).to_arrow_table()
