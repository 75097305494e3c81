"""Places to write tables for the embedded backends. `backend_contract` says what a site is."""

from itertools import count

import duckdb
from deltalake import write_deltalake

from sentry_dagster.backends.delta import DeltaBackend
from sentry_dagster.backends.duckdb import DuckDBBackend


class Site:
    def __init__(self):
        self._numbers = count()

    def name(self, stem):
        return f"main.sales.{stem}{next(self._numbers)}"


class DeltaSite(Site):
    def __init__(self, root, **settings):
        super().__init__()
        self.backend = DeltaBackend(str(root), **settings)

    def write(self, table, data):
        folder = self.backend.folder(table)
        options = {"storage_options": folder.storage_options, "schema_mode": "overwrite"}
        write_deltalake(folder.uri, data, mode="overwrite", **options)


class DuckDBSite(Site):
    def __init__(self, path):
        super().__init__()
        self.backend = DuckDBBackend(path)

    def execute(self, sql, **tables):
        with duckdb.connect(
            self.backend.path, config={"autoinstall_known_extensions": False}
        ) as db:
            for name, data in tables.items():
                db.register(name, data)
            db.execute(f"create schema if not exists sales; {sql}")

    def write(self, table, data):
        self.execute(f"create or replace table sales.{table.parts[-1]} as from given", given=data)
