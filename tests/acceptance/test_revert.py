"""Undoing one write on the `delta` backend."""

import itertools
import json
import random
import shutil
import threading
from collections import Counter

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from sentry_dagster import ConfigError, RefusedError
from sentry_dagster.backends.delta.revert import DeltaReverter
from sentry_dagster.backends.delta.version import DeltaVersion
from tests.support.cli import run
from tests.support.delta_log import HandWritten, field
from tests.support.lake import FAN_OUT, ORDERS, Lake, arrow, orders

QUARANTINE = "main.sales_quarantine.orders"
KEYLESS = {ORDERS: {}}


def rows(lake, table=ORDERS, version=None):
    """A table's rows as a multiset of their text, in which NaN equals NaN."""
    found = pa.table(DeltaTable(lake.path(table), version).scan()).to_pylist()
    return Counter(repr(sorted(i for i in row.items() if i[0][0] != "_")) for row in found)


def day(number, start=0, stop=100):
    ids = orders(number * 1000 + start, number * 1000 + stop)
    return f"select *, date '2026-03-01' + {number} as day from ({ids})"


def load_day(lake, number, query=None):
    predicate = f"day = '2026-03-{number + 1:02}'"
    write_deltalake(lake.path(), arrow(query or day(number)), mode="overwrite", predicate=predicate)


def before_commit(monkeypatch, action):
    """Run `action` once, when the revert has saved its rows and is about to commit."""
    commit, pending = DeltaReverter.commit, [action]

    def racing(self, checked):
        while pending:
            pending.pop()()
        return commit(self, checked)

    monkeypatch.setattr(DeltaReverter, "commit", racing)


@pytest.fixture
def daily(lake):
    """Three days, partitioned, and accepted as version 0."""
    lake.write(" union all ".join(map(day, range(3))), partition_by=["day"])
    sentry = lake.sentry()
    sentry.check()
    return sentry


@pytest.mark.parametrize("settings", [{}, {"tables": KEYLESS}], ids=["keyed", "keyless"])
def test_it_undoes_one_write_and_keeps_the_next(lake, sentry, settings):
    sentry = lake.sentry(**settings)
    lake.append(FAN_OUT)
    lake.append(orders(1000, 1100))
    fanned = rows(lake, version=1) - rows(lake, version=0)
    expected = rows(lake) - fanned

    plan = sentry.revert(ORDERS, version=1)
    assert (plan.takes_out, plan.puts_back, [c.version for c in plan.keeps]) == (40, 0, [2])
    assert lake.delta().version() == 2
    assert not lake.path(QUARANTINE).exists()

    done = sentry.revert(ORDERS, version=1, execute=True)
    assert (done.reverted.version, done.assessment.candidate.version) == (3, 3)
    assert (rows(lake), rows(lake, QUARANTINE)) == (expected, fanned)
    saved = pa.table(lake.delta(QUARANTINE).scan()).to_pylist()[0]
    assert (saved["_revert_id"], saved["_reverted_version"]) == (plan.id, 1)
    assert sentry.gate(ORDERS).open
    with pytest.raises(RefusedError, match="already had version 1 reverted, in version 3"):
        sentry.revert(ORDERS, version=1, execute=True)


def test_a_revert_can_be_reverted_and_then_made_again(lake, sentry):
    lake.delta().update({"amount": "0"}, predicate="order_id < 7")
    for version, like in ((1, 0), (2, 1), (1, 0)):
        sentry.revert(ORDERS, version=version, execute=True)
        assert rows(lake) == rows(lake, version=like)
    assert rows(lake, QUARANTINE).total() == 14


