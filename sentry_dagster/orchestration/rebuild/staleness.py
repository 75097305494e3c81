"""Finds, in Dagster's records, the assets and partitions that a table's incidents left stale."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, timedelta

import dagster as dg

from sentry_dagster.acceptance.stale import Incident
from sentry_dagster.orchestration import internals

Stale = dict[dg.AssetKey, set[str | None]]
"""The stale partitions of each asset. None stands for an asset that has no partitions."""
_Event = tuple[float, dg.AssetKey, str | None]
"""A time, an asset and its partition."""

_PAGE = 1000
_SLACK = timedelta(seconds=1)


def stale_partitions(
    graph: internals.AssetGraph,
    instance: dg.DagsterInstance,
    below: set[dg.AssetKey],
    incidents: Sequence[Incident],
) -> Stale:
    """Return what was halted or built from undone data, and has not been built properly since.

    The materializations of the assets `below` the table are replayed in order. One is stale if it
    was made while data that was later undone was live, or while a partition that it reads was
    stale. Building an asset again from a stale parent therefore does not make it fresh.
    """
    if not incidents:
        return {}
    undone = [(each.since.timestamp(), each.undone_until.timestamp()) for each in incidents]
    attempts = [e for incident in incidents for e in _attempts(graph, instance, below, incident)]
    first = min([*(since for since, _ in undone), *(at for at, _, _ in attempts)])
    events = (event for key in below for event in _materializations(instance, key, first))
    stale: Stale = defaultdict(set)
    built: dict[tuple[dg.AssetKey, str | None], float] = {}
    for at, key, partition in sorted(events, key=lambda event: event[0]):
        built[key, partition] = at
        if any(a <= at < b for a, b in undone) or _reads_stale(graph, stale, key, partition):
            stale[key].add(partition)
        else:
            stale[key].discard(partition)
    for at, key, partition in attempts:
        if built.get((key, partition), 0) < at:
            stale[key].add(partition)
    return {key: found for key in stale if (found := _existing(graph, key, stale[key]))}


def _materializations(
    instance: dg.DagsterInstance, key: dg.AssetKey, since: float
) -> Iterator[_Event]:
    wanted, cursor = dg.AssetRecordsFilter(key, after_timestamp=since), None
    while True:
        page = instance.fetch_materializations(wanted, _PAGE, cursor, ascending=True)
        yield from ((record.timestamp, key, record.partition_key) for record in page.records)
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


def _attempts(
    graph: internals.AssetGraph,
    instance: dg.DagsterInstance,
    below: set[dg.AssetKey],
    incident: Incident,
) -> Iterator[_Event]:
    """Yield what the runs during an incident set out to make, and the time at which they did.

    A run that is still queued or running is left out, because it may yet make its assets.
    """
    since, until = incident.since.astimezone(UTC), incident.until.astimezone(UTC)
    # Some storages keep the filter's times in whole seconds, so the run's own times decide.
    during = dg.RunsFilter(updated_after=since - _SLACK, created_before=until + _SLACK)
    for record in instance.get_run_records(during):
        run, start, end = record.dagster_run, record.start_time, record.end_time
        if start and end and since.timestamp() <= end and start < until.timestamp():
            for key in internals.planned(instance, run)[0] & below:
                partitions: Sequence[str | None] = graph.run_keys(key, run.tags) or [None]
                yield from ((start, key, partition) for partition in partitions)


def _existing(
    graph: internals.AssetGraph, key: dg.AssetKey, partitions: set[str | None]
) -> set[str | None]:
    """Leave out the partitions that the asset no longer has."""
    if (definition := graph.partitions(key)) is None:
        return partitions & {None}
    return {p for p in partitions if p is not None and graph.has_partition(definition, p)}
