"""The lineage sensor: it keeps a copy of the lineage, and reports consumers that come and go.

A catalog can take minutes to answer, so it is read in a run. The tick only decides when one is due.
"""

import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import dagster as dg

from sentry_dagster.assessment.lineage_copy import (
    LineageChange,
    lineage_changes,
    read_lineage,
    store_copy,
)
from sentry_dagster.errors import SentryError
from sentry_dagster.model.codec import fingerprint
from sentry_dagster.orchestration.coverage import ConfigSource, as_config
from sentry_dagster.orchestration.resource import RESOURCE
from sentry_dagster.orchestration.sensors.ticks import (
    QuietSensor,
    Tick,
    Work,
    run_tables,
    status,
    whole_seconds,
)
from sentry_dagster.reports.document import plain
from sentry_dagster.reports.markdown import to_markdown
from sentry_dagster.reports.running import lineage_blocks, lineage_line, lineage_warnings

_TICK_SECONDS = 60


def build_lineage_sensor(
    config: ConfigSource = None, *, enabled: bool | None = None
) -> dg.SensorDefinition:
    """The sensor `sentry_lineage`, and its job `sentry_lineage_refresh`.

    It starts on, unless lineage is read from a Databricks warehouse. `enabled` overrides that, and
    `sensors.lineage.enabled`.
    """
    top = as_config(config).settings
    settings = top.sensors.lineage
    return QuietSensor(
        "sentry_lineage",
        evaluation_fn=_evaluate,
        job=_job,
        minimum_interval_seconds=min(whole_seconds(settings.interval), _TICK_SECONDS),
        default_status=status(enabled, settings.enabled, top.lineage.type != "databricks"),
        required_resource_keys={RESOURCE},
        description="Records the consumers that a protected table gains and loses.",
    )


@dataclass(frozen=True)
class _Cursor:
    done: str = ""
    """The key of the last refresh that finished."""


def _evaluate(context: dg.SensorEvaluationContext) -> dg.SensorResult:
    """Request a refresh if the lineage in sentry.yml or in Dagster has changed.

    Lineage that comes from a catalog is also refreshed once in every `interval`.
    """
    tick = Tick(context)
    project, cursor = tick.project, tick.cursor(_Cursor)
    lineage = project.config.settings.lineage
    period = time.time() // tick.settings.lineage.interval.total_seconds()
    sources = [lineage.model_dump(exclude={"datahub"}), project.graph, sorted(tick.tables())]
    key = fingerprint(sources, None if lineage.type == "static" else period)[:16]
    if not cursor.done.endswith(key):
        # The key includes the previous refresh, so that a return to earlier lineage is run too.
        work = Work.of(context.instance, f"lineage-{fingerprint(cursor.done)[:8]}-{key}")
        if not work.done:
            if delay := work.delay(tick.settings.drift.max_wait):
                return tick.result(cursor, [], f"The refresh in {delay}.")
            due = "" if lineage.type == "static" else ", or its catalog is due to be read"
            why = f"it has changed{due}" if cursor.done else "there is no copy of it yet"
            request = work.request(tick.explain(f"Reading the lineage, because {why}."))
            return tick.result(cursor, [request], "")
        cursor = _Cursor(work.key)
    return tick.result(cursor, [], "The copy of the lineage is up to date.")


@dg.op(name="sentry_read_lineage", required_resource_keys={RESOURCE}, out={})
def _refresh(context: dg.OpExecutionContext) -> Iterator[Any]:
    """Read the lineage, report each table's changed consumers, and store the new copy.

    The copy is stored last, so after a crash the changes are reported again and not lost.
    """
    project = getattr(context.resources, RESOURCE).project
    keys = run_tables(context, project)
    try:
        fresh = read_lineage(project, keys)
    except SentryError as error:
        raise dg.Failure(plain(f"The copy of the lineage is left as it was. {error}")) from None
    guarded = project.graph.entities if project.graph else {}
    changes = lineage_changes(project, keys, fresh)
    for change in changes:
        warnings = lineage_warnings(change.added, guarded, project.config.protects)
        for warning in warnings:
            context.log.warning(plain(f"{change.table}: {warning}"))
        yield _observation(keys[change.table], change, warnings)
    store_copy(project, fresh)
    reload = "Reload the code location to see it in the asset graph."
    context.log.info(f"Lineage has changed. {reload}" if changes else "Lineage is as it was.")


def _observation(
    key: dg.AssetKey, change: LineageChange, warnings: Collection[str]
) -> dg.AssetObservation:
    blocks = lineage_blocks(change.consumers, change.added, change.gone)
    metadata: dict[str, Any] = {
        "consumers": len(change.consumers),
        "lineage": dg.MetadataValue.md(to_markdown(blocks, fold=False)),
    }
    lines = {
        "consumers added": lineage_line(change.added),
        "consumers gone": lineage_line(change.gone),
        "lineage warning": plain(" ".join(list(warnings)[:10])),
    }
    metadata |= {name: line for name, line in lines.items() if line}
    said = "Its consumers are recorded." if change.first else "Its consumers have changed."
    return dg.AssetObservation(key, description=said, metadata=metadata)


@dg.job(
    name="sentry_lineage_refresh",
    description="Reads who consumes the protected tables, and records what has changed.",
    executor_def=dg.in_process_executor,
)
def _job() -> None:
    _refresh()
