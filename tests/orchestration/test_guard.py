"""The guard on each kind of asset, the recheck after a step, and pinned reads."""

import asyncio

import dagster as dg
import duckdb
import pytest

from sentry_dagster import ConfigError, GateWarning, SentryResource, guarded, protect
from tests.support.lake import FAN_OUT, ORDERS, orders
from tests.support.runs import T, accepted, asset, run

pytestmark = pytest.mark.slow


class Greeting(dg.ConfigurableResource):
    word: str = "hello"


class Size(dg.Config):
    rows: int = 1


class Store(dg.IOManager):
    def __init__(self, lake):
        self.lake, self.values = lake, {}

    def handle_output(self, context, value):
        self.values[context.get_identifier()[-1]] = value

    def load_input(self, context):
        if context.asset_key == T:
            return self.lake.delta().version()
        return self.values[context.get_identifier()[-1]]


def every_kind(ran):
    @dg.asset(ins={"rows": dg.AssetIn(T)}, io_manager_key="store")
    def with_input(context: dg.AssetExecutionContext, rows: int, config: Size, greeting: Greeting):
        ran.append(("with_input", rows, config.rows, greeting.word, context.asset_key.path))
        return dg.Output(rows, metadata={"mine": 1})

    @dg.asset(deps=[T], required_resource_keys={"greeting"}, config_schema={"n": dg.Noneable(int)})
    def old_style(context: dg.OpExecutionContext) -> int:
        ran.append(("old_style", context.resources.greeting.word, type(context).__name__))
        return 1

    @dg.asset(deps=[T])
    async def awaited() -> int:
        await asyncio.sleep(0)
        ran.append("awaited")
        return 1

    @dg.asset(deps=[T])
    async def streamed():
        ran.append("streamed")
        yield dg.Output(1)

    @dg.asset(deps=[T], check_specs=[dg.AssetCheckSpec("own", asset="self_checked")])
    def self_checked():
        ran.append("self_checked")
        yield dg.MaterializeResult()
        yield dg.AssetCheckResult(passed=True)

    @dg.multi_asset(outs={"left": dg.AssetOut(), "right": dg.AssetOut()}, deps=[T])
    def pair() -> tuple[int, int]:
        ran.append("pair")
        return 1, 2

    @dg.op(ins={"after": dg.In(dg.Nothing)}, out=dg.DynamicOut())
    def spread():
        ran.append("spread")
        yield from (dg.DynamicOutput(n, f"n{n}") for n in (1, 2))

    @dg.op
    def double(number, config: Size):
        return 2 * number * config.rows

    @dg.op
    def total(numbers):
        ran.append(("total", sum(numbers)))

    @dg.graph
    def inner(numbers):
        return total(numbers)

    @dg.graph_asset(ins={"after": dg.AssetIn(T, dagster_type=dg.Nothing)})
    def graphed(after):
        return inner(spread(after).map(double.alias("twice")).collect())

    return [with_input, old_style, awaited, streamed, self_checked, pair, graphed]


def test_every_kind_of_asset_runs_as_it_did_and_is_halted_before_its_body(lake):
    accepted(lake)
    ran = []
    source = dg.AssetSpec(T).with_io_manager_key("store")
    resources = {"store": Store(lake), "greeting": Greeting()}
    bare = dg.Definitions([source, *every_kind(ran)], resources=resources)
    rows = {"config": {"rows": 5}}
    config = {"ops": {"with_input": rows, "graphed": {"ops": {"twice": rows}}}}
    before = run(bare, run_config=config)
    expected = sorted(map(str, ran))
    assert ("total", 30) in ran
    ran.clear()

    defs = protect(bare, lake.config)
    after = run(defs, run_config=config)
    assert after.success
    assert after.made == before.made | {"orders"}
    assert sorted(map(str, ran)) == expected
    assert after.checks["own"].passed
    assert after.materializations["with_input"].metadata["mine"].value == 1

    ran.clear()
    lake.append(FAN_OUT)
    held = run(defs, dg.AssetSelection.all() - dg.AssetSelection.assets(T))
    assert (ran, held.made) == ([], set())
    assert all("fan-out" in failure for failure in held.failures.values())
    assert len(held.failures) == 7


