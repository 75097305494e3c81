"""What the engine leaves unread in a Delta table changes nothing in the answer."""

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from sentry_dagster.features.table_diff.workflow import diff

pytestmark = pytest.mark.slow


def append(path, configuration=None, **columns):
    data = pa.table(columns)
    write_deltalake(path, data, mode="append", schema_mode="merge", configuration=configuration)


@pytest.mark.parametrize("indexed", ["32", "0"])
def test_nulls_are_counted_with_and_without_statistics(tmp_path, indexed):
    settings = {"delta.dataSkippingNumIndexedCols": indexed}
    append(tmp_path, settings, id=[1, 2], v=["a", None], raw=[b"a", None], items=[[1], None])
    append(tmp_path, id=[3], v=["b"], raw=[b"b"], items=[[2]], late=["c"])
    nulls = {name: c.nulls.base for name, c in diff(tmp_path, tmp_path).columns.items()}
    assert nulls == {"id": 0, "v": 1, "raw": 1, "items": 1, "late": 2}


@pytest.mark.parametrize("day", [-800_000, 3_000_000])
def test_a_key_beyond_pythons_years_is_found_in_a_shared_file(tmp_path, day):
    for _ in range(2):
        append(tmp_path, day=pa.array([day], pa.date32()))
    assert diff(f"{tmp_path}@v0", tmp_path, keys="day").keys.duplicate.new == 1


def test_duplicates_are_placed_by_their_rows_in_shared_files_too(tmp_path):
    for start, shop in ((0, "north"), (1000, "south"), (2000, "east")):
        append(tmp_path, id=range(start, start + 1000), shop=[shop] * 1000)
    append(tmp_path, id=range(1000, 1020), shop=["south"] * 20)
    (segment,) = diff(f"{tmp_path}@v2", tmp_path, keys="id").keys.segments
    assert (segment.column, segment.value, segment.affected) == ("shop", "south", 40)


def test_a_column_that_names_rows_gives_way_to_one_that_holds_groups(tmp_path):
    rows = range(30_000)
    append(tmp_path, id=rows, code=[str(n) for n in rows], shop=["south"] + ["north"] * 29_999)
    append(tmp_path, id=range(-20, 0), code=["7"] * 20, shop=["north"] + ["south"] * 19)
    (segment,) = diff(f"{tmp_path}@v0", tmp_path, keys="id").segments
    assert (segment.column, segment.value, segment.affected) == ("shop", "south", 19)


@pytest.mark.parametrize(("where", "counts"), [("v > 5", (1, 0)), ("v < 5", (0, 1))])
def test_statistics_that_leave_nan_out_hide_no_row_from_where(tmp_path, where, counts):
    append(tmp_path / "old", id=[1, 2], v=[1.0, 1.0])
    append(tmp_path / "new", id=[1, 2], v=[1.0, float("nan")])
    rows = diff(tmp_path / "old", tmp_path / "new", keys="id", where=where).rows
    assert (rows.added, rows.removed) == counts
