import subprocess
import sys
import threading

import pytest

from sentry_dagster.backends import duckdb as module
from sentry_dagster.errors import ConfigError, ReadError, RefusedError
from sentry_dagster.model.diff import DiffOptions
from sentry_dagster.model.names import TableName
from tests.support.backend_contract import BackendContract, put
from tests.support.lake import orders
from tests.support.sites import DuckDBSite

pytestmark = pytest.mark.slow
HOLD = "import duckdb, sys; held = duckdb.connect(sys.argv[1]); print(flush=True); input()"


@pytest.fixture
def site(tmp_path):
    return DuckDBSite(tmp_path / "Shop.duckdb")


def diff(site, options=None):
    base, candidate = (site.backend.snapshot(TableName(name)) for name in "ab")
    return site.backend.compare(base, candidate, options or DiffOptions()).diff


class TestContract(BackendContract):
    pass


def test_a_view_that_differs_from_run_to_run_gives_one_answer(site):
    site.execute("create view a as select range id, now() loaded, random() v from range(9)")
    view = site.backend.snapshot(TableName("a"))
    found = site.backend.compare(None, view, DiffOptions(keys=("id",))).diff
    assert [sample.key["id"] for sample in found.samples] == list("01234")


def test_the_primary_key_is_the_default_and_a_collation_hides_nothing(site):
    for name, rows in (
        ("a", "('k', 'x', ['x']), ('l', 'x', null)"),
        ("b", "('k', 'X', ['X']), ('L', 'x', null)"),
    ):
        columns = "id text collate nocase primary key, v text collate nocase, w text[]"
        site.execute(f"create table {name} ({columns}); insert into {name} values {rows}")
    found = diff(site)
    assert (found.keys.columns, found.rows.added, found.columns["v"].changed) == (("id",), 1, 1)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            "'00000000-0000-0000-0000-000000000001'::uuid",
            "'00000000-0000-0001-0000-000000000000'::uuid",
        ),
        ("interval 1 month", "interval 30 days"),
        ("-1::hugeint", "0::hugeint"),
        ("'a'::enum('a', 'b')", "'b'::enum('b', 'a')"),
        ("[1, 2]::int[2]", "[2, 1]::int[2]"),
        ("union_value(a := 1)", "union_value(a := 2)"),
        ("union_value(a := 1)::union(a int, b text)", "'1'::text::union(a int, b text)"),
        ("['a' collate nocase]", "['A' collate nocase]"),
        ("{s: map {'a' collate nocase: 1}, n: 1}", "{s: map {'A' collate nocase: 1}, n: 1}"),
        ("time '10:00:00'", "time '10:00:00.000001'"),
        ("'infinity'::timestamptz", "'-infinity'::timestamptz"),
        ("(1, 'a')", "(1, 'b')"),
    ],
)
def test_types_that_only_duckdb_has_are_compared(site, before, after):
    view = "create view {} as select 1 id, {} v union all select 2, {};"
    site.execute(view.format("a", before, before) + view.format("b", before, after))
    rows = diff(site, DiffOptions(keys=("id",))).rows
    assert (rows.changed, rows.unchanged) == (1, 1)


def test_a_view_may_name_its_own_catalog_and_a_table_no_other(site):
    site.execute("create table a as select 1 v; create view b as from shop.main.a")
    assert not diff(site).moved
    assert site.backend.snapshot(TableName("shop.main.a")).version is None
    with pytest.raises(ConfigError, match=r"Write shop\.main\.a"):
        site.backend.snapshot(TableName("staging.main.a"))


def test_it_keeps_no_versions(site):
    snapshot = put(site, orders())
    with pytest.raises(ConfigError, match="no versions"):
        site.backend.snapshot(TableName(snapshot.table), 0)
    with pytest.raises(RefusedError):
        site.backend.restore(snapshot, snapshot)


def test_a_file_that_is_no_database_is_unreadable(site):
    site.backend.path.write_text("not a database")
    with pytest.raises(ReadError, match=r"Shop\.duckdb"):
        site.backend.snapshot(TableName("a"))


def test_a_locked_file_is_waited_for_and_then_reported(site, monkeypatch):
    table = TableName(put(site, orders()).table)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLD, site.backend.path], **pipes) as writer:
        writer.stdout.readline()
        monkeypatch.setattr(module, "LOCK_WAIT", 0.2)
        with pytest.raises(ReadError, match="locked by a writer"):
            site.backend.snapshot(table)
        monkeypatch.setattr(module, "LOCK_WAIT", 60)
        threading.Timer(0.3, writer.terminate).start()
        assert site.backend.snapshot(table)


def test_a_writer_in_this_process_is_reported_too(site, monkeypatch):
    table = TableName(put(site, orders()).table)
    monkeypatch.setattr(module, "LOCK_WAIT", 0)
    with module.duckdb.connect(site.backend.path), pytest.raises(ReadError, match="locked"):
        site.backend.snapshot(table)