class Loading(dg.IOManager):
    def __init__(self, load):
        self.load = load

    def handle_output(self, context, value): ...

    def load_input(self, context):
        return self.load()


def test_the_gate_is_asked_before_an_input_is_loaded_and_again_before_the_body(lake):
    sentry, loaded, ran = lake.sentry(), [], []

    def load():
        loaded.append(lake.delta().version())
        lake.append(FAN_OUT)

    @dg.asset(ins={"rows": dg.AssetIn(T)}, retry_policy=dg.RetryPolicy(max_retries=1))
    def plain(rows, sentry: SentryResource):
        ran.append(sentry.snapshot(ORDERS))

    @dg.multi_asset(specs=[SPECS[1]], ins={"rows": dg.AssetIn(T)}, can_subset=True)
    def divisible(rows): ...

    @dg.graph_asset(ins={"rows": dg.AssetIn(T)})
    def graphed(rows):
        return dg.op(name="inner")(lambda rows: None)(rows)

    readers = dg.Definitions([plain, divisible, graphed], resources={"io_manager": Loading(load)})
    defs = protect(readers, lake.config)
    copy = defs.get_assets_def("plain").map_asset_specs(lambda s: s.merge_attributes(deps=["x"]))
    absent = run(defs, ["plain", "d1", "graphed"]).failures
    absent["copy"] = run(
        dg.Definitions([copy, dg.AssetSpec(T)], resources=defs.resources)
    ).failures["plain"]
    assert [f"{ORDERS} does not exist" in said for said in absent.values()] == [True] * 4

    lake.write(orders())
    sentry.check()
    assert "held while this step ran" in run(defs, "plain").failures["plain"]
    held = run(defs, "plain")
    assert "Halted.\nmain.sales.orders@v1 is held" in held.failures["plain"]
    assert not any(event.is_step_up_for_retry for event in held.events)
    assert (loaded, ran) == ([0], [])


def reading(lake, pinned, seen, when="before"):
    def read(sentry):
        version = sentry.snapshot(ORDERS).version if pinned else None
        lake.append(FAN_OUT)
        seen.append(version)

    @dg.asset(deps=[T])
    def d1(sentry: SentryResource):
        if when == "before":
            read(sentry)
        yield dg.MaterializeResult()
        if when == "after":
            read(sentry)

    return protect(dg.Definitions([d1, asset("d2", "d1")]), lake.config)


@pytest.mark.parametrize(("when", "made"), [("before", set()), ("after", {"d1"})])
def test_a_bad_write_during_an_unpinned_asset_fails_its_step(lake, when, made):
    accepted(lake)
    result = run(reading(lake, False, [], when), "d1*")
    assert "held while this step ran" in result.failures["d1"]
    assert result.made == made


def test_a_pinned_read_is_of_the_accepted_version_and_survives_a_later_bad_write(lake):
    accepted(lake)
    seen = []
    result = run(reading(lake, True, seen), "d1*")
    assert (seen, result.made, list(result.failures)) == ([0], {"d1"}, ["d2"])


def test_a_good_write_during_an_asset_changes_nothing(lake):
    accepted(lake)
    d1 = dg.asset(key="d1", deps=[T])(lambda: lake.append(orders(1000, 1010)))
    assert run(protect(dg.Definitions([d1]), lake.config), "d1").success


