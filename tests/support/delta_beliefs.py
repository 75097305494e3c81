"""What the code believes about Spark and Delta Lake, on Databricks and elsewhere alike.

A test module subclasses `DeltaBeliefs`, and gives the fixtures `site` (see `backend_contract.py`,
with `sql` besides) and `table`: `id int NOT NULL COMMENT 'key', v string`, two rows at version 1.
"""

import pytest

from sentry_dagster.backends.spark.runner import StatementError
from sentry_dagster.errors import VersionUnavailableError
from sentry_dagster.model.diff import DiffOptions
from sentry_dagster.model.names import TableName
from sentry_dagster.model.spark_sql import literal

BY_ID = DiffOptions(keys=("id",))


def set_property(table, name, value):
    return f"ALTER TABLE {table.sql} SET TBLPROPERTIES ('{name}' = '{value}')"


class DeltaBeliefs:
    def test_the_session_settings_take_effect(self, site):
        assert site.sql("SELECT current_timezone() AS zone") == [{"zone": "UTC"}]
        with pytest.raises(StatementError) as raised:
            site.sql("SELECT 9223372036854775807L + id FROM range(2)")
        assert "ARITHMETIC_OVERFLOW" in raised.value.error_class

    def test_an_escaped_literal_and_a_bound_value_come_back_whole(self, site):
        text = "it's a\\b\n${x} é"
        rows = site.backend.runner.rows(f"SELECT {literal(text)} AS a, :text AS b", {"text": text})
        assert rows == [{"a": text, "b": text}]

    def test_a_table_in_a_missing_schema_is_absent(self, site, table):
        assert site.backend.snapshot(TableName.of(table.parts[0], table.parts[2], "t")) is None

    def test_a_temporary_view_describes_an_old_version_exactly(self, site, table):
        old = site.backend.snapshot(table)
        site.sql(f"ALTER TABLE {table.sql} ADD COLUMNS (w int)")
        columns = [(c.name, c.nullable, c.comment) for c in site.backend.schema(old).columns]
        assert columns == [("id", False, "key"), ("v", True, None)]

    def test_partitions_properties_and_size_are_described(self, site):
        name = site.name("t")
        site.sql(
            f"CREATE TABLE {name.sql} PARTITIONED BY (p) TBLPROPERTIES ('a' = 'b') "
            "AS SELECT 1 id, 2 p"
        )
        described = site.backend.describe(name)
        assert (described.partition_by, described.properties["a"]) == (("p",), "b")
        assert site.backend.size(site.backend.snapshot(name)) > 0

    def test_a_version_beyond_the_retention_is_refused_in_a_known_class(self, site, table):
        old = site.backend.snapshot(table)
        site.sql(
            set_property(table, "delta.deletedFileRetentionDuration", "interval 1 second"),
            f"DELETE FROM {table.sql}",
        )
        with pytest.raises(VersionUnavailableError):
            site.backend.verify_restorable(old)

    def test_the_change_feed_gives_the_same_answer_as_a_full_diff(self, site, table):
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

    def test_a_view_has_no_version_and_can_be_profiled(self, site, table):
        view = site.name("view")
        site.sql(f"CREATE VIEW {view.sql} AS SELECT * FROM {table.sql}")
        snapshot = site.backend.snapshot(view)
        assert (snapshot.version, site.backend.profile(snapshot, BY_ID).rows) == (None, 2)

    def test_a_change_of_properties_is_upkeep(self, site, table):
        site.sql(set_property(table, "a", "b"))
        last, write = site.backend.history(site.backend.snapshot(table), 2)
        assert (last.upkeep, write.upkeep) == (True, False)

    def test_an_overwrite_takes_user_metadata_and_keeps_not_null(self, site, table):
        staged = site.name("staged")
        site.sql(f"CREATE TABLE {staged.sql} AS SELECT 5 AS id, 'e' AS v")
        sides = site.backend.snapshot(staged), table, site.backend.snapshot(table)
        published = site.backend.publish(*sides, "a1")
        (commit,) = site.backend.history(published, 1)
        assert (commit.operation, commit.assessment) == ("WRITE", "a1")
        assert not site.backend.schema(published).column("id").nullable

    def test_the_length_of_text_is_described(self, site):
        name = site.name("t")
        site.sql(f"CREATE TABLE {name.sql} (a varchar(3), b array<char(2)>)")
        a, b = site.backend.schema(site.backend.snapshot(name)).columns
        assert (str(a.type.declared), str(b.type.element.declared)) == ("varchar(3)", "char(2)")
