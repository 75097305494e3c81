"""However a session ends, nothing of it runs on."""

import threading
import time
from types import SimpleNamespace

import duckdb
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
