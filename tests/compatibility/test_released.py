"""What a release offered, and what people stored with it, still works."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.compatibility import surface
from tests.support.lake import FAN_OUT, ORDERS, orders

HERE = Path(__file__).parent
MIGRATIONS = HERE.parents[1] / "sentry_dagster/ledger/migrations/versions"
LEDGERS = sorted(HERE.glob("ledger-*.sql"))
IDENTITY = "00000000-0000-4000-8000-000000000001"


@pytest.mark.slow
def test_nothing_public_has_gone_and_everything_public_is_pinned():
    pinned, current = set(surface.PINNED.read_text().splitlines()), surface.current()
    assert pinned - current == set()
    assert current - pinned == set(), "python -m tests.compatibility.surface"


def test_there_is_a_stored_ledger_of_each_format():
    formats = sorted(path.name[:4] for path in MIGRATIONS.glob("0*.py"))
    assert [path.stem[-4:] for path in LEDGERS] == formats


def write_history(lake):
    """Version 0 passed, version 1 was approved, and version 2 is held."""
    lake.write(orders())
    first = lake.path() / "_delta_log" / f"{0:020}.json"
    first.write_text(re.sub(lake.delta().metadata().id, IDENTITY, first.read_text()))
    yield
    lake.write(orders(0, 900))
    yield
    lake.append(FAN_OUT)
    yield


@pytest.mark.parametrize("dump", LEDGERS, ids=lambda path: path.stem)
def test_a_stored_ledger_opens_whole(lake, dump):
    list(write_history(lake))
    (lake.folder / ".sentry").mkdir()
    with closing(sqlite3.connect(lake.folder / ".sentry/ledger.db")) as connection:
        connection.executescript(dump.read_text())
    sentry = lake.sentry()
    status = sentry.status().tables[0]
    assert (status.state, status.accepted.version) == ("held", 1)
    assert status.assessment.diff.keys.duplicate.new == 40
    assert {(e.kind, e.version) for e in sentry.history(ORDERS)} == {
        *(("assessed", version) for version in (0, 1, 2)),
        *(("accepted", 0), ("accepted", 1), ("approved", 1), ("bypassed", None)),
    }
    assert [consumer.name for consumer in sentry.impact(ORDERS).downstream] == ["revenue"]
    assert sentry.check().verdict == "block"
    sentry.rollback(ORDERS, to=0, execute=True)
    assert sentry.gate(ORDERS).assessment.diff.rows.candidate == 1000
