"""Delta tables on real Spark. `SparkLake` is open-source Delta Lake with nothing imitated.

Tests that use the `spark_lake` fixture carry the `spark` marker.
"""

import os
import re
import time
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Any

import pytest
import yaml

from sentry_dagster.model.names import TableName
from tests.support.standin.spark import clear


@dataclass
class Hook:
    pattern: str
    action: Any
    times: float


class SparkSite(ExitStack):
    """A subclass gives the backend's `settings`, and `_run`, which sends a statement to Spark."""

    def __init__(self, spark, folder):
        super().__init__()
        self.spark = spark
        self.root = folder / "tables"
        """The table `a.b.c` is in the folder `a/b/c`, where the `delta` backend looks for it."""
        self.config = folder / "sentry.yml"
        self.statements = []
        """Every statement that a client sent."""
        self._hooks = []
        self.callback(clear, spark)

    def _arrive(self, statement):
        self.statements.append(statement)
        for hook in self._hooks:
            if hook.times and re.search(hook.pattern, statement, re.I | re.S):
                hook.times -= 1
                hook.action()

    def before(self, pattern, action, times=1):
        """Call `action` just before a client's statement that matches: for races."""
        self._hooks.append(Hook(pattern, action, times))

    def sql(self, *statements):
        """Run statements behind the clients' backs. Gives the last one's rows, as tuples."""
        results = [self._run(statement) for statement in statements]
        return [tuple(row) for row in results[-1].collect()]

    def write(self, table, data):
        """Replace a table's rows and schema with an Arrow table's, in one commit."""
        frame = self.spark.createDataFrame(data)
        frame.createOrReplaceTempView("written")
        plain = all(re.fullmatch(r"\w+", name) for name in frame.columns)
        mapped = "" if plain else "TBLPROPERTIES ('delta.columnMapping.mode' = 'name')"
        self._run(f"CREATE OR REPLACE TABLE {TableName(table).sql} {mapped} AS FROM written")

    def set(self, settings):
        """Change settings of the Spark session until the test ends."""
        conf = self.spark.conf
        for name, value in settings.items():
            was = conf.get(name, None)
            self.callback(
                partial(conf.unset, name) if was is None else partial(conf.set, name, was)
            )
            conf.set(name, value)

    def age(self, table, before, days):
        """Make the commits below version `before` older. Delta dates them by their files."""
        log = self.root.joinpath(*TableName(table).parts, "_delta_log")
        for version in range(before):
            then = time.time() - timedelta(days).total_seconds()
            os.utime(log / f"{version:020}.json", (then, then))
        self.spark._jvm.org.apache.spark.sql.delta.DeltaLog.clearCache()

    def expire(self, table, before):
        """Put the versions below `before` beyond the retention, so that Delta refuses them."""
        self.age(table, before, days=8)

    def vacuum(self, table):
        """Delete every data file that the latest version does not need."""
        self._run(f"VACUUM {TableName(table).sql} RETAIN 0 HOURS")

    def configure(self, **settings):
        """Write a sentry.yml whose backend is this site."""
        settings = {"backend": self.settings, **settings}
        self.config.write_text(yaml.safe_dump(settings, sort_keys=False))
        return self.config

    def sentry(self, **settings):
        from sentry_dagster import Sentry

        return self.enter_context(Sentry(self.configure(**settings)))


class SparkLake(SparkSite):
    """For the `spark` backend. Starts with the empty schemas below, in `spark_catalog`."""

    SCHEMAS = ("sales", "staging", "sentry_sandbox")

    def __init__(self, spark, folder):
        super().__init__(spark, folder)
        self.settings = {"type": "spark"}
        self._run = spark.sql
        for schema in self.SCHEMAS:
            spark.sql(f"CREATE SCHEMA {schema} LOCATION '{self.root / 'spark_catalog' / schema}'")

    def write(self, table, data):
        """Unlike CREATE OR REPLACE, this keeps the table's id."""
        writer = self.spark.createDataFrame(data).write.option("overwriteSchema", "true")
        writer.saveAsTable(TableName(table).sql, mode="overwrite")

    def watched(self, statement, **arguments):
        self._arrive(statement)
        return self._run(statement, **arguments)

    def backend(self):
        from sentry_dagster.backends import open_backend
        from sentry_dagster.config.backends import SparkSettings

        return open_backend(SparkSettings(**self.settings))


@pytest.fixture
def spark_lake(spark_session, tmp_path, monkeypatch):
    with SparkLake(spark_session, tmp_path) as lake, monkeypatch.context() as patch:
        patch.setattr(spark_session, "sql", lake.watched)
        yield lake