def test_odd_values_survive_in_the_table_and_in_the_quarantine(lake):
    def odd(start, stop):
        return f"""
            select nullif(range % 7, 0) as id, ['a b/%:=é', null, '#?*[x]'][range % 3 + 1] as part,
                ['nan', 'inf', '-0.0', null, '1e-320'][range % 5 + 1]::double as "a number",
                [[], null, [null], ['nan'::float]][range % 4 + 1] as list,
                case when range % 2 = 0 then {{'x': null::int, 'y': map {{'k': [range % 3]}}}} end
                    as struct,
                '\\x00\\xff'::blob as bytes, ['', null, 'a''\\'][range % 3 + 1] as text,
                timestamptz '1500-01-01 00:00:00.000001+00' as moment,
                timestamp '2026-03-29 02:30:00' as local, 7::tinyint as tiny,
                12345678901234567890123456789.123456789::decimal(38, 9) as big
            from range({start}, {stop})"""

    lake.write(odd(0, 60), partition_by=["part"])
    lake.write(f"{odd(20, 90)} union all {odd(20, 30)}")
    lake.delta().optimize.compact()
    lake.sentry(tables={ORDERS: {"keys": ["id"]}}).revert(ORDERS, version=1, execute=True)
    assert rows(lake) == rows(lake, version=0)
    assert rows(lake, QUARANTINE) == rows(lake, version=1) - rows(lake, version=0)


@pytest.mark.parametrize("keys", [["id"], []], ids=["keyed", "keyless"])
def test_random_histories_lose_no_row(tmp_path, keys):
    """A revert either is refused and changes nothing, or takes exactly one write's rows away."""
    outcomes = Counter()
    for seed in range(10):
        chance, lake = random.Random(seed), Lake(tmp_path / str(seed))

        def some(size, chance=chance):
            ids = [chance.choice([None, *range(40)]) for _ in range(size)]
            values = [chance.choice([None, float("nan"), 1.0]) for _ in ids]
            return pa.table({"id": pa.array(ids, "int64"), "x": pa.array(values, "float64")})

        write_deltalake(lake.path(), some(30))
        for _ in range(4):
            low = chance.randrange(35)
            where, table = f"id between {low} and {low + 5}", lake.delta()
            match chance.randrange(5):
                case 0:
                    table.delete(where)
                case 1:
                    table.update({"x": "2"}, predicate=where)
                case 2:
                    table.optimize.compact()
            write_deltalake(lake.path(), some(3), mode="append")
        version, live = chance.randint(1, 3), rows(lake)
        before, after = rows(lake, version=version - 1), rows(lake, version=version)
        with lake:
            try:
                lake.sentry(tables={ORDERS: {"keys": keys}}).revert(
                    ORDERS, version=version, execute=True
                )
            except RefusedError:
                outcomes["refused"] += 1
                assert rows(lake) == live, seed
                continue
        outcomes["reverted"] += 1
        assert rows(lake) + after == live + before, seed
        assert not after - before or rows(lake, QUARANTINE) == after - before, seed
    assert outcomes["reverted"] >= 3 <= outcomes["refused"] + 2, outcomes


