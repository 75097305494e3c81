"""Each test disables one hook as a changed Dagster would. The result must be a loud failure."""

import contextvars
import inspect

import dagster as dg
import pytest
from dagster._core.definitions.assets.job.asset_layer import AssetLayer
from dagster._core.execution.plan import compute_generator

from sentry_dagster.orchestration import internals
from tests.support.runs import asset, run

A, B = dg.AssetKey("a"), dg.AssetKey("b")
LOUD = f"The gate cannot be relied on with Dagster {dg.__version__}"


def passing(context, compute):
    yield from compute()


def wrapped(definition, around=passing):
    return internals.wrap(definition, internals.Wrapping(around, "extra"))


def failure(*assets):
    """The message of the run's only failed step, and the assets that the run still made."""
    result = run(dg.Definitions(assets, resources={"extra": "given"}))
    (message,) = result.failures.values()
    assert LOUD in message
    return message, result.made


def change_the_call(monkeypatch, call):
    """Have Dagster call an op's function through `call(invoke, function, *arguments)`."""
    invoke = compute_generator.invoke_compute_fn
    monkeypatch.setattr(compute_generator, "invoke_compute_fn", lambda *args: call(invoke, *args))


def test_a_function_that_runs_outside_the_steps_context_fails_before_its_body(monkeypatch):
    ran = []
    change_the_call(monkeypatch, contextvars.Context().run)
    message, made = failure(wrapped(dg.asset(key=A)(lambda: ran.append(1))))
    assert "without giving the guard the step's context" in message
    assert (ran, made) == ([], set())


def test_a_function_that_is_unwrapped_before_it_is_called_records_nothing(monkeypatch):
    change_the_call(monkeypatch, lambda invoke, fn, *args: invoke(inspect.unwrap(fn), *args))
    message, made = failure(wrapped(asset("a")), asset("b", "a"))
    assert "ran a without calling the guard" in message
    assert made == set()


def reader(ran):
    return dg.asset(key=B, ins={"rows": dg.AssetIn(A)})(lambda rows: ran.append(rows))


def test_inputs_that_are_loaded_without_asking_the_op_fail_the_step(monkeypatch):
    ran = []
    guarded = wrapped(reader(ran))
    monkeypatch.delattr(type(guarded.op), "input_def_named")
    message, made = failure(asset("a"), guarded)
    assert "loaded the inputs of b without calling the guard" in message
    assert (ran, made) == ([], {"a"})


def test_an_op_that_loses_its_hooks_when_it_is_copied_fails_the_step(monkeypatch):
    ran = []
    guarded = wrapped(reader(ran))
    monkeypatch.delattr(type(guarded.op), "with_replaced_properties")
    copied = guarded.map_asset_specs(lambda spec: spec.merge_attributes(deps=["x"]))
    assert "loaded the inputs of b" in failure(asset("a"), copied)[0]
    assert ran == []


def test_a_context_that_keeps_its_whole_selection_fails_the_step(monkeypatch):
    def around(context, compute):
        with internals.narrowed(context, {A}, set(), {B}):
            yield from compute()

    whole = property(lambda context: context.op_execution_context.whole.keys)
    monkeypatch.setattr(dg.AssetExecutionContext, "selected_asset_keys", whole)
    both = dg.multi_asset(name="both", specs=[dg.AssetSpec(A), dg.AssetSpec(B)], can_subset=True)
    message, made = failure(wrapped(both(lambda: None), around))
    assert "cannot leave assets out of both" in message
    assert made == set()


def test_a_graph_whose_ops_seem_to_feed_no_asset_fails_the_step(monkeypatch):
    def around(context, compute):
        monkeypatch.setattr(AssetLayer, "downstream_dep_assets_and_checks", lambda *_: set())
        internals.step_keys(context)
        yield from compute()

    @dg.graph_asset
    def a():
        return dg.op(name="inner")(lambda: 1)()

    assert "which ops feed a" in failure(wrapped(a, around))[0]


def test_an_asset_that_is_copied_with_its_old_op_fails_to_load(monkeypatch):
    original = asset("a")
    monkeypatch.setattr(dg.AssetsDefinition, "node_def", original.node_def)
    with pytest.raises(dg.Failure, match="its copy of a has no guard"):
        wrapped(original)


class TheirOp(dg.OpDefinition):
    pass


def test_an_op_of_another_class_keeps_it_and_fails_to_load_if_its_function_stays(monkeypatch):
    def theirs():
        op = TheirOp(lambda _context, _inputs: iter([dg.Output(1)]), "a", outs={"result": dg.Out()})
        return dg.AssetsDefinition.from_op(op)

    guarded = wrapped(theirs())
    assert type(guarded.op) is TheirOp
    assert run(dg.Definitions([guarded], resources={"extra": "given"})).made == {"a"}
    original = theirs()
    monkeypatch.setattr(TheirOp, "compute_fn", staticmethod(original.op.compute_fn))
    with pytest.raises(dg.Failure, match="a copy of a kept its old compute_fn"):
        wrapped(original)


def test_a_schedule_that_keeps_its_own_assets_fails_to_load(monkeypatch):
    schedule = dg.ScheduleDefinition("daily", cron_schedule="@daily", target=[asset("a")])
    target = schedule.target
    monkeypatch.setattr(dg.ScheduleDefinition, "target", property(lambda _: target))
    with pytest.raises(dg.Failure, match="kept its unguarded copy"):
        internals.take_target_assets(schedule)


def test_a_direct_call_is_not_taken_for_a_broken_hook():
    seven = wrapped(dg.asset(key=A)(lambda: 7))
    assert [seven(), seven.op(), seven.op.alias("b")(), seven.op.compute_fn.decorated_fn()] == [
        7
    ] * 4
    caller = dg.asset(key=B)(lambda: dg.MaterializeResult(metadata={"got": seven()}))
    assert run(dg.Definitions([caller])).materializations["b"].metadata["got"].value == 7


def test_the_copy_of_an_op_differs_only_in_its_function_and_its_resources():
    original = asset("a", "b", op_tags={"team": "sales"}, pool="loads")
    before, after = vars(original.op), vars(wrapped(original).op)
    differing = {name for name in {*before, *after} if before.get(name) is not after.get(name)}
    assert differing == {"_compute_fn", "_required_resource_keys"}
