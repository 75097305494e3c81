"""The backend contract, and each belief about Databricks, against a real workspace.

    SENTRY_LIVE_SCHEMA=catalog.scratch DATABRICKS_WAREHOUSE_ID=... pytest -m live

Credentials come from unified authentication. A failure here names a belief that is wrong.
"""

import os
from contextlib import closing

import pytest

from sentry_dagster.backends.spark.grants import has_privilege
from sentry_dagster.backends.spark.runner import StatementError
from sentry_dagster.errors import RefusedError, VersionUnavailableError
from sentry_dagster.lineage.databricks import UnityCatalogLineage
from sentry_dagster.lineage.databricks_sql import Window, notebook_paths
from sentry_dagster.model.diff import DiffOptions
from sentry_dagster.model.names import TableName
from sentry_dagster.model.spark_sql import literal
from tests.support.backend_contract import BackendContract, DiffCases, VersionedContract
from tests.support.live import LiveSite

pytestmark = pytest.mark.live

BY_ID = DiffOptions(keys=("id",))


def given(variable, what):
    return os.environ.get(variable) or pytest.skip(f"Set {variable} to {what}.")


@pytest.fixture
def site():
    with closing(LiveSite(given("SENTRY_LIVE_SCHEMA", "a schema for scratch tables"))) as site:
        yield site


@pytest.fixture
def table(site):
    """Two rows at version 1, with a declared key."""
    name = site.name("t")
    site.sql(
        f"CREATE TABLE {name.sql} (id int NOT NULL COMMENT 'key', v string, PRIMARY KEY (id))",
        f"INSERT INTO {name.sql} VALUES (1, 'a'), (2, 'b')",
    )
    return name


def set_property(table, name, value):
    return f"ALTER TABLE {table.sql} SET TBLPROPERTIES ('{name}' = '{value}')"


class TestCases(DiffCases):
    pass


class TestContract(BackendContract, VersionedContract):
    pass


def test_the_session_settings_take_effect(site):
    assert site.sql("SELECT current_timezone() AS zone") == [{"zone": "UTC"}]
    with pytest.raises(StatementError) as raised:
        site.sql("SELECT 9223372036854775807L + id FROM range(2)")
    assert "ARITHMETIC_OVERFLOW" in raised.value.error_class


def test_an_escaped_literal_and_a_bound_value_come_back_whole(site):
    text = "it's a\\b\n${x} é"
    rows = site.backend.runner.rows(f"SELECT {literal(text)} AS a, :text AS b", {"text": text})
    assert rows == [{"a": text, "b": text}]


def test_a_table_in_a_missing_schema_is_absent(site, table):
    assert site.backend.snapshot(TableName.of(table.parts[0], table.parts[2], "t")) is None


def test_the_creation_time_outlives_a_replace_and_not_a_drop(site, table):
    first = site.backend.snapshot(table)
    site.sql(f"CREATE OR REPLACE TABLE {table.sql} AS SELECT 1 AS id")
    assert site.backend.snapshot(table).follows(first)
    site.sql(f"DROP TABLE {table.sql}", f"CREATE TABLE {table.sql} AS SELECT 1 AS id")
    assert site.backend.snapshot(table).identity != first.identity


def test_a_temporary_view_describes_an_old_version_exactly(site, table):
    old = site.backend.snapshot(table)
    site.sql(f"ALTER TABLE {table.sql} ADD COLUMNS (w int)")
    columns = [(c.name, c.nullable, c.comment) for c in site.backend.schema(old).columns]
    assert columns == [("id", False, "key"), ("v", True, None)]


def test_the_lengths_and_collations_of_text_are_described(site):
    name = site.name("t")
    site.sql(f"CREATE TABLE {name.sql} (a varchar(3), b string COLLATE UTF8_LCASE)")
    a, b = site.backend.schema(site.backend.snapshot(name)).columns
    assert (str(a.type.declared), b.type.collation) == ("varchar(3)", "UTF8_LCASE")


def test_the_rest_api_and_the_information_schema_both_give_the_key(site, table, monkeypatch):
    snapshot = site.backend.snapshot(table)
    assert site.backend.workspace.table(table)["table_constraints"]
    assert site.backend.schema(snapshot).primary_key == ("id",)
    monkeypatch.setattr(site.backend.workspace, "table", lambda name: None)
    assert site.backend.schema(snapshot).primary_key == ("id",)


def test_partitions_properties_and_size_are_described(site):
    name = site.name("t")
    site.sql(
        f"CREATE TABLE {name.sql} PARTITIONED BY (p) TBLPROPERTIES ('a' = 'b') AS SELECT 1 id, 2 p"
    )
    described = site.backend.describe(name)
    assert (described.partition_by, described.properties["a"]) == (("p",), "b")
    assert site.backend.size(site.backend.snapshot(name)) > 0


def test_a_change_of_properties_is_upkeep_and_history_names_the_writer(site, table):
    site.sql(set_property(table, "a", "b"))
    last, write = site.backend.history(site.backend.snapshot(table), 2)
    assert (last.upkeep, write.upkeep, write.user) == (True, False, site.backend.user())


