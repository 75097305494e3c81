"""Every way through the engine gives the answer of the plain-Python reference."""

from dataclasses import replace

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake
from hypothesis import given
from hypothesis import strategies as st

from sentry_dagster.backends.local import narrow
from sentry_dagster.errors import ConfigError, ReadError
from sentry_dagster.model.diff import DiffOptions, Segment
from sentry_dagster.model.load import LoadOptions
from sentry_dagster.model.names import TableName
from sentry_dagster.reports.diff import key_blocks
from sentry_dagster.reports.markdown import to_markdown
from tests.support import diff_reference as reference
from tests.support.backend_contract import BY_ID, FANNED_OUT, put
from tests.support.lake import arrow, orders
from tests.support.sites import DeltaSite

pytestmark = pytest.mark.slow

ROUTES = {
    "small": {},
    "large": {"LARGE": 0},
    "mostly changed": {"LARGE": 0, "_MOSTLY": -1, "_TRIAL_ROWS": 2},
    "beyond memory": {
        "LARGE": 0,
        "_MOSTLY": 2,
        "_BYTES_PER_HASH": 10**12,
        "_BYTES_PER_SORTED": 10**9,
    },
}


@pytest.fixture
def site(tmp_path):
    return DeltaSite(tmp_path)


@pytest.fixture(params=ROUTES)
def _route(request, monkeypatch):
    for name, value in ROUTES[request.param].items():
        monkeypatch.setattr(narrow, name, value)


@pytest.mark.usefixtures("_route")
@reference.seeded(15)
@given(edit=reference.edits())
def test_random_edits(site, edit):
    base, candidate = put(site, edit.base), put(site, edit.candidate)
    comparison = site.backend.compare(base, candidate, edit.options)
    reference.check(comparison.diff, edit.base, edit.candidate, edit.options)
    assert comparison.candidate == site.backend.profile(candidate, edit.options)


SCHEMA = pa.schema({"id": pa.int64(), "part": pa.string(), "v": pa.float64()})
ROWS = st.lists(
    st.fixed_dictionaries(
        {
            "id": st.sampled_from([*range(12), None]),
            "part": st.sampled_from(["a", "b/c d", "é%", None]),
            "v": st.sampled_from([0.5, -2.25, None]),
        }
    ),
    min_size=1,
    max_size=5,
)


def merge(table, rows, _):
    source = pa.Table.from_pylist(list({row["id"]: row for row in rows}.values()), SCHEMA)
    merger = table.merge(source, "s.id = t.id", source_alias="s", target_alias="t")
    merger.when_matched_update({"v": "s.v"}).when_not_matched_insert_all().execute()


def append(table, rows, _, **columns):
    data = pa.Table.from_pylist(rows, SCHEMA)
    for name, value in columns.items():
        data = data.append_column(name, pa.array([value] * len(rows)))
    write_deltalake(table, data, mode="append", schema_mode="merge")


STEPS = {
    "append": append,
    "merge": merge,
    "update": lambda table, _, n: table.update({"v": "v + 1"}, predicate=f"id % 3 = {n % 3}"),
    "delete": lambda table, _, n: table.delete(f"id = {n}"),
    "compact": lambda table, *_: table.optimize.compact(),
    "checkpoint": lambda table, *_: table.create_checkpoint(),
    "restore": lambda table, _, n: table.version() and table.restore(n % table.version()),
    "add a column": lambda table, rows, n: append(table, rows, n, extra=n),
}


@reference.seeded(10)
@given(
    first=ROWS,
    steps=st.lists(
        st.tuples(st.sampled_from(list(STEPS)), ROWS, st.integers(0, 11)), min_size=3, max_size=5
    ),
    keys=st.sampled_from([("id",), ("part", "id"), ()]),
    partitioned=st.booleans(),
)
def test_random_histories(site, first, steps, keys, partitioned):
    """Each profile is made from the one before, and must still be the one made from scratch."""
    name, options = TableName(site.name("t")), DiffOptions(keys=keys)
    backend, uri = site.backend, site.backend.folder(name).uri
    write_deltalake(uri, pa.Table.from_pylist(first, SCHEMA), partition_by=["part"] * partitioned)
    base, old = backend.snapshot(name), pa.table(DeltaTable(uri).scan())
    profile = backend.profile(base, options)
    for step, rows, number in steps:
        STEPS[step](DeltaTable(uri), rows, number)
        candidate, new = backend.snapshot(name), pa.table(DeltaTable(uri).scan())
        comparison = backend.compare(base, candidate, options, profile)
        reference.check(comparison.diff, old, new, options)
        assert comparison.candidate == backend.profile(candidate, options)
        base, old, profile = candidate, new, comparison.candidate


