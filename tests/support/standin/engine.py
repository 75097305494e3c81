"""Runs a statement on real Spark, after imitating the few that only Databricks knows.

The imitations follow the vendor's documentation. They prove nothing about Databricks.
"""

import itertools
import json
import re
from functools import cache

import pyarrow as pa

from sentry_dagster.model.names import TableName
from tests.support.standin.catalog import GROUP, SYSTEM_TABLES, USER, Catalog, SqlError

PART = r"(?:`(?:[^`]|``)+`|\w+)"
NAME = rf"{PART}(?:\.{PART}){{0,2}}"
TEXT = r"(?:'(?:[^'\\]|\\.)*'|:\w+)"
HISTORY = """version bigint, timestamp timestamp, userName string, operation string,
    operationParameters map<string, string>, job struct<jobId: string, jobName: string>,
    userMetadata string"""
DETAIL = """format string, id string, name string, location string, partitionColumns array<string>,
    clusteringColumns array<string>, sizeInBytes bigint, properties map<string, string>"""
EVENTS = """timestamp timestamp, event_type string, details string,
    origin struct<update_id: string, flow_name: string>"""
RESERVED = ("comment", "owner", "provider", "location")


@cache
def _schema(columns):
    from pyspark.sql.types import StructType

    return StructType.fromDDL(columns)


class Answer:
    """An imitated result, with the two methods of a DataFrame that fetch one."""

    def __init__(self, rows, columns):
        self._schema = _schema(columns)
        names = self._schema.names
        self._rows = [r if isinstance(r, dict) else dict(zip(names, r, strict=True)) for r in rows]

    def collect(self):
        return [tuple(row.values()) for row in self._rows]

    def toArrow(self):
        from pyspark.sql.pandas.types import to_arrow_schema

        return pa.Table.from_pylist(self._rows, to_arrow_schema(self._schema, timezone="UTC"))


