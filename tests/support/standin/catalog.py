"""What Unity Catalog would know: read from Spark's catalog, or told to it by a test."""

import json
from collections import defaultdict
from datetime import UTC, datetime, timedelta

from sentry_dagster.model.names import TableName

USER = "deployer@example.com"
GROUP = "account users"

_TABLE = "table_catalog string, table_schema string, table_name string"
_TAGGED = "catalog_name string, schema_name string, table_name string"
_CONSTRAINT = "constraint_catalog string, constraint_schema string, constraint_name string"
_GRANT = "grantee string, privilege_type string"
_LINEAGE = """
    workspace_id string, entity_type string, entity_id string, created_by string,
    source_table_full_name string, source_path string, source_type string,
    target_table_full_name string, target_path string, target_type string,
    event_time timestamp, event_date date, direct_access boolean,
    entity_metadata struct<
        job_info: struct<job_id: string, job_run_id: string>,
        dlt_pipeline_info: struct<dlt_pipeline_id: string, dlt_update_id: string>,
        notebook_id: string, dashboard_id: string, legacy_dashboard_id: string,
        sql_query_id: string, genie_space_id: string, alert_id: string>"""

SYSTEM_TABLES = {
    "tables": f"""{_TABLE}, table_type string, table_owner string, comment string,
        created timestamp, last_altered timestamp, data_source_format string,
        storage_path string""",
    "table_tags": f"{_TAGGED}, tag_name string, tag_value string",
    "column_tags": f"{_TAGGED}, column_name string, tag_name string, tag_value string",
    "table_constraints": f"{_CONSTRAINT}, {_TABLE}, constraint_type string",
    "key_column_usage": f"""{_CONSTRAINT}, {_TABLE}, column_name string, ordinal_position int,
        position_in_unique_constraint int""",
    "referential_constraints": f"""{_CONSTRAINT}, unique_constraint_catalog string,
        unique_constraint_schema string, unique_constraint_name string""",
    "schemata": "catalog_name string, schema_name string, schema_owner string",
    "schema_privileges": f"catalog_name string, schema_name string, {_GRANT}",
    "table_privileges": f"{_TABLE}, {_GRANT}",
    "audit": """service_name string, request_params map<string, string>, event_time timestamp,
        event_date date""",
    "table_lineage": _LINEAGE,
    "column_lineage": f"{_LINEAGE}, source_column_name string, target_column_name string",
}


class SqlError(Exception):
    """A statement failed, with the text that a warehouse would send."""


