"""A ledger file that exists is never taken for a new ledger, whatever has happened to it."""

import sqlite3
from contextlib import closing

import pytest

from sentry_dagster import LedgerError, Sentry, TableHeldError
from sentry_dagster.ledger import database
from tests.support.lake import ORDERS, orders


def cut(size):
    return lambda file: file.write_bytes(file.read_bytes()[:size])


def sql(script):
    def run(file):
        with closing(sqlite3.connect(file)) as connection:
            connection.executescript(script)

    return run


def another_database(file):
    file.unlink()
    sql("CREATE TABLE notes (text)")(file)


DAMAGE = {
    "empty": cut(0),
    "one byte": cut(1),
    "one page": cut(4096),
    "zeroed": lambda file: file.write_bytes(bytes(file.stat().st_size)),
    "another database": another_database,
    "no format": sql("DROP TABLE sentry_ledger_version"),
    "blank format": sql("DELETE FROM sentry_ledger_version"),
    "no baselines": sql("DROP TABLE sentry_baselines"),
    "torn record": sql("UPDATE sentry_baselines SET body = substr(body, 1, 20)"),
    "foreign record": sql("UPDATE sentry_assessments SET body = '[1]'"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_shuts_the_gate_and_is_left_as_it_is(lake, damage):
    lake.write(orders(0, 100))
    lake.sentry().check()
    file = lake.folder / ".sentry/ledger.db"
    DAMAGE[damage](file)
    damaged = file.read_bytes()
    with Sentry(lake.config) as later:
        with pytest.raises(TableHeldError, match=r"is damaged: .* Restore it from a backup"):
            later.gate(ORDERS)
        with pytest.raises(LedgerError, match="is damaged"):
            later.check()
    assert file.read_bytes() == damaged


def test_a_creation_that_is_cut_short_leaves_no_file(lake, monkeypatch):
    def interrupted(*arguments):
        raise KeyboardInterrupt

    lake.write(orders(0, 100))
    with monkeypatch.context() as patch:
        patch.setattr(database, "_create_tables", interrupted)
        with pytest.raises(KeyboardInterrupt):
            lake.sentry().check()
    assert not list((lake.folder / ".sentry").iterdir())
    assert lake.sentry().check().verdict == "pass"


def test_removing_the_file_starts_a_new_ledger_in_a_running_process_too(lake):
    lake.write(orders(0, 100))
    sentry = lake.sentry()
    first = sentry.check()
    (lake.folder / ".sentry/ledger.db").unlink()
    assert sentry.check().id != first.id