class Engine:
    """Has the `sql` method of a SparkSession, so it can stand where one is expected."""

    def __init__(self, spark):
        self.spark, self.conf = spark, spark.conf
        self.catalog = Catalog(spark)
        self._views = itertools.count()
        self._statements = {
            rf"DESCRIBE HISTORY ({NAME})(?: LIMIT (\d+))?": self._history,
            rf"DESCRIBE DETAIL ({NAME})": self._detail,
            rf"DESCRIBE (?:TABLE )?EXTENDED ({NAME}\.{PART}) AS JSON": self._describe,
            rf"RESTORE (?:TABLE )?({NAME}) (?:TO )?VERSION AS OF (\d+)": self._restore,
            rf"OPTIMIZE ({NAME})": self._optimize,
            rf"CREATE (OR REPLACE )?TABLE ({NAME}) (SHALLOW|DEEP) CLONE ({NAME})"
            r"(?: VERSION AS OF (\d+))?(?: TBLPROPERTIES\s*(\(.*\)))?": self._clone,
            rf"ALTER (?:TABLE|VIEW) ({NAME})(?: ALTER COLUMN ({PART}))?"
            r" (SET|UNSET) TAGS\s*\((.*)\)": self._tags,
        }
        self._relations = {
            rf"(?:{PART}\.)?`?(?:information_schema|access)`?\.`?(\w+)`?": self._system_table,
            rf"table_changes\(({TEXT}), (\d+), (\d+)\)": self._changes,
            rf"event_log\(TABLE\(({NAME})\)\)": self._event_log,
            rf"({NAME}) VERSION AS OF \d+": self._time_travel,
            r"current_user\(\)": lambda match, args: f"'{USER}'",
            r"is_account_group_member\((\w+)\)": lambda match, args: f"{match[1]} = '{GROUP}'",
        }

    def sql(self, statement, args=None):
        bare = re.sub(r"^\s*(/\*.*?\*/\s*)*", "", statement, flags=re.S).rstrip("; \n")
        for pattern, imitate in self._statements.items():
            if match := re.fullmatch(pattern.replace(" ", r"\s+"), bare, re.I | re.S):
                return imitate(*match.groups()) or Answer([], "done string")
        for pattern, replace in self._relations.items():
            # The first branch passes over text literals.
            statement = re.sub(
                rf"{TEXT}|(?<![\w`.])(?P<relation>{pattern})",
                lambda m, p=pattern, r=replace: (
                    r(re.match(p, m[0], re.I), args) if m["relation"] else m[0]
                ),
                statement,
                flags=re.I,
            )
        return self.spark.sql(statement, args=args or None)

    def _view(self, rows, columns):
        """Through Arrow, which needs no Python worker."""
        name = f"imitated_{next(self._views)}"
        frame = self.spark.createDataFrame(Answer(rows, columns).toArrow(), _schema(columns))
        frame.createOrReplaceTempView(name)
        return name

    def _history(self, name, limit):
        table, rows = TableName(name), []
        log = self.catalog.log(table)
        for version in reversed(range(log.size())[-int(limit or 0) :]):
            entry, parameters = log.entry(version), {}
            if "TABLE" in (operation := entry.operation()):
                parameters["properties"] = json.dumps(dict(entry.definition().properties()))
            at = self.catalog.committed(table, version)
            rows.append((version, at, USER, operation, parameters, None, entry.note()))
        return Answer(rows, HISTORY)

    def _properties(self, table):
        return {k: v for k, v in self.catalog.properties(table).items() if k not in RESERVED}

    def _detail(self, name):
        table = TableName(name)
        log = self.catalog.log(table)
        layout = [self.catalog.layout(table, kind) for kind in ("identity", "cluster_by")]
        size = 100 * log.latest().rows().size()
        location = self.catalog.facts[table].get("storage_path")
        row = ("delta", log.id(), table, location, *layout, size, self._properties(table))
        return Answer([row], DETAIL)

    def _describe(self, name):
        """Everything but the columns, which the backend has Spark itself describe."""
        table = TableName(name)
        kind = self.catalog.type(table)
        if kind == "VIEW":
            self.spark.table(table.sql)  # It fails if a table that it reads is missing.
        described = dict(
            zip(("catalog_name", "schema_name", "table_name"), table.parts, strict=True)
        )
        described |= {
            "type": kind,
            "created_time": str(self.catalog.created(table) or ""),
            "owner": self.catalog.facts[table].get("owner", USER),
            "provider": None if kind == "VIEW" else "delta",
            "comment": self.catalog.properties(table).get("comment"),
            "table_properties": self._properties(table),
            "partition_columns": self.catalog.layout(table, "identity"),
            "clustering_columns": self.catalog.layout(table, "cluster_by"),
        }
        present = {key: value for key, value in described.items() if value}
        return Answer([(json.dumps(present),)], "json_metadata string")

    def _restore(self, name, version):
        log = self.catalog.log(TableName(name))
        log.copy(log.read(int(version)), "RESTORE")

    def _optimize(self, name):
        log = self.catalog.log(TableName(name))
        log.copy(log.latest(), "OPTIMIZE")

    def _clone(self, replace, name, depth, source_name, version, properties):
        table, source = TableName(name), TableName(source_name)
        log, shallow = self.catalog.log(source), depth.upper() == "SHALLOW"
        self._refuse_if_masked(source)
        if shallow and self.catalog.type(source).endswith("SHALLOW_CLONE"):
            raise SqlError(f"[CANNOT_SHALLOW_CLONE_NESTED] {source.sql} is a shallow clone.")
        if self.catalog.exists(table) and not replace:
            raise SqlError(f"[TABLE_OR_VIEW_ALREADY_EXISTS] {table.sql} already exists.")
        cloned = log.read(int(version)) if version else log.latest()
        if properties:
            scratch = TableName("system.imitated.clone")
            self.catalog.put(scratch, self.spark._jvm.Log()).copy(cloned, "CLONE")
            self.spark.sql(f"ALTER TABLE {scratch.sql} SET TBLPROPERTIES {properties}")
            cloned = self.catalog.log(scratch).latest()
        if not self.catalog.exists(table):
            self.catalog.put(table, self.spark._jvm.Log())
        self.catalog.log(table).copy(cloned, "CLONE")
        self.catalog.facts[table]["type"] = "MANAGED_SHALLOW_CLONE" if shallow else "MANAGED"

    def _tags(self, name, column, verb, listed):
        table = TableName(name)
        self.catalog.relation(table)
        tags = self.catalog.tags[table, column and column.strip("`").replace("``", "`")]
        literals = ", ".join(re.findall(TEXT, listed))
        texts = self.spark.sql(f"SELECT array({literals})").collect()[0][0]
        if verb.upper() == "SET":
            tags.update(zip(texts[::2], texts[1::2], strict=True))
        else:
            for tag in texts:
                tags.pop(tag, None)

    def _system_table(self, match, args):
        view = match[1].lower()
        if view not in SYSTEM_TABLES:
            return match[0]
        return self._view(self.catalog.system_rows(view), SYSTEM_TABLES[view])

    def _event_log(self, match, args):
        return self._view(self.catalog.events[TableName(match[1])], EVENTS)

    def _time_travel(self, match, args):
        self._refuse_if_masked(TableName(match[1]))
        return match[0]

    def _refuse_if_masked(self, table):
        if self.catalog.facts[table].get("masked"):
            raise SqlError(
                "[COLUMN_MASKS_FEATURE_NOT_SUPPORTED.TIME_TRAVEL] "
                f"Column mask policies for {table.sql} are not supported: time travel."
            )

    def _changes(self, match, args):
        """Each commit's net effect, as deletes and inserts."""
        table = TableName(self.spark.sql(f"SELECT {match[1]}", args=args or None).collect()[0][0])
        log, selects = self.catalog.log(table), []
        for version in range(int(match[2]), int(match[3]) + 1):
            properties = log.read(version).definition().properties()
            if properties.get("delta.enableChangeDataFeed") != "true":
                raise SqlError(f"[DELTA_MISSING_CHANGE_DATA] Not recorded for version {version}.")
            sides = {"delete": (version - 1, version), "insert": (version, version - 1)}
            for change, versions in sides.items():
                rows = TableName(f"system.imitated.changes_{next(self._views)}")
                self.catalog.put(rows, log.surplus(*versions))
                selects.append(
                    f"SELECT *, '{change}' _change_type, {version}L _commit_version FROM {rows}"
                )
        lost = self.catalog.facts[table].get("feed_loses", "false")
        return f"(SELECT * FROM ({' UNION ALL '.join(selects)}) WHERE NOT ({lost}))"
