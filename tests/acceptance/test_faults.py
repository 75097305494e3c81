"""After any fault production is whole, no bad version is accepted, and the next run recovers."""

import itertools
import shutil
import sqlite3
import tempfile
from pathlib import Path

import pytest
import sqlalchemy as sa
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from sentry_dagster import RefusedError, Sentry, TableHeldError
from sentry_dagster.acceptance.gate import clearance
from tests.support.cli import run
from tests.support.lake import FAN_OUT, ORDERS, Lake, orders

STAGING = "main.sales_staging.orders"


def ids(lake):
    """The live table's keys, read without the product."""
    return sorted(key for batch in lake.delta().scan() for key in batch["order_id"].to_pylist())


def bad_check(lake, sentry):
    lake.append(FAN_OUT)
    return ["check"], 1, 1040


def good_check(lake, sentry):
    lake.append(orders(1000, 1010))
    return ["check"], 0, 1010


def approval(lake, sentry):
    lake.write(orders(500))
    return ["approve", sentry.check().id, "--by", "sales", "--reason", "archived"], 0, 500


def rollback(lake, sentry):
    lake.append(FAN_OUT)
    return ["rollback", ORDERS, "--execute"], 0, 1000


def approved_publication(lake, sentry):
    lake.write(orders(500), STAGING)
    audit = sentry.approve(sentry.audit(ORDERS).id, by="sales", reason="archived")
    return ["publish", audit.id], 0, 500


@pytest.mark.slow
@pytest.mark.parametrize(
    "prepare",
    [
        bad_check,
        rollback,
        *(
            pytest.param(prepare, marks=pytest.mark.exhaustive)
            for prepare in (good_check, approval, approved_publication)
        ),
    ],
)
def test_a_command_killed_at_any_step_leaves_nothing_half_done(
    lake, sentry, killed, prepare, tmp_path_factory
):
    arguments, gate_code, rows = prepare(lake, sentry)
    before = len(ids(lake))
    for step in itertools.count():
        copy = Lake(
            shutil.copytree(lake.folder, tmp_path_factory.mktemp("copy"), dirs_exist_ok=True)
        )
        if not killed(copy.folder, arguments, step):
            break
        assert len(ids(copy)) in (before, rows)
        with Sentry(copy.config) as after:
            status = after.status().tables[0]
            approved = any(event.kind == "approved" for event in after.history(ORDERS))
        if status.state == "accepted":
            assert len(ids(copy)) in (1000, 1010) or approved
        if prepare is approval:
            assert approved == (status.state == "accepted")
        again = run(*arguments, cwd=copy.folder)
        assert again.code == gate_code or "nothing to undo" in again.err
        assert (run("gate", ORDERS, cwd=copy.folder).code, len(ids(copy))) == (gate_code, rows)
    assert step >= 1


def test_a_write_during_the_diff_is_not_accepted_with_it(lake, sentry, monkeypatch):
    lake.append(orders(1000, 1010))
    backend = sentry.project.backend()
    compare = backend.compare
    with monkeypatch.context() as patch:
        patch.setattr(backend, "compare", lambda *a: (lake.append(FAN_OUT), compare(*a))[1])
        found = sentry.gate(ORDERS)
    assert (found.snapshot.version, found.assessment.diff.rows.candidate) == (1, 1010)
    with pytest.raises(TableHeldError, match="fan-out"):
        sentry.gate(ORDERS)


@pytest.mark.parametrize("damage", [b"", b"{not json", b'{"add": {"path": "gone.parquet"}}\n'])
def test_a_damaged_log_holds_the_table_until_it_is_mended(lake, sentry, damage):
    lake.append(orders(1000, 1010))
    entry = lake.path() / "_delta_log/00000000000000000001.json"
    whole = entry.read_bytes()
    entry.write_bytes(damage)
    found = sentry.check().tables[0]
    assert (found.held, found.diff_error, ORDERS in found.error) == (True, True, True)
    entry.write_bytes(whole)
    assert sentry.gate(ORDERS).snapshot.version == 1


