"""Tables with the features that Databricks turns on."""

from itertools import pairwise

import duckdb
import pyarrow as pa
import pytest
from deltalake import DeltaTable

from sentry_dagster.backends.delta import DeltaBackend
from sentry_dagster.backends.local.backend import reading
from sentry_dagster.errors import ConfigError, ReadError, VersionUnavailableError
from sentry_dagster.model.diff import DiffOptions
from sentry_dagster.model.names import TableName
from tests.support.delta_log import HandWritten, field, struct_of
from tests.support.lake import arrow

TABLE, BY_ID = TableName("t"), DiffOptions(keys=("id",))


@pytest.fixture
def backend(tmp_path):
    return DeltaBackend(str(tmp_path))


def rows(backend, table=TABLE, version=None):
    source = backend.source(backend.snapshot(table, version))
    with reading([source]) as session:
        query = source.named(session)
        session.lock(source.paths())
        return session.rows(f"{query} ORDER BY 1")


def diff(backend, old, new, options=BY_ID):
    return backend.compare(backend.snapshot(TABLE, old), backend.snapshot(TABLE, new), options).diff


def test_a_new_collation_or_a_shorter_varchar_is_a_schema_change(backend, tmp_path):
    tags = {"type": "array", "elementType": "string", "containsNull": True}
    table = HandWritten(tmp_path / "t")
    for size, collations in ((10, {}), (5, {"tags.element": "spark.UTF8_LCASE"})):
        name = field("name", "string") | {
            "metadata": {"__CHAR_VARCHAR_TYPE_STRING": f"varchar({size})"}
        }
        listed = field("tags", tags) | {"metadata": {"__COLLATIONS": collations}}
        table.commit(table.metadata(field("id", "long"), name, listed))
    assert {(c.kind, c.column, c.severity.name) for c in diff(backend, 0, 1).schema} == {
        ("type_changed", "name", "BREAKING"),
        ("collation_changed", "tags.element", "BREAKING"),
    }
    old, new = (backend.profile(backend.snapshot(TABLE, n), BY_ID) for n in (0, 1))
    assert old.digest != new.digest


@pytest.fixture
def deleted(tmp_path):
    """Ids 0 to 5 in two files. Version 1 deletes id 4, and version 2 id 5 in its place."""
    table = HandWritten(tmp_path / "t", "deletionVectors")
    files = [table.add(pa.table({"id": ids})) for ids in ([0, 1, 2], [3, 4, 5])]
    table.commit(table.metadata(field("id", "long"), enableDeletionVectors="true"), *files)
    table.commit(*(first := table.delete(files[1], 1)))
    table.commit(*table.delete(first[1], 2))
    return table


@pytest.mark.usefixtures("deleted")
def test_a_file_with_another_deletion_vector_is_another_file(backend):
    assert rows(backend, version=1) == [(0,), (1,), (2,), (3,), (5,)]
    samples = diff(backend, 1, 2).samples
    assert [(s.kind, s.key["id"]) for s in samples] == [("removed", "5"), ("added", "4")]


@pytest.mark.usefixtures("deleted")
@pytest.mark.parametrize("version", [0, 1])
def test_a_restore_brings_back_deleted_rows(backend, version):
    backend.restore(backend.snapshot(TABLE, version), backend.snapshot(TABLE))
    assert rows(backend) == rows(backend, version=version)


def test_files_of_one_name_keep_their_own_deletion_vectors(backend, tmp_path):
    table, files = HandWritten(tmp_path / "t", "deletionVectors"), []
    for start, folder in ((0, "a"), (2, "b"), (4, "b/a")):
        added = table.add(pa.table({"id": [start, start + 1]}))
        (table.folder / folder).mkdir()
        (table.folder / added["add"]["path"]).rename(table.folder / folder / "part.parquet")
        files.append({"add": added["add"] | {"path": f"{folder}/part.parquet"}})
    table.commit(table.metadata(field("id", "long")), *files)
    table.commit(*table.delete(files[1], 0), *table.delete(files[2], 0))
    table.commit(*table.delete(files[0], 1))
    assert rows(backend) == [(0,), (3,), (5,)]
    assert [(s.kind, s.key["id"]) for s in diff(backend, 1, 2).samples] == [("removed", "1")]


def test_a_folder_is_not_taken_for_the_one_that_its_name_spells_as_a_url(backend, tmp_path):
    for name in ("t%5f", "t_"):
        table = HandWritten(tmp_path / name)
        table.commit(table.metadata(field("id", "long")))
    with pytest.raises(ConfigError, match="no %"):
        backend.snapshot(TableName("`t%5f`"))


def test_a_deleted_row_is_no_duplicate_of_its_replacement(backend, deleted):
    deleted.commit(deleted.add(pa.table({"id": [5, 4]})))
    assert diff(backend, 2, 3).keys.examples == ({"id": "4"},)


def test_a_damaged_deletion_vector_is_an_error_and_brings_no_row_back(backend, deleted):
    for vector in deleted.folder.glob("*.bin"):
        stored = vector.read_bytes()
        vector.write_bytes(stored[:-5] + b"\7" + stored[-4:])
    with pytest.raises(ReadError, match=r"deletion_vector_.* is damaged"):
        rows(backend)


