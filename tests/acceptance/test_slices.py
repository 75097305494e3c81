"""Which slices of a held Delta table are clear."""

import random
import time
from datetime import datetime
from zoneinfo import ZoneInfo

import duckdb
import pytest

from sentry_dagster.acceptance.slices.gate import named_clearance
from sentry_dagster.acceptance.slices.judge import judge_slice
from sentry_dagster.model.slice import Partitions, Slice
from tests.support.cli import run
from tests.support.days import PER_DAY, affected, day, days, fan_out
from tests.support.lake import ORDERS


def ask(sentry, *numbers, columns=None, **others):
    partitions = {"day": list(map(day, numbers)), **others} if numbers else others
    return named_clearance(sentry.project, ORDERS, partitions, columns)


def clear_days(sentry, last=7):
    assert sentry.check().tables[0].held
    return [number for number in range(1, last + 1) if ask(sentry, number).open]


def test_only_the_bad_day_waits_and_the_table_stays_held(lake):
    sentry = affected(lake)
    lake.append(days(6))
    lake.append(fan_out(6))
    lake.append(days(7))
    assert clear_days(sentry) == [1, 2, 3, 4, 5, 7]
    assert "unchanged since version 0" in ask(sentry, 1).message
    assert "passes the policy on its own" in ask(sentry, 7).message
    assert "fan-out: 5 new duplicate keys" in ask(sentry, 6, 7).slices[0].reason
    assert [ask(sentry, 6, shop=shop).open for shop in "ab"] == [False, True]
    assert sentry.gate(ORDERS, partitions={"day": day(7)}).snapshot.version == 3
    [status] = sentry.status().tables
    assert (status.state, status.accepted.version, ask(sentry).open) == ("held", 0, False)


def test_a_slice_is_judged_once_for_a_version(lake):
    sentry = affected(lake)
    lake.append(fan_out(2))
    assert ask(sentry, 1).open
    other = lake.sentry(tables={ORDERS: {"keys": ["order_id"], "hold": "affected"}})
    assert ask(other, 1).open
    assert other.project.backend(ORDERS).statements == 0
    lake.append(fan_out(1))
    assert not ask(other, 1).open


def test_a_new_day_that_repeats_an_old_days_key_waits(lake):
    sentry = affected(lake)
    lake.append(days(6))
    lake.append(f"select * replace (date '{day(6)}' as day) from ({fan_out(1)})")
    lake.append(days(7))
    assert clear_days(sentry) == [1, 2, 3, 4, 5, 7]
    assert "keys are in other partitions" in ask(sentry, 6).message


def test_a_row_that_moved_touches_both_days(lake):
    rule = {"name": "moved", "when": {"any_change": True, "column": "day"}, "then": "block"}
    sentry = affected(lake, policy={"rules": [rule]})
    lake.delta().update({"day": f"'{day(4)}'::date"}, predicate=f"order_id = {2 * PER_DAY}")
    assert clear_days(sentry, 5) == [1, 3, 5]
    assert not ask(sentry, 2, 4).open


def test_a_dropped_column_halts_only_those_who_use_it(lake):
    sentry = affected(lake)
    lake.write(f"select * exclude (note) from ({days(1, 6)})", partition_by=["day"])
    assert ask(sentry, columns=["Amount", "shop"]).open
    assert ask(sentry, 1, columns=["amount"]).open
    assert ask(sentry, 6, columns=["amount"]).open
    for shut in (ask(sentry, columns=["amount", "note"]), ask(sentry, 1)):
        assert "note (string) was removed" in shut.slices[0].reason


def test_lost_and_repeated_rows_hurt_the_readers_of_every_column(lake):
    sentry = affected(lake)
    lake.append(fan_out(2))
    assert not ask(sentry, columns=["amount"]).open
    sentry.rollback(ORDERS, execute=True)
    lake.delta().delete(f"day = '{day(2)}' and shop = 'a'")
    assert "rows-removed" in ask(sentry, columns=["amount"]).slices[0].reason


def test_without_versions_only_columns_can_be_proven(lake):
    def write(columns):
        with duckdb.connect(lake.folder / "shop.duckdb") as database:
            database.execute(f"create or replace table orders as select {columns} from ({days(1)})")

    write("*")
    name = "shop.main.orders"
    sentry = lake.sentry(
        backend={"type": "duckdb", "path": "shop.duckdb"},
        tables={name: {"keys": ["order_id"], "hold": "affected"}},
    )
    sentry.check()
    write("* exclude (note)")
    asked = [(None, ["amount"]), (None, ["note"]), ({"shop": "a"}, ["amount"])]
    answers = [named_clearance(sentry.project, name, *each).open for each in asked]
    assert answers == [True, False, False]