def test_a_version_older_than_the_retention_is_refused_in_a_class_that_we_know(site, table):
    old = site.backend.snapshot(table)
    site.sql(
        set_property(table, "delta.deletedFileRetentionDuration", "interval 1 second"),
        f"DELETE FROM {table.sql}",
    )
    with pytest.raises(VersionUnavailableError):
        site.backend.verify_restorable(old)


def test_the_change_feed_gives_the_same_answer_as_a_full_diff(site, table):
    site.sql(set_property(table, "delta.enableChangeDataFeed", "true"))
    base = site.backend.snapshot(table)
    stored = site.backend.profile(base, BY_ID)
    site.sql(
        f"UPDATE {table.sql} SET id = 3 WHERE id = 1", f"INSERT INTO {table.sql} SELECT 2, 'c'"
    )
    live = site.backend.snapshot(table)
    fed, full = (site.backend.compare(base, live, BY_ID, known) for known in (stored, None))
    assert "change data feed" in fed.diff.notes[0]
    assert (fed.diff.rows, fed.candidate) == (full.diff.rows, full.candidate)


def test_an_overwrite_takes_user_metadata_and_keeps_the_key(site, table):
    staged = site.name("staged")
    site.sql(f"CREATE TABLE {staged.sql} AS SELECT 5 AS id, 'e' AS v")
    sides = site.backend.snapshot(staged), table, site.backend.snapshot(table)
    published = site.backend.publish(*sides, "a1")
    (commit,) = site.backend.history(published, 1)
    assert (commit.operation, commit.assessment) == ("WRITE", "a1")
    assert site.backend.schema(published).primary_key == ("id",)


def test_a_view_has_no_version_and_can_be_profiled(site, table):
    view = site.name("view")
    site.sql(f"CREATE VIEW {view.sql} AS SELECT * FROM {table.sql}")
    snapshot = site.backend.snapshot(view)
    assert (snapshot.version, site.backend.profile(snapshot, BY_ID).rows) == (None, 2)


def test_a_mask_refuses_time_travel_in_a_class_that_we_know(site, table):
    mask = f"{table}_mask"
    site.sql(f"CREATE FUNCTION {mask}(v string) RETURN '*'")
    try:
        site.sql(f"ALTER TABLE {table.sql} ALTER COLUMN v SET MASK {mask}")
        live = site.backend.snapshot(table)
        assert site.backend.profile(live, BY_ID).rows == 2
        with pytest.raises(RefusedError):
            site.backend.verify_restorable(live)
    finally:
        site.sql(f"DROP TABLE {table.sql}", f"DROP FUNCTION {mask}")


def test_owners_tags_and_privileges_are_in_the_information_schema(site, table):
    site.sql(f"ALTER TABLE {table.sql} ALTER COLUMN v SET TAGS ('sentry_live' = 'yes')")
    entity = lineage(site).describe([table])[table]
    assert (entity.owner, entity.column_tags) == (
        site.backend.user(),
        {"v": {"sentry_live": "yes"}},
    )
    assert has_privilege(site.backend.runner, "MODIFY", table)
    assert has_privilege(site.backend.runner, "CREATE TABLE", TableName.of(*table.parts[:2]))


def lineage(site):
    return UnityCatalogLineage(site.backend, Window(90, TableName("main.sentry_sandbox")), 100)


def test_lineage_names_the_readers_of_a_table(site):
    """Lineage arrives hours late, so this needs a table that was read before today."""
    table = TableName(given("SENTRY_LIVE_READ_TABLE", "a table that jobs or dashboards read"))
    provider = lineage(site)
    readers = provider.consumers([table])[table]
    assert provider.describe(readers)
    assert provider.column_edges([table])


def test_the_audit_log_gives_a_notebooks_path(site):
    id = given("SENTRY_LIVE_NOTEBOOK", "the id of a notebook that was attached before today")
    (row,) = site.sql(notebook_paths(Window(90, TableName("main.sentry_sandbox")), [id]))
    assert row["path"].startswith("/")


def test_a_materialized_view_has_a_marker_and_an_event_log(site):
    view = TableName(given("SENTRY_LIVE_VIEW", "your materialized view whose expectations failed"))
    assert site.backend.marker(view) == site.backend.marker(view) is not None
    assert site.backend.expectation_failures(site.backend.snapshot(view)) > 0


def test_a_marker_is_absent_or_moves_with_a_write(site, table):
    managed = site.name("managed")
    site.sql(
        f"CREATE TABLE {managed.sql} (id int, v string) "
        "TBLPROPERTIES ('delta.feature.catalogManaged' = 'supported')"
    )
    view = site.name("view")
    site.sql(f"CREATE VIEW {view.sql} AS SELECT * FROM {managed.sql}")
    for name, written in ((table, table), (managed, managed), (view, managed)):
        before = site.backend.marker(name)
        site.sql(f"INSERT INTO {written.sql} VALUES (3, 'c')")
        assert before is None or site.backend.marker(name) != before
