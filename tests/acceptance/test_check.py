"""The accepted-version rules, one situation at a time."""

import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pytest

from sentry_dagster import ConfigError, Sentry, TableHeldError
from sentry_dagster.project import Caller
from tests.support.lake import FAN_OUT, ORDERS, orders
from tests.support.outage import failing_diffs

BLOCK_ANY_CHANGE = {"rules": [{"when": {"any_change": True}, "then": "block"}]}


def checked(sentry):
    return sentry.check(ORDERS).tables[0]


def accepted(sentry):
    snapshot = sentry.status().tables[0].accepted
    return snapshot and snapshot.version


def fired(assessment):
    return [rule.name for rule in assessment.rules]


def test_an_ordinary_append_passes_and_becomes_the_base(lake, sentry):
    lake.append(orders(1000, 1300))
    found = checked(sentry)
    assert (found.verdict, found.rules, found.diff.rows.added) == ("pass", (), 300)
    assert accepted(sentry) == 1


def test_a_fan_out_is_blocked_with_its_keys_its_region_and_its_restore(lake, sentry):
    lake.append(FAN_OUT)
    found = checked(sentry)
    assert [(r.name, r.verdict, r.reason) for r in found.rules] == [
        ("fan-out", "block", "40 new duplicate keys")
    ]
    assert "100% of affected rows are region = APAC" in found.summary
    assert found.rollback.sql == "RESTORE TABLE `main`.`sales`.`orders` TO VERSION AS OF 0"
    assert [write.version for write in found.writes] == [1]
    assert accepted(sentry) == 0
    with pytest.raises(TableHeldError, match=r"(?s)orders@v1 is held.*fan-out.*rollback"):
        sentry.gate(ORDERS)


def test_a_harmless_write_after_a_bad_one_hides_nothing_and_a_repair_clears(lake, sentry):
    lake.append(FAN_OUT)
    checked(sentry)
    lake.append(orders(1000, 1010))
    assert (checked(sentry).verdict, checked(sentry).base.version) == ("block", 0)
    lake.write(orders(0, 1010))
    assert sentry.gate(ORDERS).snapshot.version == 3


def test_a_restore_made_by_hand_clears_the_hold(lake, sentry):
    lake.append(FAN_OUT)
    checked(sentry)
    lake.delta().restore(0)
    assert (checked(sentry).verdict, accepted(sentry)) == ("pass", 2)


def test_first_seen_the_base_is_before_the_last_data_change_and_stays_pinned(lake):
    lake.write(orders(0, 500))
    lake.append(orders(500, 1000))
    lake.delta().delete("order_id < 100")
    lake.delta().alter.set_table_properties({"delta.logRetentionDuration": "interval 60 days"})
    sentry = lake.sentry()
    assert (checked(sentry).base.version, fired(checked(sentry))) == (1, ["rows-removed"])
    lake.append(orders(1000, 1001))
    assert (checked(sentry).base.version, checked(sentry).held, accepted(sentry)) == (1, True, None)


def test_first_seen_every_duplicate_key_is_new(lake):
    lake.write(f"{orders()} union all {FAN_OUT}")
    lake.append(orders(1000, 1010))
    assert checked(lake.sentry()).diff.keys.duplicate.new == 40


def test_a_creation_is_judged_by_the_key_checks_and_never_becomes_a_base_while_held(lake):
    rules = [{"when": {name: 0}, "then": "block"} for name in ("added_pct_gt", "removed_pct_gt")]
    rules.append({"name": "keys", "when": {"duplicate_keys": True}, "then": "block"})
    sentry = lake.sentry(policy={"rules": rules})
    lake.write(f"{orders()} union all {FAN_OUT}")
    assert (fired(checked(sentry)), checked(sentry).rollback) == (["keys"], None)
    lake.write(orders())
    assert (checked(sentry).verdict, checked(sentry).base) == ("pass", None)


def test_first_seen_with_its_base_vacuumed_only_keys_are_checked_and_it_says_so(lake):
    lake.write(orders())
    lake.write(orders(0, 10))
    lake.vacuum()
    found = checked(lake.sentry())
    assert (found.verdict, fired(found), found.rollback) == ("warn", ["base-unreadable"], None)


def test_an_absent_table_is_held_whatever_the_policy_until_it_is_written(lake):
    sentry = lake.sentry(policy={"rules": [{"when": {"diff_error": True}, "then": "pass"}]})
    assert sentry.status().tables[0].state == "absent"
    assert checked(sentry).id == checked(sentry).id
    with pytest.raises(TableHeldError, match="does not exist"):
        sentry.gate(ORDERS)
    lake.write(orders())
    assert sentry.gate(ORDERS).open


@pytest.mark.parametrize(("rows", "verdict"), [(1000, "pass"), (1010, "warn"), (10, "needs_human")])
def test_a_table_created_again_is_compared_with_the_names_profile(lake, sentry, rows, verdict):
    lake.drop()
    lake.write(orders(0, rows))
    found = checked(sentry)
    assert (found.diff.method, found.verdict, found.rollback) == ("profile", verdict, None)