@pytest.mark.parametrize(
    ("partitions", "columns", "reason"),
    [
        ({"dya": day(1)}, None, "no column 'dya'. Did you mean 'day'"),
        (None, ["amuont"], "no column 'amuont'"),
        ({"day": "yesterday"}, None, "'yesterday' is not a value of day"),
        ({"shop": "A"}, None, "neither version has such a row"),
        ({"shop": "a' or '1' = '1"}, None, "neither version has such a row"),
        ({"amount": "0.5"}, None, "not certain which rows"),
    ],
)
def test_a_slice_that_is_not_proven_waits(lake, partitions, columns, reason):
    sentry = affected(lake)
    lake.append(fan_out(2))
    answer = named_clearance(sentry.project, ORDERS, partitions, columns)
    assert not answer.open
    assert reason in answer.message


def test_without_an_accepted_version_or_its_files_every_slice_waits(lake):
    lake.write(days(1, 5), partition_by=["day"])
    lake.append(fan_out(2))
    sentry = lake.sentry(tables={ORDERS: {"keys": ["order_id"], "hold": "affected"}})
    assert "no accepted version" in ask(sentry, 1).message
    sentry.approve(sentry.check().id, by="sales", reason="Meant", force=True)
    lake.write(days(1, 3), partition_by=["day"])
    sentry.check()
    lake.vacuum()
    assert "could not be judged" in ask(sentry, 1).message
    assert sentry.check().tables[0].slices == ()


def test_a_table_that_is_also_held_for_being_late_has_no_clear_slice(lake):
    sentry = affected(lake, table={"fresh_within": {"age": "1s", "hold": True}})
    lake.append(fan_out(2))
    time.sleep(1.1)
    assert not ask(sentry, 1).open


def test_a_sampled_table_lets_only_unchanged_partitions_through(lake):
    sentry = affected(lake, table={"sample_pct": 50})
    lake.append(days(6))
    lake.delta().delete(f"day = '{day(2)}' and shop = 'a'")
    assert clear_days(sentry, 6) == [1, 3, 4, 5]


def test_the_tables_own_where_still_applies_to_a_slice(lake):
    sentry = affected(lake, table={"where": "\"shop\" = 'a' or shop is null"})
    lake.append(fan_out(1, "b"))
    lake.append(fan_out(2, "a"))
    assert clear_days(sentry, 5) == [1, 3, 4, 5]


@pytest.mark.parametrize(
    ("column", "clear"),
    [
        ("day", [1, 2, 4]),
        ("day::varchar", [1, 2, 4]),
        ("strftime(day, '%d/%m/%Y')", []),
        ("strftime(day, '%Y%m%d')::int", []),
        ("(day::varchar || ' 03:00:00+00')::timestamptz", [1, 3, 4]),
        ("day + interval 3 hour", [1, 4]),
    ],
)
def test_a_time_window_covers_every_row_that_its_reader_may_take(lake, column, clear):
    """The bad rows are from 3 March at 03:00, which in UTC is still 2 March in New York."""

    def timed(query):
        return f"select *, {column} as seen from ({query})"

    def is_clear(number):
        zone = ZoneInfo("America/New_York")
        window = datetime(2026, 3, number, tzinfo=zone), datetime(2026, 3, number + 1, tzinfo=zone)
        return judge_slice(sentry.project, held, Slice((Partitions("seen", (), (window,)),)))[0]

    sentry = affected(lake, timed(days(1, 5)))
    lake.append(timed(fan_out(3)))
    [held] = sentry.check().tables
    assert list(filter(is_clear, range(1, 5))) == clear


class TestAssertions:
    def test_one_failed_row_halts_its_slice_whatever_share_is_allowed(self, lake):
        least = {"column": "amount", "min": 0, "allow_pct": 2}
        sentry = affected(lake, table={"assert": [least, {"row_count": {"min": 5 * PER_DAY}}]})
        lake.append(days(6, amount="-1"))
        lake.append(days(7, amount=f"if(range = {7 * PER_DAY}, -1, range % 50 + 0.5)"))
        lake.append(days(8))
        assert clear_days(sentry, 8) == [1, 2, 3, 4, 5, 8]
        assert [ask(sentry, 6, columns=[name]).open for name in ("shop", "amount")] == [True, False]

    def test_a_column_that_the_diff_ignores_is_not_taken_for_unchanged(self, lake):
        known = {"column": "note", "in": ["ok"]}
        sentry = affected(lake, table={"assert": [known], "ignore": ["note"]})
        lake.delta().update({"note": "'bad'"}, predicate=f"order_id = {2 * PER_DAY}")
        lake.append(fan_out(4))
        assert clear_days(sentry, 5) == [1, 3, 5]

    def test_a_value_that_is_repeated_across_days_halts_the_day_that_brought_it(self, lake):
        def coded(query, code="order_id"):
            return f"select *, {code} as code from ({query})"

        sentry = affected(lake, coded(days(1, 5)), {"assert": [{"unique": ["code"]}]})
        lake.append(coded(days(6), f"if(order_id = {6 * PER_DAY}, {PER_DAY}, order_id)"))
        assert clear_days(sentry, 6) == [1, 2, 3, 4, 5]
        assert not ask(sentry, columns=["amount"]).open