class TestConflicts:
    @pytest.mark.parametrize(
        "later",
        [
            lambda lake: lake.delta().update({"amount": "9"}, predicate="order_id = 1003"),
            lambda lake: lake.delta().delete("order_id = 1003"),
            lambda lake: lake.append(orders(1003, 1004)),
        ],
        ids=["update", "delete", "append"],
    )
    def test_they_are_listed_and_refused(self, lake, sentry, later):
        lake.append(orders(1000, 1010))
        later(lake)
        conflicts = sentry.revert(ORDERS, version=1).conflicts
        assert (conflicts.count, conflicts.examples) == (1, ({"order_id": "1003"},))
        with pytest.raises(RefusedError, match=r"also touched 1\.\n  order_id = 1003\n"):
            sentry.revert(ORDERS, version=1, execute=True)
        assert lake.delta().version() == 2
        assert not lake.path(QUARANTINE).exists()
        sentry.revert(ORDERS, version=1, through=2, execute=True)
        assert rows(lake) == rows(lake, version=0)

    @pytest.mark.parametrize("tables", [{ORDERS: {"keys": "order_id"}}, KEYLESS])
    def test_a_deleted_row_that_was_loaded_again_is_not_put_back_twice(self, lake, sentry, tables):
        lake.delta().delete("order_id < 5")
        lake.append(orders(0, 2))
        assert lake.sentry(tables=tables).revert(ORDERS, version=1).conflicts.count == 2

    def test_without_a_key_a_later_copy_of_a_row_stays(self, lake, sentry):
        lake.append(orders(0, 2))
        lake.append(orders(0, 1))
        lake.delta().optimize.compact()
        lake.sentry(tables=KEYLESS).revert(ORDERS, version=1, execute=True)
        assert sorted(rows(lake).values())[-2:] == [1, 2]

    def test_rows_that_a_later_overwrite_wrote_again_belong_to_it(self, lake, daily):
        load_day(lake, 3, day(3, stop=30))
        load_day(lake, 4)
        assert daily.revert(ORDERS, version=1).conflicts.count == 0
        load_day(lake, 3)
        assert daily.revert(ORDERS, version=1).conflicts.count == 30

    @pytest.mark.parametrize("tables", [{ORDERS: {"keys": "order_id"}}, KEYLESS])
    def test_rows_that_were_deleted_and_loaded_again_belong_to_that_load(self, lake, daily, tables):
        sentry = lake.sentry(tables=tables)
        lake.append(day(3, stop=30))
        lake.delta().delete("day = '2026-03-04'")
        lake.append(day(3))
        assert sentry.revert(ORDERS, version=1).conflicts.count == 30

    @pytest.mark.parametrize(
        "undo", ["restore", pytest.param("revert", marks=pytest.mark.exhaustive)]
    )
    def test_rows_that_were_undone_and_loaded_again_belong_to_that_load(self, lake, sentry, undo):
        lake.append(orders(1000, 1010))
        lake.delta().delete("order_id = 1003")
        if undo == "restore":
            lake.delta().restore(0)
        else:
            sentry.revert(ORDERS, version=1, through=2, execute=True)
        lake.append(orders(1000, 1010))
        with pytest.raises(RefusedError, match="also touched 10"):
            sentry.revert(ORDERS, version=1, execute=True)
        assert rows(lake).total() == 1010

    def test_a_deletion_that_was_reverted_is_no_conflict(self, lake, daily):
        lake.append(day(3, stop=30))
        lake.delta().delete("day = '2026-03-04'")
        daily.revert(ORDERS, version=2, execute=True)
        lake.append(day(4))
        assert daily.revert(ORDERS, version=1).conflicts.count == 0

    @pytest.mark.parametrize(
        ("settings", "examples"),
        [
            ({"lineage": {"column_tags": {ORDERS: {"order_id": ["pii"]}}}}, ({"order_id": "***"},)),
            ({"defaults": {"max_samples": 0}}, ()),
        ],
    )
    def test_hidden_values_stay_hidden(self, lake, sentry, settings, examples):
        lake.append(orders(1000, 1010))
        lake.delta().delete("order_id = 1003")
        conflicts = lake.sentry(**settings).revert(ORDERS, version=1).conflicts
        assert (conflicts.count, conflicts.examples) == (1, examples)


