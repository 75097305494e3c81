"""The ledger on SQLite and on a real PostgreSQL server."""

import subprocess
import sys
import threading
import time
from dataclasses import replace
from datetime import timedelta

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from sentry_dagster import ConfigError, LedgerError, Sentry, TableHeldError
from sentry_dagster.ledger.tables import metadata
from sentry_dagster.model.lineage import Graph
from tests.support.lake import FAN_OUT, ORDERS, orders
from tests.support.postgres import free_port


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.postgres)])
def sentry(request, lake):
    url = request.getfixturevalue("postgres_url") if request.param == "postgres" else None
    lake.write(orders())
    return lake.sentry(ledger=url)


def test_the_migrations_build_the_tables_that_the_code_uses(lake, sentry):
    with sentry.project.ledger.database.write() as connection:
        metadata.drop_all(connection)
        connection.execute(sa.text("DELETE FROM sentry_ledger_version"))
    with Sentry(lake.config) as later, later.project.ledger.database.write() as connection:
        options = {"version_table": "sentry_ledger_version"}
        assert (
            compare_metadata(MigrationContext.configure(connection, opts=options), metadata) == []
        )


def test_a_hold_runs_its_whole_course(lake, sentry):
    sentry.check()
    lake.append(f"select * replace ('a''\\' || chr(0) as region) from ({FAN_OUT})")
    held = sentry.check()
    assert sentry.assessment(held.id) == held
    sentry.bypass(ORDERS, reason="month end")
    sentry.end_bypass(None)
    sentry.approve(held.id, by="sales", reason="meant", force=True)
    sentry.rollback(ORDERS, to=0, execute=True)
    sentry.project.ledger.graphs.put("dagster:all", Graph({ORDERS: ("asset:report",)}))
    assert sentry.prune(timedelta(0)) == 1
    assert sentry.gate(ORDERS).snapshot.version == 2
    assert [consumer.name for consumer in sentry.impact(ORDERS).downstream] == ["report"]
    assert {e.kind for e in sentry.history(ORDERS)} == {
        "assessed",
        "accepted",
        "approved",
        "bypassed",
    }


@pytest.mark.slow
def test_processes_that_start_together_migrate_once_and_make_one_record(lake, sentry):
    lake.append(FAN_OUT)
    code = "import sentry_dagster; print(sentry_dagster.Sentry().check().id)"
    command = [sys.executable, "-c", code]
    running = [subprocess.Popen(command, cwd=lake.folder, stdout=subprocess.PIPE) for _ in range(3)]
    ids = {process.communicate()[0].decode().strip() for process in running}
    assert ids == {event.assessment for event in sentry.history(ORDERS)}
    assert len(ids) == 1


def test_a_slow_assessment_never_moves_the_accepted_version_backwards(lake, sentry, monkeypatch):
    sentry.check()
    lake.append(orders(1000, 1010))
    backend = sentry.project.backend()
    compare = backend.compare

    def overtaken(*arguments):
        with sentry.project.ledger.database.write() as connection:
            connection.execute(sa.text("DELETE FROM sentry_leases"))  # As if they had expired.
        lake.append(orders(1010, 1020))
        with Sentry(lake.config) as other:
            other.check()
        return compare(*arguments)

    monkeypatch.setattr(backend, "compare", overtaken)
    assert sentry.check().tables[0].candidate.version == 1
    assert sentry.status().tables[0].accepted.version == 2


def test_a_slow_assessment_of_a_dropped_table_does_not_displace_its_successor(lake, sentry):
    sentry.check()
    baselines = sentry.project.ledger.baselines
    old = baselines.current(ORDERS)
    lake.drop()
    lake.write(orders())
    sentry.check()
    late = replace(old, snapshot=replace(old.snapshot, version=9), assessment="late")
    assert not baselines.accept(ORDERS, late, over=old.assessment)


def test_a_lease_is_waited_for_while_held_and_taken_once_it_expires(sentry):
    ledger, order = sentry.project.ledger, []

    def second():
        with ledger.leases.acquire("a"):
            order.append("second")

    with ledger.database.write() as connection:
        until = time.time() + 0.05
        connection.execute(sa.text(f"INSERT INTO sentry_leases VALUES ('a', 'killed', {until})"))
    with ledger.leases.acquire("a"), ledger.leases.acquire("a", "b"):
        waiting = threading.Thread(target=second)
        waiting.start()
        waiting.join(0.2)
        order.append("first")
    waiting.join()
    assert order == ["first", "second"]


def test_a_ledger_from_a_newer_release_is_left_alone(lake, sentry):
    with sentry.project.ledger.database.write() as connection:
        connection.execute(sa.text("UPDATE sentry_ledger_version SET version_num = '9999'"))
    with Sentry(lake.config) as older, pytest.raises(LedgerError, match="Upgrade sentry-dagster"):
        older.check()


def test_an_unreachable_server_shuts_the_gate_and_its_password_is_not_shown(lake):
    lake.write(orders())
    sentry = lake.sentry(ledger=f"postgresql://sentry:s3cret@127.0.0.1:{free_port()}/sentry")
    with pytest.raises(TableHeldError, match=r"ledger at postgresql://127\.0\.0\.1") as held:
        sentry.gate(ORDERS)
    assert "s3cret" not in str(held.value)


@pytest.mark.parametrize("url", ["ledger.db", "sqlite://", "mysql://u:s3cret@127.0.0.1/x"])
def test_a_ledger_that_could_not_keep_a_hold_is_refused(lake, url):
    with pytest.raises(ConfigError, match="sqlite:///PATH") as refusal:
        lake.sentry(ledger=url).check()
    assert "s3cret" not in str(refusal.value)