@pytest.mark.parametrize(("sample_pct", "large"), [(None, 10**6), (None, 0), (50, 10**6)])
def test_skipping_shared_files_changes_nothing_in_the_answer(lake, monkeypatch, sample_pct, large):
    monkeypatch.setattr(narrow, "LARGE", large)
    lake.write(f"{orders()} union all {orders(1, 3)}", partition_by=["region"])
    rewritten = f"select * replace (order_id + 1 as order_id) from ({orders()}) where region = 'NA'"
    lake.delta().delete("region = 'NA'")
    lake.append(rewritten)
    backend, table = DeltaSite(lake.folder / "lake").backend, TableName("main.sales.orders")
    base, candidate = backend.snapshot(table, 0), backend.snapshot(table)
    options = replace(BY_ID, sample_pct=sample_pct, max_samples=300)
    quick = [
        backend.compare(base, candidate, options, p) for p in (None, backend.profile(base, options))
    ]
    monkeypatch.setattr(type(backend.source(base)), "split", lambda *_: None)
    full = backend.compare(base, candidate, options)
    assert quick == [full, full]
    assert (full.diff.keys.duplicate.new, len(full.diff.keys.examples)) == (249, 251)


def test_an_append_of_new_keys_opens_no_old_file(lake):
    lake.write(orders())
    backend, table = DeltaSite(lake.folder / "lake").backend, TableName("main.sales.orders")
    base, (old_file,) = backend.snapshot(table), lake.path().glob("*.parquet")
    profile = backend.profile(base, BY_ID)
    lake.append(orders(1000, 1100))
    old_file.write_bytes(b"x" * old_file.stat().st_size)
    diff = backend.compare(base, backend.snapshot(table), BY_ID, profile).diff
    assert (diff.rows.added, diff.columns["amount"].sum.candidate) == (100, "27500.00")
    with pytest.raises(ReadError):
        backend.compare(base, backend.snapshot(table), BY_ID)


@pytest.mark.parametrize(
    "stale", [{"where": "amount > 3"}, {"keys": ("region",)}, {"ignore": ("amount",)}]
)
def test_a_profile_made_under_other_settings_is_not_trusted(site, stale):
    base, candidate = put(site, orders()), put(site, FANNED_OUT)
    profile = site.backend.profile(base, replace(BY_ID, **stale))
    assert site.backend.compare(base, candidate, BY_ID, profile).base == site.backend.profile(
        base, BY_ID
    )


def test_a_profile_is_not_trusted_once_a_rename_changes_what_where_reads(site):
    base, options = put(site, orders()), replace(BY_ID, where="id < 10")
    profile = site.backend.profile(base, options)
    options = replace(options, renames={"id": "order_id"})
    assert site.backend.compare(base, base, options, profile).diff.rows.unchanged == 10


def test_a_profile_is_not_trusted_when_where_reads_the_clock(site):
    options = replace(BY_ID, where="date '2020-01-01' < current_date")
    base = put(site, orders())
    yesterday = replace(site.backend.profile(base, options), rows=1)
    assert site.backend.compare(base, base, options, yesterday).diff.rows.unchanged == 1000


def test_a_mostly_changed_table_with_repeated_keys_gets_the_same_answer(site, monkeypatch):
    edited = "amount * 100 as amount, if(order_id > 900, 'x', region) as region"
    changed = f"select * replace ({edited}) from ({orders()})"
    base = put(site, f"{orders()} union all {orders(0, 3)}")
    candidate = put(site, f"{changed} union all {orders(2, 6)}")
    options = replace(BY_ID, load=LoadOptions())
    narrowed = site.backend.compare(base, candidate, options)
    monkeypatch.setattr(narrow, "LARGE", 0)
    monkeypatch.setattr(narrow, "_TRIAL_ROWS", 100)
    assert site.backend.compare(base, candidate, options) == narrowed
    assert narrowed.diff.keys.duplicate.new == 3