class TestLoads:
    IN_CENTS = "(range % 50 + 0.5) * 100"

    def test_a_day_in_cents_waits_however_it_is_cut_or_diluted(self, lake):
        sentry = affected(lake, days(1, 20))
        lake.append(days(21, amount=self.IN_CENTS))
        assert [rule.name for rule in sentry.check().tables[0].rules][:1] == ["extreme-load"]
        for number in range(22, 26):
            lake.append(days(number))
        assert clear_days(sentry, 22) == [*range(1, 21), 22]
        assert not ask(sentry, *range(21, 26)).open
        assert not ask(sentry, 21, order_id=21 * PER_DAY).open
        assert [ask(sentry, 21, columns=[c]).open for c in ("shop", "amount")] == [True, False]

    def test_half_a_load_halts_the_readers_of_every_column(self, lake):
        sentry = affected(lake, days(1, 20))
        lake.append(f"{days(21)} limit 20")
        assert clear_days(sentry, 21)[-1] == 20
        assert not ask(sentry, columns=["shop"]).open

    def test_a_part_of_an_ordinary_load_is_not_too_small(self, lake):
        sentry = affected(lake, days(1, 20))
        lake.append(days(21))
        lake.append(fan_out(21, "a"))
        assert [ask(sentry, 21, shop=shop).open for shop in "ab"] == [False, True]


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.exhaustive) for n in range(1, 60))]
)
def test_a_reader_that_is_let_through_never_sees_a_row_that_made_the_table_fail(lake, seed):
    """Each fault spoils some days, and some columns or all. The test keeps its own list of them."""
    chance = random.Random(seed)
    moved = {"name": "moved", "when": {"any_change": True, "column": "day"}, "then": "block"}
    sentry = affected(
        lake,
        days(1, 12),
        {"assert": [{"column": "note", "not_null": True}]},
        policy={"include_default": True, "rules": [moved]},
    )
    faults = ["repeat", "repeat elsewhere", "move", "lose", "blank", "cents", None]
    old_days, new_day = chance.sample(range(1, 13), 8), 13
    spoiled, touched = {}, set()
    for fault in [chance.choice(faults[:-2]), *chance.choices(faults, k=2)]:
        here, there = old_days.pop(), old_days.pop()
        row = f"order_id = {here * PER_DAY + chance.randrange(PER_DAY)}"
        if fault == "repeat":
            lake.append(fan_out(here, chance.choice("ab")))
        elif fault == "repeat elsewhere":
            lake.append(f"select * replace (date '{day(here)}' as day) from ({fan_out(there)})")
        elif fault == "move":
            lake.delta().update({"day": f"'{day(there)}'::date"}, predicate=row)
            spoiled[there] = None
        elif fault == "lose":
            lake.delta().delete(f"day = '{day(here)}'")
        elif fault == "blank":
            lake.delta().update({"note": "null"}, predicate=row)
        else:
            here, new_day = new_day, new_day + 1
            lake.append(days(here, amount=TestLoads.IN_CENTS) if fault else days(here))
        touched.add(here)
        if fault:
            spoiled[here] = {"blank": "note", "cents": "amount"}.get(fault)
    assert sentry.check().tables[0].held
    for number in (*spoiled, *chance.sample(range(1, new_day), 4)):
        taken = {number, *chance.sample(range(1, new_day), chance.choice([0, 0, 2]))}
        columns = chance.choice([None, ["shop"], ["amount"], ["note", "shop"]])
        hurt = [spoiled[n] for n in taken & spoiled.keys()]
        answer = ask(sentry, *taken, columns=columns)
        if any(not (column and columns) or column in columns for column in hurt):
            assert not answer.open, answer.message
        elif not taken & {*touched, *spoiled}:
            assert answer.open, answer.message


def test_the_command_takes_partitions_and_columns(lake):
    def gate(*options):
        return run("gate", ORDERS, *options, cwd=lake.folder)

    affected(lake)
    lake.append(fan_out(2))
    first, second = (("--partition", f"day={day(number)}") for number in (1, 2))
    asked = [(), first, second, (*first, *second), (*second, "--partition", "shop=b")]
    assert [gate(*options).code for options in asked] == [1, 0, 1, 1, 0]
    [verdict] = gate(*first, "--column", "shop", "--column", "amount", "--format", "json").json[
        "slices"
    ]
    assert verdict["slice"] == f"day = {day(1)}; columns amount and shop"
    assert "takes COLUMN=VALUE" in gate("--partition", day(1)).err
    lake.configure(tables={ORDERS: {"keys": ["order_id"]}})
    whole = gate(*first)
    assert (whole.code, "hold: affected" in whole.out) == (1, True)
