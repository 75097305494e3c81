"""However a session ends, nothing of it runs on."""

import os
import threading
import time
from types import SimpleNamespace

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sentry_dagster.backends.local import session as module

ENDLESS = "SELECT sum(hash(range)) FROM range(100000000000000)"


@pytest.fixture(autouse=True)
def _nothing_is_left(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    yield
    assert not [t for t in threading.enumerate() if t.name.startswith("sentry-dagster-query")]
    assert not list(tmp_path.iterdir())


def test_an_error_stops_the_work_aside():
    def fail(session):
        session.background(session.row, ENDLESS)
        session.background(session.row, "SELECT error('broken')").result()

    with pytest.raises(duckdb.Error, match="broken"), module.open_session() as session:
        fail(session)


def test_ctrl_c_twice_is_still_ctrl_c(monkeypatch):
    def ctrl_c(name, place):
        real = getattr(place, name)

        def once(*_):
            setattr(place, name, real)
            raise KeyboardInterrupt

        monkeypatch.setattr(place, name, once)

    def interrupted(session):
        monkeypatch.setattr(module, "time", SimpleNamespace(sleep=time.sleep))
        ctrl_c("sleep", module.time)
        threading.Timer(0.05, ctrl_c, ("wait", module)).start()
        session.row(ENDLESS)

    with pytest.raises(KeyboardInterrupt), module.open_session() as session:
        interrupted(session)


def test_a_session_leaves_nothing_to_the_next(tmp_path_factory):
    file = tmp_path_factory.mktemp("attached") / "shop.duckdb"
    duckdb.connect(file).close()
    with module.open_session(10**8) as session:
        session.rows("CREATE TABLE left_over AS SELECT 1; CREATE MACRO twice(a) AS 2 * a")
        session.rows(f"ATTACH '{file}' AS shop (READ_ONLY)")
        session.stop_clock()
    duckdb.connect(file).close()  # A writer needs the file to itself.
    with module.open_session() as session:
        assert session.count("duckdb_tables()") == 0
        assert session.count("duckdb_functions() WHERE function_name = 'twice'") == 0
        assert session.memory > 10**8
        session.lock()
    with module.open_session() as session:
        assert session.row("SELECT current_setting('enable_external_access')") == (True,)
        table, _ = session.table("SELECT 1")
        assert session.background(session.count, table).result() == 1


def test_a_file_that_is_written_again_is_read_again(tmp_path_factory):
    file = tmp_path_factory.mktemp("files") / "part.parquet"
    for value in (1, 2):
        pq.write_table(pa.table({"a": [value]}), file)
        os.utime(file, (0, 0))
        with module.open_session() as session:
            assert session.count(f"'{file}' WHERE a = {value}") == 1