class Catalog:
    def __init__(self, spark):
        self.spark = spark
        self._relations = spark._jvm.MemoryCatalog.RELATIONS
        self._relations.clear()
        spark._jvm.MemoryTable.SCANNED.removeAllElements()
        self.facts = defaultdict(dict)
        """By table: `type`, `owner`, `storage_path`, `masked` (columns), `entry` (REST fields),
        and `feed_loses` (a condition on the rows that its change feed leaves out)."""
        self.tags = defaultdict(dict)
        """By (table, column); the column is None for the table's own."""
        self.rows = defaultdict(list)
        """Rows of the lineage tables, the `_privileges` views, `schemata` and `audit`."""
        self.events = defaultdict(list)
        """By table, the rows of its pipeline's event log."""
        self.age = {}
        """By (table, version), how much earlier the commit should seem to have been."""

    def _key(self, table):
        return self.spark._jvm.java.util.ArrayList(("main", "default", *table.parts)[-3:])

    def names(self):
        return sorted(TableName.of(*key) for key in self._relations.keySet().toArray())

    def exists(self, table):
        return self._relations.containsKey(self._key(table))

    def relation(self, table):
        if not self.exists(table):
            raise SqlError(
                f"[TABLE_OR_VIEW_NOT_FOUND] The table or view {table.sql} cannot be found."
            )
        return self._relations.get(self._key(table))

    def is_view(self, table):
        return self.relation(table).getClass().getSimpleName() == "View"

    def type(self, table):
        return self.facts[table].get("type", "VIEW" if self.is_view(table) else "MANAGED")

    def log(self, table):
        if self.type(table) in ("VIEW", "MATERIALIZED_VIEW"):
            raise SqlError(f"[EXPECT_TABLE_NOT_VIEW.NO_ALTERNATIVE] {table.sql} is a view.")
        return self.relation(table)

    def put(self, table, log):
        self._relations.put(self._key(table), log)
        return log

    def definition(self, table):
        return self.relation(table).latest().definition()

    def properties(self, table):
        source = self.relation(table) if self.is_view(table) else self.definition(table)
        return dict(source.properties())

    def layout(self, table, kind):
        """The columns of the `identity` (partition) or `cluster_by` transforms."""
        transforms = [] if self.is_view(table) else self.definition(table).partitioning()
        return [r.fieldNames()[0] for t in transforms if t.name() == kind for r in t.references()]

    def primary_key(self, table):
        for constraint in [] if self.is_view(table) else self.definition(table).constraints():
            if constraint.getClass().getSimpleName() == "PrimaryKey":
                return constraint.name(), [c.fieldNames()[0] for c in constraint.columns()]
        return None, []

    def keys(self, table):
        """The name, columns and parent of each key. A primary key has no parent."""
        constraint, columns = self.primary_key(table)
        if constraint:
            yield constraint, columns, None
        for key in [] if self.is_view(table) else self.definition(table).constraints():
            if key.getClass().getSimpleName() == "ForeignKey":
                parent = key.referencedTable()
                parts = (table.parts[0], *parent.namespace(), parent.name())[-3:]
                yield key.name(), [c.fieldNames()[0] for c in key.columns()], TableName.of(*parts)

    def entry(self, name):
        """What the REST API says of a table, or None."""
        table = TableName.of(*name.split("."))
        if not self.exists(table):
            return None
        entry = {"full_name": name, "table_id": name, "table_type": self.type(table)}
        entry["columns"] = [] if self.is_view(table) else self._columns(table)
        constraint, columns = self.primary_key(table)
        if constraint:
            key = {"name": constraint, "child_columns": columns}
            entry["table_constraints"] = [{"primary_key_constraint": key}]
        return entry | {"properties": self.properties(table)} | self.facts[table].get("entry", {})

    def _columns(self, table):
        from pyspark.sql.types import StructType

        columns = []
        for field in StructType.fromJson(json.loads(self.definition(table).schema().json())):
            declared = field.metadata.get("__CHAR_VARCHAR_TYPE_STRING")
            text = declared or field.dataType.simpleString()
            columns.append({"name": field.name, "type_text": text})
        return columns

    def system_rows(self, view):
        """A system table's rows as they stand: dicts, or tuples in the order of its columns."""
        if view.endswith(("_lineage", "_privileges", "schemata", "audit")):
            return self.rows[view]
        return [row for table in self.names() for row in self._rows_about(table, view)]

    def _rows_about(self, table, view):
        name, facts = table.parts, self.facts[table]
        match view:
            case "tables":
                kind, comment = self.type(table), self.properties(table).get("comment")
                created = self.created(table)
                rest = (created, created, "DELTA", facts.get("storage_path"))
                yield (*name, kind, facts.get("owner", USER), comment, *rest)
            case "table_tags":
                yield from ((*name, *tag) for tag in self.tags[table, None].items())
            case "column_tags":
                for (tagged, column), tags in self.tags.items():
                    if tagged == table and column:
                        yield from ((*name, column, *tag) for tag in tags.items())
            case "table_constraints":
                for key, _, parent in self.keys(table):
                    yield (*name[:2], key, *name, "FOREIGN KEY" if parent else "PRIMARY KEY")
            case "key_column_usage":
                for key, columns, parent in self.keys(table):
                    for at, column in enumerate(columns, 1):
                        yield (*name[:2], key, *name, column, at, parent and at)
            case "referential_constraints":
                for key, _, parent in self.keys(table):
                    if parent:
                        yield (*name[:2], key, *parent.parts[:2], self.primary_key(parent)[0])

    def created(self, table):
        return None if self.is_view(table) else self.committed(table, 0)

    def committed(self, table, version):
        millis = self.relation(table).entry(version).millis()
        return datetime.fromtimestamp(millis / 1000, UTC) - self.age.get(
            (table, version), timedelta()
        )
