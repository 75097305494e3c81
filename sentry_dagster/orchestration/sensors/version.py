"""The version sensor, named `sentry_drift` in Dagster: it runs a table's checks after a write."""

import time
from dataclasses import dataclass, field
from functools import partial

import dagster as dg

from sentry_dagster.acceptance.polling import (
    SHORT,
    Entry,
    Memory,
    Poller,
    Visit,
    to_check,
    wakes_warehouse,
)
from sentry_dagster.assessment.commits import data_commits
from sentry_dagster.errors import ReadError, SentryError
from sentry_dagster.model.codec import fingerprint
from sentry_dagster.model.names import TableName
from sentry_dagster.model.text import count, listing
from sentry_dagster.orchestration import internals
from sentry_dagster.orchestration.assets import data_version, op_name
from sentry_dagster.orchestration.check_names import check_keys
from sentry_dagster.orchestration.coverage import ConfigSource, Coverage, as_config
from sentry_dagster.orchestration.resource import RESOURCE
from sentry_dagster.orchestration.sensors.history import VERSION_SENSOR_TAG, History
from sentry_dagster.orchestration.sensors.lateness import report_lateness
from sentry_dagster.orchestration.sensors.pages import refresh_pages
from sentry_dagster.orchestration.sensors.schedule import SETTLE, TableChecks
from sentry_dagster.orchestration.sensors.ticks import (
    RETRIED_BY_SENSOR,
    AssetEvent,
    QuietSensor,
    Tick,
    status,
    whole_seconds,
)
from sentry_dagster.orchestration.translator import DATA_VERSION
from sentry_dagster.reports.document import plain


def build_drift_sensor(
    config: ConfigSource = None, *, enabled: bool | None = None
) -> dg.SensorDefinition:
    """The sensor `sentry_drift`, which checks a protected table when anyone writes to it.

    It covers the tables whose checks are in its code location, and runs nothing but those checks.
    It starts on, unless that would wake a Databricks warehouse. `enabled` overrides that, and
    `sensors.drift.enabled`.
    """
    loaded = as_config(config)
    settings = loaded.settings.sensors.drift
    costs_nothing = not any(wakes_warehouse(loaded, table) for table in loaded.settings.tables)
    return QuietSensor(
        "sentry_drift",
        evaluation_fn=_evaluate,
        asset_selection=TableChecks(),
        minimum_interval_seconds=whole_seconds(settings.interval),
        default_status=status(enabled, settings.enabled, costs_nothing),
        required_resource_keys={RESOURCE},
        description="Runs a protected table's checks when it has new data, whoever wrote it.",
    )


@dataclass
class _Cursor:
    """The poller's `Memory`, in the form that is stored between ticks.

    Dagster stores a copy with every tick, so it is compact: a table with nothing pending takes 13
    characters. The field names are part of the stored format.
    """

    started: float = field(default_factory=time.time)
    began: float = 0
    began_before: float = 0
    after: str | None = None
    quiet: str = ""
    """For each table with nothing pending, a digest of its name and its `Entry.mark`, joined."""
    pending: dict[str, Entry] = field(default_factory=dict)

    def memory(self) -> Memory:
        width = 2 * SHORT + 1
        tokens = (self.quiet[at : at + width] for at in range(0, len(self.quiet), width))
        entries = {token[:SHORT]: Entry(token[SHORT:]) for token in tokens}
        return Memory({**entries, **self.pending}, self.after, self.began, self.began_before)

    def next(self, memory: Memory) -> "_Cursor":
        entries = {key: entry for key, entry in memory.entries.items() if any(entry)}
        pending = {key: entry for key, entry in entries.items() if any(entry[1:])}
        quiet = "".join(key + entry.mark for key, entry in entries.items() if key not in pending)
        return _Cursor(
            self.started, memory.began, memory.began_before, memory.after, quiet, pending
        )


def _evaluate(context: dg.SensorEvaluationContext) -> dg.SensorResult:
    return _VersionSensor(Tick(context)).result()