class TestPartition:
    def test_it_goes_back_to_the_accepted_version_and_others_do_not(self, lake, daily):
        load_day(lake, 1, day(1, stop=10))
        lake.append(f"{day(1, 500, 505)} union all {day(3)}")
        plan = daily.revert(ORDERS, partition={"DAY": "2026-03-02"}, execute=True)
        assert (plan.version, plan.through, plan.takes_out, plan.puts_back) == (1, 2, 5, 90)
        assert rows(lake).total() == 400
        assert not rows(lake, version=0) - rows(lake)
        with pytest.raises(RefusedError, match="no writes since an accepted version"):
            daily.revert(ORDERS, partition={"day": "2026-03-02"})

    def test_a_row_that_moved_into_it_is_moved_back(self, lake, daily):
        lake.delta().update({"day": "cast('2026-03-03' as date)"}, predicate="order_id < 3")
        daily.revert(ORDERS, version=1, partition={"day": "2026-03-03"}, execute=True)
        assert rows(lake) == rows(lake, version=0)

    def test_the_plan_prints_a_command_that_spares_later_writes(self, lake, daily):
        lake.append(day(1, stop=10))
        plan = run("revert", ORDERS, "--partition", "day=2026-03-02", cwd=lake.folder).out
        lake.append(day(1, 500, 505))
        command = next(line for line in plan.splitlines() if "--execute" in line)
        done = run(*command.split()[1:], "-f", "json", cwd=lake.folder)
        assert (done.code, done.json["takes_out"], rows(lake).total()) == (0, 10, 305)


class TestBesideOtherWriters:
    def test_a_writer_that_keeps_appending_loses_nothing(self, lake, sentry):
        lake.append(FAN_OUT)
        stop, appended = threading.Event(), []

        def write():
            while not stop.wait(0.25):
                lake.append(orders(5000 + len(appended), 5001 + len(appended)))
                appended.append(1)

        writer = threading.Thread(target=write)
        writer.start()
        try:
            while not appended:
                stop.wait(0.05)
            sentry.revert(ORDERS, version=1, execute=True)
        finally:
            stop.set()
            writer.join()
        assert set(rows(lake).values()) == {1}
        assert rows(lake).total() == 1000 + len(appended)

    def test_an_append_and_a_compaction_just_before_the_commit(self, lake, sentry, monkeypatch):
        lake.append(FAN_OUT)
        before_commit(
            monkeypatch, lambda: (lake.append(orders(1000, 1010)), lake.delta().optimize.compact())
        )
        done = sentry.revert(ORDERS, version=1, execute=True)
        assert (done.reverted.version, [commit.version for commit in done.keeps]) == (4, [2])
        assert (rows(lake).total(), len(rows(lake))) == (1010, 1010)

    @pytest.mark.parametrize(
        ("write", "refusal"),
        [
            (lambda lake: lake.append(orders(0, 1)), "a later write also touched 1"),
            (
                lambda lake: lake.delta().alter.add_constraint({"c": "order_id > 4"}),
                "changed during",
            ),
            (lambda lake: lake.drop(), "dropped|Cannot revert"),
        ],
        ids=["same key", "constraint", "drop"],
    )
    def test_a_write_in_the_way_just_before_the_commit(
        self, lake, sentry, monkeypatch, write, refusal
    ):
        lake.delta().delete("order_id < 5")
        before_commit(monkeypatch, lambda: write(lake))
        with pytest.raises(RefusedError, match=refusal):
            sentry.revert(ORDERS, version=1, execute=True)
        assert not (lake.path() / "_delta_log" / f"{3:020}.json").exists()

    def test_a_deletion_vector_just_before_the_commit(self, lake, monkeypatch):
        """A removal that did not name the vector would leave the file's rows in the table twice."""
        table = HandWritten(lake.path(), "deletionVectors")
        first, second = (table.add(pa.table({"order_id": ids})) for ids in ([1, 2], [1, 2, 3]))
        table.commit(table.metadata(field("order_id", "long")), first)
        table.commit({"remove": first["add"]}, second)
        delete = {"commitInfo": {"operation": "DELETE"}}
        before_commit(monkeypatch, lambda: table.commit(delete, *table.delete(second, 0)))
        with pytest.raises(RefusedError, match="deletionVectors"):
            lake.sentry(tables=KEYLESS).revert(ORDERS, version=1, execute=True)
        assert lake.delta().version() == 2

    def test_it_gives_up_if_another_write_always_comes_first(self, lake, sentry, monkeypatch):
        lake.delta().delete("order_id < 5")
        monkeypatch.setattr(DeltaReverter, "attempts", 1)
        before_commit(monkeypatch, lambda: lake.append(orders(1000, 1001)))
        with pytest.raises(RefusedError, match=r"nothing was reverted\. Pause its writers"):
            sentry.revert(ORDERS, version=1, execute=True)
        assert lake.delta().version() == 2

    def test_a_commit_whose_answer_is_lost_is_not_made_twice(self, lake, sentry, monkeypatch):
        lake.delta().delete("order_id < 5")
        commit = DeltaTable.create_write_transaction

        def unanswered(*arguments, **options):
            commit(*arguments, **options)
            raise OSError("timed out")

        monkeypatch.setattr(DeltaTable, "create_write_transaction", unanswered)
        assert sentry.revert(ORDERS, version=1, execute=True).reverted.version == 2
        assert rows(lake) == rows(lake, version=0)