def test_a_lost_data_file_holds_the_table(lake, sentry):
    kept = set(lake.path().glob("*.parquet"))
    lake.append(orders(1000, 1010))
    for file in set(lake.path().glob("*.parquet")) - kept:
        file.unlink()
    assert sentry.check().tables[0].diff_error
    sentry.rollback(ORDERS, execute=True)
    assert sentry.gate(ORDERS).open


def test_a_read_only_ledger_accepts_nothing_new_and_says_why(lake, sentry):
    def read_only(connection, _):
        if isinstance(connection, sqlite3.Connection):
            connection.execute("PRAGMA query_only = ON")  # File modes do not bind root.

    sa.event.listen(sa.Pool, "connect", read_only)
    try:
        assert sentry.gate(ORDERS).open
        lake.append(orders(1000, 1010))
        with pytest.raises(TableHeldError, match=r"ledger at .* readonly"):
            sentry.gate(ORDERS)
    finally:
        sa.event.remove(sa.Pool, "connect", read_only)
    assert sentry.gate(ORDERS).snapshot.version == 1


def test_a_damaged_ledger_file_shuts_the_gate_and_is_not_replaced(lake, sentry):
    file = lake.folder / ".sentry/ledger.db"
    file.write_bytes(b"not a database" * 100)
    with Sentry(lake.config) as later, pytest.raises(TableHeldError, match="not a database"):
        later.gate(ORDERS)
    assert file.read_bytes() == b"not a database" * 100


class Gate(RuleBasedStateMachine):
    """The model keeps the accepted keys in a list, and applies the default policy to them."""

    def __init__(self):
        super().__init__()
        self.lake = Lake(Path(tempfile.mkdtemp()))
        self.lake.callback(shutil.rmtree, self.lake.folder)
        self.lake.write(orders(0, 50))
        self.sentry = self.lake.sentry(max_samples=0)
        self.sentry.check()
        self.accepted, self.accepted_version, self.next_id, self.holds = ids(self.lake), 0, 50, []

    def teardown(self):
        self.lake.close()

    @rule()
    def append(self):
        self.lake.append(orders(self.next_id, self.next_id + 5))
        self.next_id += 5

    @rule()
    def fan_out(self):
        key = ids(self.lake)[-1]
        self.lake.append(orders(key, key + 1))

    @rule()
    def lose_rows(self):
        self.lake.delta().delete(f"order_id < {sorted(set(ids(self.lake)))[2]}")

    @rule()
    def compact(self):
        self.lake.delta().optimize.compact()

    @rule()
    def pass_the_gate(self):
        live, found = ids(self.lake), clearance(self.sentry.project, ORDERS)
        repeated = any(live.count(k) > max(self.accepted.count(k), 1) for k in live)
        lost = sum(max(self.accepted.count(k) - live.count(k), 0) for k in set(self.accepted))
        assert found.open == (not repeated and lost <= len(self.accepted) / 100)
        if found.open:
            self.accepted, self.accepted_version = live, found.snapshot.version
        else:
            self.holds.append((found.assessment.id, found.snapshot.version, live))

    @precondition(lambda self: self.holds)
    @rule(index=st.integers(0, 9))
    def approve(self, index):
        id, version, live = self.holds[index % len(self.holds)]
        try:
            self.sentry.approve(id, by="sales", reason="meant", force=True)
        except RefusedError:
            assert version < self.accepted_version
        else:
            if version > self.accepted_version:
                self.accepted, self.accepted_version = live, version

    @rule()
    def roll_back(self):
        self.pass_the_gate()
        if self.sentry.rollback(ORDERS).undoes:
            self.accepted_version = self.sentry.rollback(ORDERS, execute=True).restored.version
        assert ids(self.lake) == self.accepted

    @invariant()
    def only_the_accepted_version_stands_accepted(self):
        status = self.sentry.status().tables[0]
        assert status.accepted.version == self.accepted_version
        assert status.state != "accepted" or ids(self.lake) == self.accepted


TestGate = pytest.mark.slow(Gate.TestCase)
TestGate.settings = settings(
    max_examples=6, stateful_step_count=20, derandomize=True, deadline=None, database=None
)