class _VersionSensor:
    def __init__(self, tick: Tick) -> None:
        self.tick = tick
        self.settings = tick.settings.drift
        self.keys = tick.tables()
        self.cursor = tick.cursor(_Cursor)
        self.memory = self.cursor.memory()
        self.history = History(tick.context.instance, self.keys, self.settings.max_wait)
        self.poller = Poller(tick.project, self.memory, self.history)
        self.events: list[AssetEvent] = []
        self.damaged: list[Visit] = []

    def result(self) -> dg.SensorResult:
        if not self.keys:
            return self.tick.result(self.cursor, [], "This code location checks no table.")
        if (busy := len(self.history.own_runs)) >= self.settings.max_runs:
            waiting = f"Waiting for {count(busy, 'run')} of checks (sensors.drift.max_runs)."
            refresh_pages(self.tick, self.keys)
            return self.tick.result(self.cursor, [], waiting)
        visits = self._poll()
        refresh_pages(self.tick, self.keys, visits, self.damaged)
        cursor = self.cursor.next(self.memory)
        unreadable = sum(visit.state == "unreadable" for visit in visits)
        # Dagster alerts on a failed tick but discards its cursor, so fail only once the cursor
        # has nothing new to store.
        if unreadable == len(self.keys) and cursor.pending == self.cursor.pending:
            raise ReadError(plain(f"No table can be read. {visits[0].reason}"))
        changed = [visit for visit in visits if visit.state == "changed"]
        rest = " The next tick goes on with the rest." if self.memory.after else ""
        return self.tick.result(
            cursor,
            [self._request(changed)] if changed else [],
            f"Nothing new in {count(len(visits), 'table')}.{rest}",
            self.events,
        )

    def _poll(self) -> list[Visit]:
        """Poll tables until the time budget is spent or `max_tables` of them have changed."""
        visits, room = [], self.settings.max_tables
        for table in self.poller.remaining(self.keys):
            try:
                visit, events = self.tick.with_timeout("Its backend", partial(self._visit, table))
            except SentryError as error:
                visit, events = self.poller.unreadable(table, error), []
            self.poller.note(visit)
            visits.append(visit)
            self.events += events
            if visit.state == "unreadable":
                self.tick.report(f"{table} cannot be read: {visit.reason}", fault=True)
            elif visit.state == "waiting":
                self.tick.report(f"{table} waits: {visit.reason}.")
            room -= visit.state == "changed"
            if not room or self.tick.out_of_time:
                break
        return visits

    def _visit(self, table: TableName) -> tuple[Visit, list[AssetEvent]]:
        """Poll one table, and build the events for an outside write or for lateness."""
        visit, write = self._outside_write(self.poller.visit(table))
        # A warehouse that may be starting, or a file that a run has locked, is no fault.
        starting = visit.entry.since and wakes_warehouse(self.tick.project.config, table)
        if visit.state == "unreadable" and not starting and not self.history.running(table):
            self.damaged.append(visit)
        return visit, [write] if write else [*report_lateness(self.tick, visit, self.keys[table])]

    def _outside_write(self, visit: Visit) -> tuple[Visit, dg.AssetMaterialization | None]:
        """Build a materialization if the visit found a write from outside Dagster.

        A write from before the sensor first ran is reported only if no asset writes the table,
        since otherwise it may have been that asset's own.
        """
        table, live, key = visit.table, visit.live, self.keys[visit.table]
        if live is None or internals.is_partitioned(self._repository, key):
            return visit, None
        write = next(data_commits(self.tick.project.backend(table), live), None)
        if write is None or self.history.knows_of(live, write):
            return visit, None
        recent = write.at and write.at.timestamp() >= self.cursor.started
        writer = internals.writer_name(self._repository, key)
        if not recent and writer not in (None, f"{op_name(key)}_version"):
            return visit, None
        if visit.state == "current":
            # Dagster shows checks as out of date after a new materialization, so run them again.
            visit = to_check(table, visit.entry.mark, live, "it was written outside Dagster")
        facts = {"operation": write.operation, "written by": write.user, "job": write.job}
        return visit, dg.AssetMaterialization(
            key,
            description="Written outside Dagster, and noticed by sentry_drift.",
            metadata={
                "table version": str(live.version),
                **{name: plain(text) for name, text in facts.items() if text},
            },
            tags={DATA_VERSION: data_version(live)},
        )

    def _request(self, visits: list[Visit]) -> dg.RunRequest:
        """Request one run of the tables' checks.

        The run key comes from the cursor, so two daemons that evaluate one tick start a single run.
        """
        tables = [visit.table for visit in visits]
        names = plain(listing(list(tables), 3))
        why = " ".join(f"Checking {visit.table}, because {visit.reason}." for visit in visits)
        coverage = Coverage.of(
            self.tick.project.config, internals.location_assets(self._repository)
        )
        return dg.RunRequest(
            run_key=fingerprint(self.tick.context.cursor, tables)[:16],
            asset_selection=[],
            asset_check_keys=check_keys(coverage, tables),
            tags={
                **RETRIED_BY_SENSOR,
                **SETTLE,
                VERSION_SENSOR_TAG: "true",
                "sentry/tables": names,
                **self.tick.explain(why),
            },
        )

    @property
    def _repository(self) -> object:
        return self.tick.context.repository_def