def test_a_step_that_keeps_a_duckdb_file_open_is_rechecked_once_it_closes_the_file(lake):
    file, writes = lake.folder / "shop.duckdb", [FAN_OUT, orders(1000, 1010)]
    with duckdb.connect(file) as database:
        database.sql(f"create schema sales; create table sales.orders as {orders()}")

    @dg.asset(deps=[T])
    def d1():
        with duckdb.connect(file) as database:
            database.sql(f"insert into sales.orders {writes.pop()}")
            yield dg.MaterializeResult()

    config = lake.configure(backend={"type": "duckdb", "path": file.name})
    defs = protect(dg.Definitions([d1]), config)
    assert run(defs, "d1").failures == {}
    assert "fan-out" in run(defs, "d1").failures["d1"]


def test_the_gate_reads_no_data_of_an_accepted_version(lake):
    accepted(lake)
    for file in lake.path().glob("*.parquet"):
        file.write_bytes(b"unreadable")
    assert run(protect(dg.Definitions([asset("d1", T)]), lake.config), "d1").made == {"d1"}


SPECS = [
    dg.AssetSpec(T),
    dg.AssetSpec("d1", deps=[T]),
    dg.AssetSpec("d2", deps=["d1"]),
    dg.AssetSpec("other"),
]


def project(write, calls, *, can_subset, heeds=True):
    """One op that writes the orders and what follows from them."""

    @dg.multi_asset(specs=SPECS, can_subset=can_subset)
    def everything(context: dg.AssetExecutionContext):
        calls.append([])
        for spec in SPECS:
            if spec.key in context.selected_asset_keys or not heeds:
                calls[-1].append(spec.key.path[-1])
                if spec.key == T:
                    write()
                yield dg.MaterializeResult(asset_key=spec.key)

    return dg.Definitions([everything, asset("outside", "d2"), asset("beside", "other")])


def test_a_subsettable_asset_is_split_at_the_table_it_writes(lake):
    accepted(lake)
    calls = []
    bad = protect(project(lambda: lake.append(FAN_OUT), calls, can_subset=True), lake.config)
    held = run(bad)
    assert calls == [["orders", "other"]]
    assert held.made == {"orders", "other", "beside"}
    assert "policy" in held.failed_checks
    assert not held.success

    later = run(bad, ["d1", "other"])
    assert later.made == {"other"}
    assert "Left out d1." in later.failures["everything"]

    calls.clear()
    repair = protect(project(lambda: lake.write(orders()), calls, can_subset=True), lake.config)
    assert len(run(repair).made) == 6
    assert calls == [["orders", "other"], ["d1", "d2"]]


def test_a_subsettable_asset_that_ignores_its_selection_is_called_once(lake):
    accepted(lake)
    calls, queries = [], [FAN_OUT, orders(1000, 1010)]
    defs = project(lambda: lake.append(queries.pop()), calls, can_subset=True, heeds=False)
    defs = protect(defs, lake.config)
    assert (len(run(defs).made), len(calls)) == (6, 1)
    assert run(defs).made == {"orders"}


def test_an_indivisible_asset_is_named_and_stopped_when_it_yields_the_table(lake):
    accepted(lake)
    calls, writes = [], [lambda: lake.write(orders()), lambda: lake.append(FAN_OUT)]
    with pytest.warns(GateWarning, match=f"everything both writes and reads {ORDERS}"):
        defs = protect(project(lambda: writes.pop()(), calls, can_subset=False), lake.config)
    assert run(defs).made == {"orders"}
    assert calls == [["orders"]]
    assert len(run(defs).made) == 6


@pytest.mark.filterwarnings("ignore::sentry_dagster.GateWarning")
@pytest.mark.parametrize("can_subset", [True, False])
def test_a_version_pinned_before_the_write_does_not_clear_the_write(lake, can_subset):
    accepted(lake)

    @dg.multi_asset(specs=SPECS[:2], can_subset=can_subset)
    def merge(context: dg.AssetExecutionContext, sentry: SentryResource):
        if T in context.selected_asset_keys:
            sentry.snapshot(ORDERS)
            lake.append(FAN_OUT)
            yield dg.MaterializeResult(asset_key=T)
        if dg.AssetKey("d1") in context.selected_asset_keys:
            yield dg.MaterializeResult(asset_key="d1")

    assert run(protect(dg.Definitions([merge]), lake.config)).made == {"orders"}