@pytest.mark.parametrize("checkpoint", [False, True])
def test_a_deletion_vector_that_the_protocol_lacks_is_refused_while_it_lasts(
    backend, tmp_path, checkpoint
):
    table = HandWritten(tmp_path / "t")
    added = table.add(pa.table({"id": [0, 1]}))
    table.commit(table.metadata(field("id", "long")), added)
    table.commit(*(deletion := table.delete(added, 0)))
    if checkpoint:
        DeltaTable(table.folder).create_checkpoint()
    with pytest.raises(ReadError, match="t@v1 has deletion vectors, but its protocol"):
        rows(backend)
    table.commit({"remove": deletion[1]["add"]}, added)
    assert rows(backend) == rows(backend, version=0) == [(0,), (1,)]


def test_a_vacuumed_deletion_vector_makes_its_version_unavailable(backend, deleted):
    for vector in deleted.folder.glob("*.bin"):
        vector.unlink()
    with pytest.raises(VersionUnavailableError, match="deletion_vector"):
        rows(backend, version=1)


@pytest.fixture
def mapped(tmp_path):
    """Version 1 renames a field, and drops `v` and adds another of that name."""
    table = HandWritten(tmp_path / "t", "columnMapping")

    def schema(inner, v):
        items = {
            "type": "array",
            "elementType": struct_of(field(inner, "long", "col-x", 5)),
            "containsNull": True,
        }
        fields = (
            field("id", "long", "col-a", 1),
            field("day", "date", "col-b", 2),
            field("items", items, "col-c", 3),
        )
        settings = {"columnMapping.mode": "name", "columnMapping.maxColumnId": "6"}
        return table.metadata(*fields, v, partition_by=["day"], **settings)

    data = pa.table({"col-a": [1], "col-c": [[{"col-x": 7}, None]], "col-d": ["old"]})
    table.commit(
        schema("x", field("v", "string", "col-d", 4)), table.add(data, **{"col-b": "2024-02-29"})
    )
    table.commit(schema("y", field("v", "string", "col-e", 6)))


@pytest.mark.usefixtures("mapped")
def test_mapped_columns_are_read_by_their_physical_names(backend):
    ((_, day, items, v),) = rows(backend)
    assert (str(day), items, v) == ("2024-02-29", [{"y": 7}, None], None)
    assert diff(backend, 0, 1).columns["v"].changed == 1


@pytest.mark.usefixtures("mapped")
def test_a_mapped_table_can_be_published(backend):
    backend.publish(backend.snapshot(TABLE, 0), TableName("u"), None, "a1")
    assert rows(backend, TableName("u")) == rows(backend, version=0)


def test_columns_mapped_by_id_ignore_the_names_in_the_file(backend, tmp_path):
    table = HandWritten(tmp_path / "t", "columnMapping")
    schema = pa.schema([pa.field("other", pa.int64(), metadata={"PARQUET:field_id": "1"})])
    settings = {"columnMapping.mode": "id", "columnMapping.maxColumnId": "1"}
    table.commit(
        table.metadata(field("id", "long", "col-a", 1), **settings),
        table.add(pa.table([[7]], schema)),
    )
    assert rows(backend) == [(7,)]


def test_old_files_are_read_in_the_widened_type_and_with_new_fields(backend, tmp_path):
    table = HandWritten(tmp_path / "t", "typeWidening")
    before = field("id", "integer"), field("s", struct_of(field("a", "integer")))
    after = field("id", "long"), field("s", struct_of(field("b", "string"), field("a", "long")))
    table.commit(table.metadata(*before), table.add(arrow("select 1 id, {a: 2} s")))
    table.commit(
        table.metadata(*after), table.add(arrow("select 9876543210 id, null::struct(a bigint) s"))
    )
    assert rows(backend) == [(1, {"b": None, "a": 2}), (9876543210, None)]
    assert diff(backend, 0, 1).rows.unchanged == 1


def test_variants_are_compared(backend, tmp_path):
    table = HandWritten(tmp_path / "t", "variantType")
    added = []
    for name, cells in (("a", "{a: 1, b: 2}"), ("b", "{b: 2, a: 1}"), ("c", "{a: 1, b: 3}")):
        path = table.folder / f"{name}.parquet"
        with duckdb.connect() as connection:
            connection.execute(f"copy (select 1::bigint id, {cells}::variant v) to '{path}'")
        added.append(table.added(path, 1))
    table.commit(table.metadata(field("id", "long"), field("v", "variant")), added[0])
    for old, new in pairwise(added):
        table.commit({"remove": old["add"]}, new)
    assert [diff(backend, 0, version).rows.changed for version in (1, 2)] == [0, 1]


@pytest.mark.parametrize(
    "value",
    [
        "'a/b %20 it''s'",
        "'007'",
        "null::text",
        "true",
        "1.50::decimal(5, 2)",
        "-0.1::float",
        "date '0001-01-01'",
        "timestamptz '2024-03-31 01:30:00.000001Z'",
        "timestamp '2024-03-31 02:30:00'",
    ],
)
def test_partition_values_keep_their_type(lake, value):
    lake.write(f"select 1 id, {value} p", "partitioned", partition_by=["p"])
    lake.write(f"select 1 id, {value} p", "plain")
    backend = DeltaBackend(str(lake.folder / "lake"))
    assert rows(backend, TableName("partitioned")) == rows(backend, TableName("plain"))


@pytest.mark.parametrize("feature", ["catalogManaged", "someFutureFeature"])
def test_a_feature_that_cannot_be_read_is_refused_by_name(backend, tmp_path, feature):
    table = HandWritten(tmp_path / "t", feature)
    table.commit(table.metadata(field("id", "long")))
    with pytest.raises(ReadError, match=feature):
        rows(backend)
