"""The runs of the worked example. Each figure is read from Dagster, the ledger or the lake."""

import runpy
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import dagster as dg
from deltalake import DeltaTable

from sentry_dagster.api import Sentry
from sentry_dagster.demo.folder import HOME
from sentry_dagster.demo.model import Demo, Scene
from sentry_dagster.orchestration import internals

ORDERS = "main.sales.orders"
_ORDERS = dg.AssetKey(ORDERS.split("."))
_REVENUE = dg.AssetKey(["main", "sales", "daily_revenue"])
_FEATURES = dg.AssetKey(["main", "ml", "customer_features"])
_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def play(folder: Path, progress: Callable[[str], None]) -> Demo:
    """Load twice, then make two bad loads: one that a rule catches, and one that history does."""
    sys.path.insert(0, str(folder))
    defs: dg.Definitions = runpy.run_path(str(folder / "definitions.py"))["defs"]
    everything = defs.resolve_implicit_global_asset_job_def()
    load = {"asset_selection": [_ORDERS, _REVENUE, _FEATURES]}
    faulty = {"main__sales__orders": {"config": {"reload": True, "faulty_join": True}}}
    cents = {"main__sales__orders": {"config": {"in_cents": True}}}
    rollback = defs.resolve_job_def("sentry_rollback")
    on_orders = {"config": {"table": ORDERS}}
    runs: list[tuple[str, dg.JobDefinition, dict[str, Any], dict[str, Any]]] = [
        ("The history is loaded", everything, {}, {}),
        ("An ordinary day's load", everything, {}, load),
        ("A reload, in which a join fans out", everything, faulty, load),
        ("Someone runs the revenue alone", everything, {}, {"asset_selection": [_REVENUE]}),
        ("The rollback", rollback, {"rollback": on_orders}, {}),
        ("The rebuild", defs.resolve_job_def("sentry_rebuild"), {"rebuild": on_orders}, {}),
        ("A day's load in cents, for which nobody wrote a rule", everything, cents, load),
        ("The second rollback", rollback, {"rollback": on_orders}, {}),
    ]
    scenes = []
    with (
        dg.DagsterInstance.from_config(str(folder / HOME)) as instance,
        Sentry(folder / "sentry.yml") as sentry,
    ):
        for number, (title, job, ops, options) in enumerate(runs, 1):
            progress(f"Run {number} of {len(runs)}: {title[0].lower()}{title[1:]}")
            earlier = {run.run_id for run in instance.get_runs()}
            result = job.execute_in_process(
                {**_QUIET, "ops": ops}, instance, raise_on_error=False, **options
            )
            started = [run for run in instance.get_runs() if run.run_id not in earlier]
            scenes.append(_scene(title, result, started, instance, sentry))
    return Demo(str(folder), tuple(scenes))


def _scene(
    title: str,
    result: dg.ExecuteInProcessResult,
    runs: list[dg.DagsterRun],
    instance: dg.DagsterInstance,
    sentry: Sentry,
) -> Scene:
    """Summarize one run. `runs` includes any run that it started, as the rebuild job does."""
    planned = {key for run in runs for key in internals.planned(instance, run)[0]}
    latest = instance.get_latest_materialization_events(planned)
    made = {
        key for key, event in latest.items() if event and event.run_id in {r.run_id for r in runs}
    }
    evaluations = result.get_asset_check_evaluations()
    revenue = DeltaTable(sentry.project.config.folder.joinpath("lake", *_REVENUE.path))
    total = sum(value for batch in revenue.scan() for value in batch["revenue"].to_pylist())
    return Scene(
        title=title,
        run_id=result.run_id,
        success=result.success,
        materialized=tuple(sorted(".".join(key.path) for key in made)),
        halted=tuple(sorted(".".join(key.path) for key in planned - made)),
        checks={
            found.check_name: found.passed for found in evaluations if found.asset_key == _ORDERS
        },
        assessment=sentry.check(ORDERS).tables[0],
        revenue=str(total),
        revenue_version=revenue.version(),
    )