def test_a_change_that_the_glance_missed_is_still_found(site, monkeypatch):
    monkeypatch.setattr(narrow, "LARGE", 0)
    monkeypatch.setattr(narrow, "_TRIAL_ROWS", 10)
    edited = "amount + (order_id < 500)::int as amount, if(order_id = 900, 'x', region) as region"
    base = put(site, f"select * replace (amount + 0 as amount) from ({orders()})")
    diff = site.backend.compare(
        base, put(site, f"select * replace ({edited}) from ({orders()})"), BY_ID
    ).diff
    assert (diff.rows.changed, diff.columns["region"].changed, diff.columns["amount"].changed) == (
        501,
        1,
        500,
    )


def test_sides_in_opposite_orders_that_mostly_differ_are_joined_once(site, monkeypatch, caplog):
    monkeypatch.setattr(narrow, "LARGE", 0)
    monkeypatch.setattr(narrow, "_TRIAL_ROWS", 100)
    caplog.set_level("DEBUG", "sentry_dagster.progress")
    turned = f"select * replace ('x' as region) from ({orders()}) order by order_id desc"
    diff = site.backend.compare(put(site, orders()), put(site, turned), BY_ID).diff
    assert diff.rows.changed == 1000
    assert "Fetching the rows that differ" not in caplog.messages


def test_copies_of_one_row_are_not_each_joined_with_all_the_others(site):
    """That join would have 90 billion rows."""
    base, candidate = (put(site, f"select 1 as n from range({n})") for n in (300_000, 300_002))
    assert site.backend.compare(base, candidate, DiffOptions()).diff.rows.added == 2


def test_duplicates_are_placed_even_inside_an_ordinary_load(site):
    base = put(site, orders())
    site.write(base.table, arrow(f"{FANNED_OUT} union all {orders(1000, 2000)}"))
    diff = site.backend.compare(base, site.backend.snapshot(TableName(base.table)), BY_ID).diff
    assert (diff.segments, diff.keys.segments) == ((), (Segment("region", "APAC", 80, 100, 25),))
    assert "** of the duplicated rows are `region` = `APAC`" in to_markdown(key_blocks(diff))


@pytest.mark.exhaustive
def test_fifteen_hundred_columns(site):
    kinds = [[0.5, None], ["a", "b"], [1, 2]]
    columns = {"id": [1, 2], **{f"column {i}": kinds[min(i % 50, 2)] for i in range(1500)}}
    base = put(site, pa.table(columns))
    candidate = put(site, pa.table({**columns, "column 1451": ["a", "c"]}))
    diff = site.backend.compare(base, candidate, DiffOptions(keys=("id",))).diff
    assert [name for name, column in diff.columns.items() if column.changed] == ["column 1451"]


def test_a_diff_larger_than_its_memory_spills_and_cleans_up(tmp_path, monkeypatch):
    site, spill = DeltaSite(tmp_path / "lake", memory_limit=200_000_000), tmp_path / "spill"
    spill.mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(spill))
    rows = "select range order_id, repeat(md5(range::text), 3) note from range({}, {})"
    base, candidate = put(site, rows.format(0, 500_000)), put(site, rows.format(400_000, 900_000))
    counts = site.backend.compare(base, candidate, BY_ID).diff.rows
    assert (counts.added, counts.removed, counts.unchanged) == (400_000, 400_000, 100_000)
    assert not list(spill.iterdir())


@pytest.mark.parametrize(
    ("where", "error", "message"),
    [
        ("no_such_function(amount)", ConfigError, "does not fit"),
        ("region::int = 1", ConfigError, "TRY_CAST"),
    ],
)
def test_a_where_that_fails_says_so_and_quotes_no_cell(site, where, error, message):
    snapshot = put(site, orders())
    with pytest.raises(error, match=message) as raised:
        site.backend.profile(snapshot, replace(BY_ID, where=where))
    assert "APAC" not in str(raised.value)