def test_a_new_identity_is_accepted_at_a_lower_version(lake, sentry):
    lake.append(orders(1000, 1010))
    checked(sentry)
    lake.drop()
    lake.write(orders(0, 1010))
    assert (checked(sentry).verdict, accepted(sentry)) == ("pass", 0)


def test_upkeep_is_accepted_without_reading_data(lake, sentry):
    lake.append(orders(1000, 1010))
    checked(sentry)
    lake.delta().optimize.compact()
    lake.vacuum()
    for file in lake.path().glob("*.parquet"):
        file.write_bytes(b"not parquet")
    assert sentry.status().tables[0].state == "accepted"
    found = checked(lake.sentry(policy={"default": "block"}))
    assert (found.verdict, found.diff.rows.unchanged) == ("pass", 1010)
    assert accepted(sentry) == lake.delta().version()


def test_upkeep_after_a_bad_write_accepts_nothing(lake, sentry):
    lake.append(FAN_OUT)
    for hours in range(25):  # More than one page of history.
        lake.delta().alter.set_table_properties({"delta.checkpointInterval": str(100 + hours)})
    assert checked(sentry).verdict == "block"


def test_a_vacuumed_base_is_compared_by_profile(lake, sentry):
    lake.write(orders(0, 900))
    lake.vacuum()
    found = checked(sentry)
    assert (found.diff.method, found.diff.rows.removed) == ("profile", 100)
    assert (found.verdict, found.rollback) == ("needs_human", None)
    assert [rule.name for rule in found.not_evaluated] == ["rows-changed"]


def test_a_hold_that_needed_rows_outlasts_the_vacuum_of_its_base(lake, sentry):
    lake.write(orders(100, 1100))
    assert fired(checked(sentry)) == ["rows-removed"]
    for start in (2000, 2001):
        lake.vacuum()
        lake.append(orders(start, start + 1))
        found = checked(sentry)
        assert (found.diff.method, found.verdict) == ("profile", "needs_human")
        assert (found.rules[0].name, found.rules[0].carried) == ("rows-removed", True)


class TestWithoutVersions:
    @pytest.fixture
    def write(self, lake):
        def write(query):
            with duckdb.connect(lake.folder / "shop.duckdb") as connection:
                connection.execute(f"create or replace table orders as {query}")

        write(orders())
        return write

    def open(self, lake, **settings):
        backend = {"type": "duckdb", "path": "shop.duckdb"}
        return lake.sentry(backend=backend, tables={"orders": {"keys": "order_id", **settings}})

    def test_the_table_is_profiled_at_each_look(self, lake, write):
        sentry = self.open(lake)
        assert sentry.check().id == sentry.check().id
        write(orders(0, 500))
        assert sentry.check().verdict == "needs_human"
        write(orders(0, 1001))
        assert sentry.check().verdict == "warn"
        write(f"select * replace (lower(region) as region) from ({orders(0, 1001)})")
        assert sentry.status().tables[0].state == "unchecked"

    def test_an_approval_does_not_cover_the_same_loss_a_second_time(self, lake, write):
        sentry = self.open(lake)
        for _ in range(2):
            write(orders())
            assert not sentry.check().tables[0].held
            write(orders(0, 500))
            held = sentry.check()
            assert held.verdict == "needs_human"
            sentry.approve(held.id, by="sales", reason="archived")
            assert sentry.gate("orders").open

    def test_new_settings_recompute_the_profile_unless_the_data_has_moved(self, lake, write):
        self.open(lake).check()
        assert self.open(lake, ignore="amount").check().verdict == "pass"
        write(orders(0, 1001))
        found = self.open(lake, ignore="region").check().tables[0]
        assert (found.verdict, "other `keys`" in found.rules[0].reason) == ("needs_human", True)
        sentry = self.open(lake, ignore="region")
        sentry.approve(found.id, by="sales", reason="new settings")
        write(orders(0, 1002))
        assert sentry.check().verdict == "warn"


def test_after_a_policy_edit_held_versions_are_judged_again_and_accepted_ones_stand(lake, sentry):
    assert checked(lake.sentry(policy=BLOCK_ANY_CHANGE)).verdict == "pass"
    lake.delta().delete("order_id < 100")
    assert checked(sentry).id == checked(sentry).id
    assert checked(sentry).held
    assert checked(lake.sentry(policy={"rules": []})).verdict == "pass"
    assert not checked(sentry).held


def test_a_profile_made_under_other_settings_is_recomputed_while_the_base_can_be_read(lake, sentry):
    lake.append(orders(1000, 1100))
    found = checked(lake.sentry(tables={ORDERS: {"keys": "order_id", "where": "region = 'NA'"}}))
    assert (found.verdict, found.diff.rows.base, found.diff.rows.added) == ("pass", 250, 25)


