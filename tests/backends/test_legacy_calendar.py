"""Files that Spark wrote in its legacy calendar are rebased, or refused."""

import json
from datetime import date

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sentry_dagster.backends.delta import DeltaBackend
from sentry_dagster.backends.local.backend import reading
from sentry_dagster.backends.local.parquet import ParquetFiles
from sentry_dagster.errors import ReadError
from sentry_dagster.model.names import TableName
from tests.support.delta_log import HandWritten, field, struct_of

TABLE = TableName("t")
LEGACY = {"version": "3.5.1", "legacyDateTime": "", "timeZone": "UTC"}
INT96 = {"version": "3.5.1", "legacyINT96": "", "timeZone": "Etc/UTC"}
MICROS = 86_400 * 10**6


def julian(year, month, day):
    """Days from 1970 to a date of the Julian calendar, by way of its Julian day number."""
    year, month = year + 4800 - (month < 3), (month - 3) % 12
    return day + (153 * month + 2) // 5 + 365 * year + year // 4 - 32_083 - 2_440_588


EARLY = julian(1000, 1, 1)
"""Read as stored, this is 6 January."""


def days(*numbers):
    return pa.array(numbers, pa.int32()).cast(pa.date32())


def noon(day, zone="UTC"):
    return pa.array([day * MICROS + MICROS // 2]).cast(pa.timestamp("us", zone))


def write(path, marks, int96=False, **columns):
    path.parent.mkdir(exist_ok=True)
    data = pa.table(columns)
    with pq.ParquetWriter(
        path, data.schema, store_schema=False, use_deprecated_int96_timestamps=int96
    ) as file:
        file.write_table(data)
        file.add_key_value_metadata({f"org.apache.spark.{k}": v for k, v in marks.items()})
    return path


def delta(root, kind, values, marks, int96=False, least=None):
    table = HandWritten(root / "t", "timestampNtz", "deletionVectors")
    added = table.added(write(root / "t/a [1].parquet", marks, int96, v=values), len(values))
    if least:
        added["add"]["stats"] = json.dumps({"numRecords": len(values), "minValues": {"v": least}})
    table.commit(table.metadata(field("v", kind)), added)
    return table


def source(root):
    backend = DeltaBackend(str(root))
    return backend.source(backend.snapshot(TABLE))


def texts(source, value="v"):
    with reading([source]) as session:
        rows = session.rows(f"SELECT ({value})::VARCHAR FROM ({source.named(session)}) ORDER BY 1")
    return [text for (text,) in rows]


def test_each_date_keeps_its_year_month_and_day(tmp_path):
    years = (1, *range(100, 1600, 100))
    dates = [(y, m, d) for y in years for m, d in ((2, 28), (3, 1))] + [(1582, 10, 4)]
    delta(tmp_path, "date", days(*(julian(*d) for d in dates), -141_427, 0, None), LEGACY)
    expected = [*(str(date(*d)) for d in dates), "1582-10-15", "1970-01-01", None]
    assert texts(source(tmp_path)) == expected


@pytest.mark.parametrize(
    ("kind", "values", "marks", "int96", "day"),
    [
        ("date", days(EARLY), {"version": "2.4.8"}, False, 1),
        ("date", days(EARLY), {"version": "3.0.1"}, False, 6),
        ("date", days(EARLY), INT96, False, 6),
        ("timestamp", noon(EARLY), LEGACY, False, 1),
        ("timestamp", noon(EARLY), LEGACY, True, 6),
        ("timestamp", noon(EARLY), INT96, True, 1),
        ("timestamp", noon(EARLY), INT96, False, 6),
        ("timestamp_ntz", noon(EARLY, None), LEGACY, False, 6),
    ],
)
def test_the_footer_says_which_types_are_rebased(tmp_path, kind, values, marks, int96, day):
    delta(tmp_path, kind, values, marks, int96)
    (file,) = tmp_path.glob("t/*.parquet")
    expected = f"1000-01-0{day} {'00' if kind == 'date' else '12'}:00:00"
    for side in (source(tmp_path), ParquetFiles(file, "file")):
        assert texts(side, "v::TIMESTAMP") == [expected]


def test_nested_dates_are_rebased(tmp_path):
    listed = {"type": "array", "elementType": "date", "containsNull": True}
    mapped = {"type": "map", "keyType": "date", "valueType": listed, "valueContainsNull": True}
    shape = pa.struct({"m": pa.map_(pa.date32(), pa.list_(pa.date32()))})
    values = pa.array([{"m": [(EARLY, [EARLY, None])]}, None], shape)
    delta(tmp_path, struct_of(field("m", mapped)), values, LEGACY)
    assert texts(source(tmp_path), "v.m") == ["{1000-01-01=[1000-01-01, NULL]}", None]


def test_each_file_is_read_in_its_own_calendar_without_its_deleted_rows(tmp_path):
    table = delta(tmp_path, "date", days(EARLY), {})
    added = table.added(write(tmp_path / "t/b.parquet", LEGACY, v=days(0, EARLY)), 2)
    table.commit(table.delete(added, 0)[1])
    assert texts(source(tmp_path)) == ["1000-01-01", "1000-01-06"]


def test_a_parquet_folder_may_mix_calendars_and_its_partitions_are_kept(tmp_path):
    write(tmp_path / "p=1000-01-06/a.parquet", LEGACY, v=days(EARLY))
    write(tmp_path / "p=1000-01-06/b.parquet", {}, v=days(EARLY))
    found = texts(ParquetFiles(tmp_path, "folder"), "v || ' ' || p")
    assert found == ["1000-01-01 1000-01-06", "1000-01-06 1000-01-06"]


@pytest.mark.parametrize("marks", [LEGACY | {"timeZone": "Europe/Paris"}, {"version": "2.4.8"}])
def test_outside_utc_only_a_time_before_1900_is_refused(tmp_path, marks):
    delta(tmp_path / "new", "timestamp", noon(0), marks)
    assert texts(source(tmp_path / "new")) == ["1970-01-01 12:00:00+00"]
    delta(tmp_path / "old", "timestamp", noon(-30_000), marks)
    with pytest.raises(ReadError, match=r"t@v0: 'v' has a value before 1900 .* CORRECTED\.$"):
        texts(source(tmp_path / "old"))


def test_a_date_that_is_read_as_a_time_is_refused(tmp_path):
    write(tmp_path / "a.parquet", LEGACY, v=days(EARLY))
    write(tmp_path / "b.parquet", {}, v=noon(0, None))
    with pytest.raises(ReadError, match="legacy calendar"):
        texts(ParquetFiles(tmp_path, "folder"))


def test_columns_mapped_by_id_are_refused(tmp_path):
    table = HandWritten(tmp_path / "t", "columnMapping")
    schema = pa.schema([pa.field("c", pa.date32(), metadata={"PARQUET:field_id": "1"})])
    marks = {f"org.apache.spark.{name}": value for name, value in LEGACY.items()}
    added = table.add(pa.table({"c": days(EARLY)}, schema=schema.with_metadata(marks)))
    table.commit(table.metadata(field("v", "date", "c", 1), **{"columnMapping.mode": "id"}), added)
    with pytest.raises(ReadError, match="legacy calendar"):
        texts(source(tmp_path))


def test_a_publish_does_not_copy_early_dates_as_stored(tmp_path):
    for name, day in (("old", EARLY), ("new", 0)):
        delta(tmp_path / name, "date", days(day), LEGACY)
    old, new, live = *(DeltaBackend(str(tmp_path / n)) for n in ("old", "new")), TableName("live")
    with pytest.raises(ReadError, match="legacy calendar"):
        old.publish(old.snapshot(TABLE), live, None, "a")
    assert old.snapshot(live) is None
    assert new.publish(new.snapshot(TABLE), live, None, "a").version == 0


@pytest.mark.parametrize(
    ("kind", "values", "least", "footers"),
    [
        ("date", days(0), "1970-01-01", 0),
        ("timestamp", noon(0), "1970-01-01T12:00:00.000Z", 0),
        (
            struct_of(field("d", "date")),
            pa.array([{"d": date(1970, 1, 1)}]),
            {"d": "1970-01-01"},
            0,
        ),
        ("long", [1], None, 0),
        ("date", days(EARLY), "1000-01-01", 1),
    ],
)
def test_statistics_spare_the_footers(tmp_path, kind, values, least, footers):
    delta(tmp_path, kind, values, LEGACY, least=least)
    assert len(source(tmp_path).maybe_early) == footers


@pytest.mark.s3
def test_a_file_in_an_object_store_is_rebased(s3, tmp_path):
    delta(tmp_path, "date", days(EARLY), LEGACY)
    backend = DeltaBackend(s3.root, s3.options)
    for file in (path for path in (tmp_path / "t").rglob("*") if path.is_file()):
        name = str(file.relative_to(tmp_path / "t"))
        upload = backend.folder(TABLE).handler._handler.open_output_stream(name, None)
        upload.write(file.read_bytes())
        upload.close()
    assert texts(backend.source(backend.snapshot(TABLE))) == ["1000-01-01"]
