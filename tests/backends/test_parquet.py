"""A Parquet path is read whole and exactly, or refused."""

from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sentry_dagster.backends.local import engine
from sentry_dagster.errors import ConfigError, ReadError
from sentry_dagster.features.table_diff.workflow import diff
from sentry_dagster.model.diff import Tolerance

pytestmark = pytest.mark.slow


def write(file, **columns):
    file.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), file)
    return file


@pytest.mark.parametrize(
    ("name", "added"),
    [("b.PARQUET", 1), ("000000_0", 1), ("in/b.pq", 1), ("_temporary/b.parquet", 0), (".b", 0)],
)
def test_every_parquet_file_that_is_not_hidden_counts(tmp_path, name, added):
    base = write(tmp_path / "t/a.parquet", id=[1])
    write(tmp_path / "t" / name, id=[2])
    (tmp_path / "t/README").write_text("Not data.")
    assert diff(base, tmp_path / "t").rows.added == added


def test_a_partition_column_may_start_with_an_underscore(tmp_path):
    write(tmp_path / "t/_day=1/a.parquet", id=[1])
    assert list(diff(tmp_path / "t", tmp_path / "t").columns) == ["id", "_day"]


def test_linked_folders_are_read_and_a_loop_ends(tmp_path):
    base = write(tmp_path / "t/a.parquet", id=[1])
    (tmp_path / "t/more").symlink_to(write(tmp_path / "other/b.parquet", id=[2]).parent)
    (tmp_path / "t/loop").symlink_to(tmp_path / "t")
    assert diff(base, tmp_path / "t").rows.added == 1


def test_folders_above_a_table_are_not_its_columns(tmp_path):
    for run in (1, 2):
        write(tmp_path / f"run={run}/region=EU/a.parquet", id=[1])
    found = diff(tmp_path / "run=1", tmp_path / "run=2", keys="id")
    assert (list(found.columns), found.rows.unchanged) == (["id", "region"], 1)


@pytest.mark.parametrize(("inside", "column"), [("region=EU", "run"), ("run=2", "id")])
def test_a_folder_above_a_table_may_not_hide_a_column(tmp_path, inside, column):
    write(tmp_path / "run=1/t" / inside / "a.parquet", **{column: [7]})
    with pytest.raises(ConfigError, match="named like the column 'run'"):
        diff(tmp_path / "run=1/t", tmp_path / "run=1/t")


@pytest.mark.parametrize("folder", ["k=a=b", "k=a?b", "k=a\\b", "k=1/k=2"])
def test_a_partition_value_that_would_go_unread_is_refused(tmp_path, folder):
    write(tmp_path / folder / "a.parquet", id=[1])
    with pytest.raises(ConfigError, match="partition value"):
        diff(tmp_path, tmp_path)


def test_a_partition_value_is_typed_only_if_it_is_written_plainly(tmp_path):
    write(tmp_path / "a/n=1/hex=0x10/day=2024-1-1/end=inf/a.parquet", id=[1])
    write(tmp_path / "b/n=2/hex=0X10/day=2024-01-1/end=infinity/a.parquet", id=[1])
    found = diff(tmp_path / "a", tmp_path / "b", keys="id").columns
    assert [found[name].changed for name in ("n", "hex", "day", "end")] == [1, 1, 1, 1]
    assert found["n"].sum.candidate == "2"


def test_nanoseconds_are_cut_as_writers_of_microseconds_cut_them(tmp_path):
    def times(unit, values):
        local, instants = (pa.array(values, pa.timestamp(unit, zone)) for zone in (None, "UTC"))
        inner = pa.StructArray.from_arrays([local, instants], ["a", "b"], mask=local.is_null())
        nested = pa.ListArray.from_arrays(range(len(values) + 1), inner)
        return write(tmp_path / f"{unit}.parquet", local=local, instants=instants, nested=nested)

    sides = times("ns", [1999, -1, -1000, None]), times("us", [1, -1, -1, None])
    assert diff(*sides).rows.unchanged == 4


@pytest.mark.parametrize(("bound", "changed"), [(0.5, ["1"]), (Tolerance(rel=1e-9), ["2"])])
def test_a_tolerance_hides_no_digits_that_a_double_lacks(tmp_path, bound, changed):
    base = write(tmp_path / "a.parquet", id=[1, 2], v=[10**17 + 1, 3])
    wide = pa.array([Decimal(10**17 + 2), Decimal("3.5")], pa.decimal128(38, 20))
    candidate = write(tmp_path / "b.parquet", id=[1, 2], v=wide)
    samples = diff(base, candidate, keys="id", tolerance={"v": bound}).samples
    assert [sample.key["id"] for sample in samples] == changed


@pytest.mark.parametrize(
    ("first", "second"),
    [(2**53 + 1, 1.5), ([2**53 + 1], [1.5]), ({"a": 2**53 + 1}, {"a": 1.5}), (1, "1")],
)
def test_files_whose_types_would_lose_values_together_are_refused(tmp_path, first, second):
    write(tmp_path / "a.parquet", v=[first])
    write(tmp_path / "b.parquet", v=[second])
    with pytest.raises(ReadError, match="Write them all with one type"):
        diff(tmp_path, tmp_path)


def test_files_of_a_schema_that_grew_are_read_together(tmp_path):
    write(tmp_path / "a.parquet", id=pa.array([1], pa.int32()), s=[{"a": 1}], note=[None])
    write(tmp_path / "b.parquet", id=[2**40], s=[{"a": 1, "b": 2}], note=["x"], extra=[1])
    assert diff(tmp_path, tmp_path).rows.unchanged == 2


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"v": [Decimal(10**45)]}, "more than 38 digits"),
        ({"v": [[Decimal(10**45)]]}, "more than 38 digits"),
        ({"É": [1], "é": [2]}, "differ only in case"),
        ({"s": [{"É": 1, "é": 2}]}, "differ only in case"),
    ],
)
def test_a_file_in_which_a_change_could_hide_is_refused(tmp_path, columns, message):
    file = write(tmp_path / "a.parquet", **columns)
    with pytest.raises(ReadError, match=message):
        diff(file, file)


def test_a_file_that_is_written_during_its_diff_gives_no_answer(tmp_path, monkeypatch):
    base, candidate = (write(tmp_path / f"{name}.parquet", id=[1]) for name in "ab")
    assemble = engine.assemble
    monkeypatch.setattr(engine, "assemble", lambda *a: write(candidate, id=[1, 2]) and assemble(*a))
    with pytest.raises(ReadError, match=r"b\.parquet was written while it was read"):
        diff(base, candidate)