def test_a_failed_diff_needs_a_human_is_never_reused_and_can_be_approved(lake, sentry):
    lake.append(orders(1000, 1001))
    with failing_diffs():
        first, second = checked(sentry), checked(sentry)
    assert (first.verdict, first.diff_error) == ("needs_human", True)
    assert "The store is down" in first.error
    assert first.id != second.id
    sentry.approve(first.id, by="sales", reason="counted by hand")
    assert sentry.gate(ORDERS).open


def test_a_rule_on_diff_error_sets_its_verdict_but_lifts_no_hold(lake, sentry):
    rules = [
        {"when": {"diff_error": True}, "then": "warn"},
        {"when": {"duplicate_keys": True}, "then": "block"},
    ]
    lake.append(FAN_OUT)
    assert checked(lake.sentry(policy={"rules": rules})).verdict == "block"
    lake.append(orders(2000, 2001))
    with failing_diffs():
        assert checked(lake.sentry(policy={"rules": rules})).verdict == "block"
    sentry.rollback(ORDERS, execute=True)
    lake.append(orders(1000, 1001))
    with failing_diffs():
        assert checked(lake.sentry(policy={"rules": rules})).verdict == "warn"


def test_many_that_reach_one_version_make_one_record(lake, sentry):
    lake.append(FAN_OUT)

    def check(_):
        with Sentry(lake.config) as own:
            return own.check().id

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(check, range(8)))) == 1
    assert [event.kind for event in sentry.history(ORDERS)].count("assessed") == 2


def test_a_review_never_moves_the_accepted_version(lake, sentry):
    lake.write(orders(0, 1010), "main.sales_pr_42.orders")
    found = sentry.assess([ORDERS], pr="42")
    assert (found.context, found.verdict, found.tables[0].diff.rows.added) == ("review", "pass", 10)
    assert sentry.status().tables[0].accepted.table == ORDERS


def test_a_candidate_that_is_not_built_never_passes(sentry):
    found = sentry.assess(pr=7).tables[0]
    assert (found.verdict, "main.sales_pr_7.orders" in found.error) == ("needs_human", True)
    with pytest.raises(ConfigError, match="--pr"):
        sentry.assess()
    with pytest.raises(ConfigError, match="always pass"):
        sentry.assess(ORDERS, candidate=ORDERS)


def test_history_follows_the_backend_and_survives_moving_the_project(
    lake, sentry, tmp_path_factory
):
    lake.append(FAN_OUT)
    lake.append(orders(1000, 1001))
    moved = shutil.copytree(lake.folder, tmp_path_factory.mktemp("moved"), dirs_exist_ok=True)
    with Sentry(moved / "sentry.yml") as there:
        assert checked(there).base.version == 0
    assert accepted(lake.sentry(backend={"root": str(moved / "lake")})) is None


def test_columns_tagged_pii_are_masked_everywhere(lake):
    lake.write(orders())
    lake.append(FAN_OUT)
    sentry = lake.sentry(lineage={"column_tags": {ORDERS: {"REGION": "pii"}}})
    report = str(sentry.check().to_dict())
    assert "40 new duplicate keys" in report
    assert "APAC" not in report
    diff = sentry.diff(f"{ORDERS}@v0", ORDERS)
    assert (diff.samples[0].after["region"], diff.segments) == ("***", ())
    assert b"APAC" not in (lake.folder / ".sentry/ledger.db").read_bytes()


@pytest.mark.parametrize(("above", "method"), [("sample", "keyed"), ("profile", "profile")])
def test_above_its_size_ceiling_a_table_gets_a_cheaper_comparison(lake, sentry, above, method):
    lake.append(FAN_OUT)
    settings = {"keys": "order_id", "size_ceiling": "1kB", "above_ceiling": above}
    found = checked(lake.sentry(tables={ORDERS: settings}))
    assert (found.diff.method, found.verdict) == (method, "block")
    assert (found.diff.sample_pct is not None) == (above == "sample")
    assert any("size_ceiling" in note for note in found.diff.notes)


def test_an_assessment_records_its_cost(lake, sentry):
    lake.append(orders(1000, 1001))
    cost = checked(sentry).cost
    assert cost.statements > 0
    assert cost.seconds > 0


@pytest.mark.slow
def test_a_load_of_two_commits_is_not_judged_between_them(lake, sentry):
    second_half = threading.Thread(target=lambda: (time.sleep(0.1), lake.append(orders(0, 1010))))
    caller = Caller(lambda _: second_half.ident or second_half.start())
    settling = lake.sentry(caller, tables={ORDERS: {"keys": "order_id", "settle_for": "2s"}})
    lake.delta().delete()
    assert settling.gate(ORDERS).snapshot.version == 2
    assert [e.verdict for e in sentry.history(ORDERS) if e.verdict] == ["pass", "pass"]