def test_it_reads_only_the_files_of_the_write(lake, daily, monkeypatch):
    load_day(lake, 1, f"select * replace (-amount as amount) from ({day(1)})")
    load_day(lake, 3)
    read, select = set(), DeltaVersion.rows_in

    def noting(self, session, files, **options):
        read.update(str(file.partition[0]) for file in files)
        return select(self, session, files, **options)

    monkeypatch.setattr(DeltaVersion, "rows_in", noting)
    monkeypatch.setattr("sentry_dagster.acceptance.revert.check_table", lambda *_: None)
    daily.revert(ORDERS, version=1, execute=True)
    assert read == {"2026-03-02"}


def test_a_column_added_later_is_null_in_the_rows_put_back(lake, sentry):
    lake.delta().update({"amount": "0"}, predicate="order_id < 5")
    sentry.revert(ORDERS, version=1, execute=True)
    lake.delta().update({"amount": "0"}, predicate="order_id < 3")
    lake.append(f"select *, 'x' as note from ({orders(1000, 1001)})", schema_mode="merge")
    sentry.revert(ORDERS, version=3, execute=True)
    found = sorted(pa.table(lake.delta().scan()).to_pylist(), key=lambda row: row["order_id"])
    assert (len(found), found[0]["amount"], found[0]["note"]) == (1001, 0.5, None)
    assert rows(lake, QUARANTINE).total() == 8


def test_a_glob_does_not_protect_the_quarantine(lake):
    config = lake.sentry(tables={"main.*": {}}).project.config
    assert (config.protects(ORDERS), config.protects(QUARANTINE)) == (True, False)


def test_the_change_feed_shows_the_revert(lake):
    feed = {"delta.enableChangeDataFeed": "true"}
    lake.write(day(0), partition_by=["day"], configuration=feed)
    lake.append(day(1, stop=2))
    lake.sentry().revert(ORDERS, version=1, execute=True)
    changes = pa.table(lake.delta().load_cdf(2).read_all()).to_pylist()
    assert [(row["_change_type"], str(row["day"])) for row in changes] == [
        ("delete", "2026-03-02")
    ] * 2


