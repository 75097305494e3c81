"""Finds, in Dagster's records, the assets and partitions that a table's incidents left stale."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, timedelta
from math import inf

import dagster as dg

from sentry_dagster.acceptance.stale import Incident
from sentry_dagster.orchestration import internals

Stale = dict[dg.AssetKey, set[str | None]]
"""The stale partitions of each asset. None stands for an asset that has no partitions."""
_Event = tuple[float, dg.AssetKey, str | None]
"""A time, an asset and its partition."""

_Step = tuple[str, str | None]
"""A run's id, and a step's key."""

_BACKFILL = "dagster/backfill"
_PAGE = 1000
_SLACK = timedelta(seconds=1)


def stale_partitions(
    graph: internals.AssetGraph,
    instance: dg.DagsterInstance,
    writers: set[dg.AssetKey],
    below: set[dg.AssetKey],
    incidents: Sequence[Incident],
) -> Stale:
    """Return what was halted or built from undone data, and has not been built properly since.

    The materializations of the assets `below` the table are replayed in order. One is stale if it
    was made while data that was later undone was live, by a step that began before the undoing, or
    while a partition that it reads was stale. Building an asset again from a stale parent therefore
    does not make it fresh. `writers` are the table's own assets.
    """
    if not incidents:
        return {}
    undone = [(each.since.timestamp(), each.undone_until.timestamp()) for each in incidents]
    attempts: list[_Event] = []
    overtaken: set[_Step] = set()
    for incident in incidents:
        runs = _runs_during(instance, incident)
        attempts += _attempts(graph, instance, below, runs)
        overtaken.update(_overtaken(instance, runs, writers, incident))
    first = min([*(since for since, _ in undone), *(at for at, _, _ in attempts)])
    events = (event for key in below for event in _materializations(instance, key, first))
    stale: Stale = defaultdict(set)
    built: dict[tuple[dg.AssetKey, str | None], float] = {}
    for (at, key, partition), step in sorted(events, key=lambda event: event[0][0]):
        built[key, partition] = at
        from_undone = step in overtaken or any(a <= at < b for a, b in undone)
        if from_undone or _reads_stale(graph, stale, key, partition):
            stale[key].add(partition)
        else:
            stale[key].discard(partition)
    for at, key, partition in attempts:
        if built.get((key, partition), 0) < at:
            stale[key].add(partition)
    return {key: found for key in stale if (found := _existing(graph, key, stale[key]))}


def _materializations(
    instance: dg.DagsterInstance, key: dg.AssetKey, since: float
) -> Iterator[tuple[_Event, _Step]]:
    wanted, cursor = dg.AssetRecordsFilter(key, after_timestamp=since), None
    while True:
        page = instance.fetch_materializations(wanted, _PAGE, cursor, ascending=True)
        for record in page.records:
            step = record.run_id, record.event_log_entry.step_key
            yield (record.timestamp, key, record.partition_key), step
        if not page.has_more:
            return
        cursor = page.cursor


def _reads_stale(
    graph: internals.AssetGraph, stale: Stale, key: dg.AssetKey, partition: str | None
) -> bool:
    for parent in graph.parents(key):
        if stale.get(parent):
            read = graph.parent_keys(key, parent, [partition] if partition else None)
            if read is None or not stale[parent].isdisjoint(read):
                return True
    return False


def _runs_during(instance: dg.DagsterInstance, incident: Incident) -> list[dg.RunRecord]:
    since, until = incident.since.astimezone(UTC), incident.until.astimezone(UTC)
    # A run's record is updated only with its status, so the filter on that would miss a long run.
    running = dg.RunsFilter(statuses=[dg.DagsterRunStatus.STARTED])
    # Some storages keep the filter's times in whole seconds, so the run's own times decide.
    during = dg.RunsFilter(updated_after=since - _SLACK, created_before=until + _SLACK)
    found = {r.storage_id: r for each in (running, during) for r in instance.get_run_records(each)}
    return [
        record
        for record in found.values()
        if (record.start_time or inf) < until.timestamp()
        and since.timestamp() <= (record.end_time or inf)
    ]


def _attempts(
    graph: internals.AssetGraph,
    instance: dg.DagsterInstance,
    below: set[dg.AssetKey],
    runs: Sequence[dg.RunRecord],
) -> Iterator[_Event]:
    """Yield what the runs, and the backfills of those that failed, set out to make, and when.

    A run that is still running is left out, because it may yet make its assets.
    """
    backfills: dict[str, float] = {}
    for record in runs:
        run, start = record.dagster_run, record.start_time
        if not (start and record.end_time):
            continue
        for key in internals.planned(instance, run)[0] & below:
            partitions: Sequence[str | None] = graph.run_keys(key, run.tags) or [None]
            yield from ((start, key, partition) for partition in partitions)
        if run.is_failure and (backfill := run.tags.get(_BACKFILL)):
            backfills[backfill] = min(start, backfills.get(backfill, start))
    for backfill, start in backfills.items():
        yield from (
            (start, key, partition) for key, partition in graph.given_up(backfill) if key in below
        )


def _overtaken(
    instance: dg.DagsterInstance,
    runs: Sequence[dg.RunRecord],
    writers: set[dg.AssetKey],
    incident: Incident,
) -> Iterator[_Step]:
    """Yield the steps that were running when the data was undone, but for one that did that."""
    if incident.undone_at is None:
        return
    at = incident.undone_at.timestamp()
    for record in (record for record in runs if at <= (record.end_time or inf)):
        for step in instance.get_run_step_stats(record.dagster_run.run_id):
            made = {entry.get_dagster_event().asset_key for entry in step.materialization_events}
            if (step.start_time or inf) < at <= (step.end_time or inf) and not made & writers:
                yield step.run_id, step.step_key


def _existing(
    graph: internals.AssetGraph, key: dg.AssetKey, partitions: set[str | None]
) -> set[str | None]:
    """Leave out the partitions that the asset no longer has."""
    if (definition := graph.partitions(key)) is None:
        return partitions & {None}
    return {p for p in partitions if p is not None and graph.has_partition(definition, p)}
