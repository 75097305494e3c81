"""Keys that are replaced are seen even when the base's rows are gone."""

import pytest

from sentry_dagster.assessment.masking import with_key_salt
from sentry_dagster.diff.key_sample import SIZE, KeyHashes
from sentry_dagster.model.diff import DiffOptions
from tests.support.lake import ORDERS, orders


def after_vacuum(lake, sentry, query):
    lake.write(query)
    lake.vacuum()
    (found,) = sentry.check().tables
    assert found.diff.method == "profile"
    return found


def stored_sample(sentry):
    return KeyHashes.load(sentry.project.ledger.baselines.current(ORDERS).profile.key_sample)


@pytest.mark.parametrize(("shift", "held"), [(5, False), (11, True), (1000, True)])
def test_the_loss_of_a_small_table_is_exact(lake, sentry, shift, held):
    found = after_vacuum(lake, sentry, orders(shift, 1000 + shift))
    assert (found.held, found.diff.rows.removed, found.diff.rows.added) == (held, shift, shift)


def test_the_loss_of_a_large_table_is_estimated_and_growth_loses_nothing(lake):
    lake.write(orders(0, 50_000))
    sentry = lake.sentry()
    sentry.check()
    grown = after_vacuum(lake, sentry, orders(0, 100_000))
    assert (grown.held, grown.diff.rows.removed, grown.diff.rows.added) == (False, 0, 50_000)
    moved = after_vacuum(lake, sentry, orders(20_000, 130_000))
    assert moved.held
    assert moved.diff.rows.removed == pytest.approx(20_000, rel=0.2)
    assert "sampled keys are gone" in moved.diff.notes[0]


def test_the_sample_follows_incremental_profiles_and_is_refilled(lake):
    lake.write(orders(0, 10_000))
    sentry = lake.sentry(policy={"rules": []})
    backend = sentry.project.backend()
    sentry.check()
    for change in (
        lambda: lake.append(orders(9_000, 12_000)),
        lambda: lake.delta().delete("order_id between 9500 and 10500"),
        lambda: lake.delta().delete("order_id < 9000"),
    ):
        change()
        live = sentry.check().tables[0].candidate
        kept = stored_sample(sentry)
        fresh = KeyHashes.load(backend.profile(live, DiffOptions(keys=("order_id",))).key_sample)
        assert SIZE * 3 // 4 <= len(kept.hashes) <= SIZE
        assert kept.hashes == fresh.hashes[: len(kept.hashes)]


@pytest.mark.parametrize(
    "settings", [{"full_refresh": True}, {"where": "current_date > date '2000-01-01'"}]
)
def test_a_full_refresh_and_a_moving_window_may_replace_their_keys(lake, settings):
    lake.write(orders())
    sentry = lake.sentry(tables={ORDERS: {"keys": "order_id", **settings}})
    sentry.check()
    assert not after_vacuum(lake, sentry, orders(5000, 6000)).held


def test_hidden_keys_are_sampled_with_a_salt_that_later_versions_keep(lake):
    lake.write(orders())
    sentry = lake.sentry(max_samples=0)
    live = sentry.check().tables[0].candidate
    plain = sentry.project.backend().profile(live, DiffOptions(keys=("order_id",))).key_sample
    first = set(stored_sample(sentry).hashes)
    assert len(first) == 1000
    assert first.isdisjoint(KeyHashes.load(plain).hashes)
    lake.append(orders(1000, 1005))
    sentry.check()
    lake.write(orders(0, 1010), "main.sales_staging.orders")
    assert sentry.publish(sentry.audit(ORDERS).id).accepted
    assert first < set(stored_sample(sentry).hashes)
    assert after_vacuum(lake, sentry, orders(100, 1110)).diff.rows.removed == 100


@pytest.mark.parametrize(
    ("keys", "masked", "salted"),
    [(("id",), ("ID",), True), ((), ("email",), True), (("id",), ("email",), False)],
)
def test_a_key_that_may_be_masked_gets_a_salt(keys, masked, salted):
    assert bool(with_key_salt(DiffOptions(keys=keys, masked=masked)).key_salt) == salted


def test_a_purge_of_rows_that_cannot_be_read_is_a_loss_and_the_report_says_why(lake):
    lake.write(orders())
    sentry = lake.sentry(tables={ORDERS: {"keys": "order_id", "purge": "order_id < 100"}})
    sentry.check()
    found = after_vacuum(lake, sentry, orders(100, 1100))
    assert found.held
    assert any("`purge`" in note for note in found.diff.notes)