class TestRefusals:
    @pytest.fixture(autouse=True)
    def _deleted(self, lake, sentry):
        lake.delta().update({"amount": "99"}, predicate="order_id < 5")

    def refused(self, lake, sentry, match, error=RefusedError, **arguments):
        version = lake.delta().version()
        with pytest.raises(error, match=match):
            sentry.revert(ORDERS, **{"version": 1, "execute": True, **arguments})
        assert lake.delta().version() == version

    @pytest.mark.parametrize(
        ("arguments", "error", "match"),
        [
            ({"version": None}, ConfigError, "Say what to undo"),
            ({"version": 9}, ConfigError, "no version 9. Its latest is 1"),
            ({"through": 0}, ConfigError, "is before --version"),
            ({"version": 0}, RefusedError, "Version 0 created"),
            ({"partition": {"regoin": "NA"}}, ConfigError, "Did you mean 'region'"),
            ({"partition": {"order_id": "x"}}, ConfigError, "'x' is not a value of order_id"),
            ({"partition": {"region": "Mars"}}, RefusedError, "nothing to undo"),
        ],
    )
    def test_bad_arguments(self, lake, sentry, arguments, error, match):
        self.refused(lake, sentry, match, error, **arguments)

    def test_a_write_that_changed_the_schema(self, lake, sentry):
        lake.write(f"select order_id, amount from ({orders()})")
        self.refused(lake, sentry, "undoes only rows. Use `sentry-dagster rollback`", version=2)
        self.refused(lake, sentry, "cannot be matched")

    def test_a_write_whose_files_were_vacuumed(self, lake, sentry):
        lake.vacuum()
        self.refused(lake, sentry, "Cannot revert.*VACUUM")

    def test_a_row_that_a_newer_constraint_forbids(self, lake, sentry):
        lake.delta().delete("order_id = 7")
        lake.delta().alter.add_constraint({"not_seven": "order_id <> 7"})
        self.refused(lake, sentry, "breaks a constraint", version=2)

    @pytest.mark.parametrize(
        ("query", "match"),
        [
            (orders(), "is not a quarantine table"),
            ("select 1 as amount, '' as _revert_id", "could not be saved there as they are"),
        ],
    )
    def test_a_table_in_the_quarantines_place(self, lake, sentry, query, match):
        lake.write(query, QUARANTINE)
        self.refused(lake, sentry, match)

    def test_an_append_only_table(self, lake, sentry):
        lake.delta().alter.set_table_properties({"delta.appendOnly": "true"})
        self.refused(lake, sentry, "append-only", execute=False)

    @pytest.mark.parametrize("feature", ["rowTracking", "clustering"])
    def test_a_table_that_deltalake_cannot_write(self, lake, sentry, feature):
        protocol = {"minReaderVersion": 1, "minWriterVersion": 7, "writerFeatures": [feature]}
        actions = [{"commitInfo": {"operation": "UPGRADE PROTOCOL"}}, {"protocol": protocol}]
        commit = lake.path() / "_delta_log" / f"{2:020}.json"
        commit.write_text("\n".join(map(json.dumps, actions)))
        self.refused(lake, sentry, f"{feature}.*spark backend", execute=False)


@pytest.mark.slow
def test_a_kill_at_any_step_leaves_the_table_as_it_was_or_reverted(
    lake, sentry, killed, tmp_path_factory
):
    lake.delta().update({"amount": "0"}, predicate="order_id < 7")
    wrong, right, seen = rows(lake), rows(lake, version=0), set()
    arguments = ["revert", ORDERS, "--version", "1", "--execute"]
    for step in itertools.count():
        folder = tmp_path_factory.mktemp("copy")
        copy = Lake(shutil.copytree(lake.folder, folder, dirs_exist_ok=True))
        if not killed(copy.folder, arguments, step):
            break
        reverted = rows(copy) == right
        assert reverted or rows(copy) == wrong
        seen.add((copy.path(QUARANTINE).exists(), reverted))
        again = run(*arguments, cwd=copy.folder)
        assert "already had" in again.err if reverted else again.code == 0
        assert (rows(copy), rows(copy, QUARANTINE)) == (right, wrong - right)
        if reverted:
            break
    assert seen == {(False, False), (True, False), (True, True)}


def test_in_an_object_store(lake, store):
    store.write(f"select *, 'a b/%é' as part from ({orders()})", partition_by=["part"])
    store.delta().update({"amount": "0"}, predicate="order_id < 7")
    store.append(f"select *, 'c' as part from ({orders(1000, 1010)})")
    done = lake.sentry(backend={"type": "delta", **store.backend}).revert(
        ORDERS, version=1, execute=True
    )
    amounts = pa.table(store.delta().scan())["amount"].to_pylist()
    assert (done.reverted.version, len(amounts), min(amounts)) == (3, 1010, 0.5)
    assert pa.table(store.delta(QUARANTINE).scan())["amount"].to_pylist() == [0] * 7