@pytest.mark.parametrize("yields", [True, False], ids=["yielding", "returning None"])
def test_an_asset_with_required_outputs_records_nothing_that_it_did_not_make(lake, yields):
    accepted(lake)
    asked, queries = set(), [FAN_OUT, orders(1000, 1010)]
    outs = {"t": dg.AssetOut(dagster_type=dg.Nothing, key=T)}
    outs["d1"] = dg.AssetOut(dagster_type=dg.Nothing)

    @dg.multi_asset(outs=outs, internal_asset_deps={"t": set(), "d1": {T}}, can_subset=True)
    def both(context: dg.AssetExecutionContext):
        names = [
            name for name in outs if name in context.op_execution_context.selected_output_names
        ]
        asked.update(names)
        if "t" in names:
            lake.append(queries.pop())
        return (dg.Output(None, name) for name in names) if yields else None

    with pytest.warns(GateWarning, match="make no output required"):
        defs = protect(dg.Definitions([both]), lake.config)
    assert (run(defs).made, asked) == ({"orders", "d1"}, {"t", "d1"})
    assert run(defs).made == {"orders"}


def test_a_subsettable_asset_may_return_its_results(lake):
    accepted(lake)

    @dg.multi_asset(specs=SPECS, can_subset=True)
    def everything(context: dg.AssetExecutionContext):
        keys = [spec.key for spec in SPECS if spec.key in context.selected_asset_keys]
        return tuple(dg.MaterializeResult(asset_key=key) for key in keys)

    defs = protect(dg.Definitions([everything]), lake.config)
    assert run(defs).made == {"orders", "d1", "d2", "other"}
    lake.append(FAN_OUT)
    assert run(defs).made == {"orders", "other"}


@pytest.mark.filterwarnings("ignore::sentry_dagster.GateWarning")
def test_a_step_that_passes_over_its_held_table_makes_nothing_below_it(lake):
    accepted(lake)
    lake.append(FAN_OUT)

    @dg.multi_asset(specs=[dg.AssetSpec(T, skippable=True), SPECS[1]])
    def nothing_new():
        yield dg.MaterializeResult(asset_key="d1")

    assert not run(protect(dg.Definitions([nothing_new]), lake.config)).made


def test_a_graph_that_writes_the_table_and_reads_it_is_halted_between_its_ops(lake):
    accepted(lake)
    writes = [lambda: lake.write(orders()), lambda: lake.append(FAN_OUT)]
    load = dg.op(name="load")(lambda: writes.pop()())
    derive = dg.op(name="derive")(lambda loaded: None)

    @dg.graph(out={"table": dg.GraphOut(), "d1": dg.GraphOut()})
    def both():
        table = load()
        return {"table": table, "d1": derive(table)}

    both = dg.AssetsDefinition.from_graph(
        both,
        keys_by_output_name={"table": T, "d1": dg.AssetKey("d1")},
        internal_asset_deps={"table": set(), "d1": {T}},
    )
    defs = protect(dg.Definitions([both]), lake.config)
    assert run(defs).made == {"orders"}
    assert run(defs).made == {"orders", "d1"}


def test_guarded_works_without_protect_and_leaves_direct_calls_alone(lake):
    accepted(lake)

    @guarded
    @dg.asset(deps=[T])
    def d1() -> int:
        return 7

    resources = {"sentry": SentryResource(config_path=str(lake.config))}
    defs = dg.Definitions([d1], resources=resources)
    assert run(defs).made == {"d1"}
    lake.append(FAN_OUT)
    assert "fan-out" in run(defs).failures["d1"]
    assert d1() == 7


def test_guarded_says_where_it_goes():
    with pytest.raises(ConfigError, match="Put it above @asset"):
        guarded(lambda: None)
