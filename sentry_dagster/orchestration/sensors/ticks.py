"""What the sensors' ticks share: a time budget, a cursor, and runs that are tried again."""

import json
import math
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar

import dagster as dg

from sentry_dagster.acceptance.alerts import deliver
from sentry_dagster.acceptance.polling import pause
from sentry_dagster.errors import ConfigError, ReadError, SentryError
from sentry_dagster.model.codec import dump, load
from sentry_dagster.model.names import TableName
from sentry_dagster.orchestration import internals
from sentry_dagster.orchestration.coverage import Coverage
from sentry_dagster.orchestration.resource import RESOURCE, SentryResource
from sentry_dagster.project import Project
from sentry_dagster.reports.document import plain

T = TypeVar("T")

CURSOR_FORMAT = 1
VERDICT_TAG = "sentry/verdict"
RETRIED_BY_SENSOR = {"dagster/max_retries": "0"}
"""A run that holds a table has failed for good, and one that crashed is the sensor's to retry."""
_WORK_TAG = "sentry/work"
_ALERT_SECONDS = 5
_MOST_SAID = 5


class QuietSensor(dg.SensorDefinition):
    """When Dagster copies a sensor, as it does to load it, it warns of a beta parameter."""

    def with_attributes(self, **attributes: Any) -> dg.SensorDefinition:
        with internals.quietly():
            copy = super().with_attributes(**attributes)
        copy.__class__ = type(self)
        return copy


class Tick:
    """One evaluation of a sensor. It starts by sending the alerts that are still queued."""

    def __init__(self, context: dg.SensorEvaluationContext) -> None:
        sentry: SentryResource = getattr(context.resources, RESOURCE)
        self.context = context
        self.project = sentry.project
        self.settings = self.project.config.settings.sensors
        self._budget = self.settings.time_budget.total_seconds()
        self._ends = time.monotonic() + self._budget
        self._news: list[str] = []
        sentry.learn(context.repository_def)
        try:
            _within(_ALERT_SECONDS, "A webhook", lambda: deliver(self.project))
        except SentryError as error:
            context.log.warning(plain(f"Queued alerts are put off. {error}"))

    @property
    def over(self) -> bool:
        return time.monotonic() >= self._ends

    def ask(self, party: str, work: Callable[[], T]) -> T:
        """Work that may hang. Dagster would fail the tick and drop its cursor, so give up first."""
        try:
            return _within(self._budget, party, work)
        except _OverdueError:
            self.project.abandon()
            raise

    def say(self, message: str, *, fault: bool = False) -> None:
        """For the tick's log and, if it starts no run, its skip reason. Faults come first."""
        (self.context.log.warning if fault else self.context.log.debug)(plain(message))
        self._news.insert(0 if fault else len(self._news), plain(message))

    def cursor(self, kind: type[T]) -> T:
        """The cursor's fields, as a dataclass that has defaults for all."""
        text = self.context.cursor or json.dumps({"format": CURSOR_FORMAT})
        try:
            fields = json.loads(text)
            if fields["format"] > CURSOR_FORMAT:
                raise ConfigError(
                    f"This sensor's cursor has format {fields['format']}, from a newer release. "
                    "Upgrade sentry-dagster, or clear the cursor on the sensor's page."
                )
            return load(kind, fields)
        except (ValueError, LookupError, TypeError):
            raise ConfigError(
                "This sensor's cursor is not one that it wrote. Clear it on the sensor's page."
            ) from None

    def result(
        self,
        cursor: object,
        requests: list[dg.RunRequest],
        quiet: str,
        events: list[dg.AssetMaterialization] | None = None,
    ) -> dg.SensorResult:
        more = [f"And {left:,} more."] if (left := len(self._news) - _MOST_SAID) > 0 else []
        return dg.SensorResult(
            run_requests=requests,
            skip_reason=None if requests else " ".join([*self._news[:_MOST_SAID], *more]) or quiet,
            cursor=json.dumps({"format": CURSOR_FORMAT, **dump(cursor)}, separators=(",", ":")),
            asset_events=[*(events or ())],
        )

    def tables(self) -> dict[TableName, dg.AssetKey]:
        if self.context.repository_def is None:
            raise ConfigError("Give build_sensor_context the `definitions` that have the checks.")
        return checked_tables(self.project, self.context.repository_def)


def checked_tables(project: Project, repository: object) -> dict[TableName, dg.AssetKey]:
    """The asset of each table whose checks are in this code location."""
    checked = Coverage.of(project.config, internals.location_assets(repository)).checked
    return {table: key for table, key in checked.items() if project.config.protects(table)}


def run_tables(context: dg.OpExecutionContext, project: Project) -> dict[TableName, dg.AssetKey]:
    """The same, in a run. A job that is executed by itself has only sentry.yml to go by."""
    repository = internals.repository_of(context)
    return checked_tables(project, repository) if repository else Coverage.of(project.config).keys


@dataclass(frozen=True)
class Work:
    """Something to be run once. Its runs carry its key as a tag, and so are its only record."""

    key: str
    runs: tuple[dg.RunRecord, ...]

    @classmethod
    def of(cls, instance: dg.DagsterInstance, key: str) -> "Work":
        return cls(key, tuple(instance.get_run_records(dg.RunsFilter(tags={_WORK_TAG: key}))))

    @property
    def done(self) -> bool:
        """A run that failed because of its verdict has done its work."""
        runs = (record.dagster_run for record in self.runs)
        return any(run.is_success or VERDICT_TAG in run.tags for run in runs)

    def delay(self, max_wait: timedelta) -> str | None:
        """Why no run should start now. One that shows no life for `max_wait` is taken for dead."""
        if not self.runs:
            return None
        last = self.runs[0]
        age = datetime.now(UTC) - last.update_timestamp.replace(tzinfo=UTC)
        if not last.dagster_run.is_finished:
            return f"{run_name(last.dagster_run)} is under way" if age < max_wait else None
        pausing = age.total_seconds() < pause(len(self.runs))
        return f"{run_name(last.dagster_run)} failed, and will be tried again" if pausing else None

    def request(self, tags: Mapping[str, str] | None = None, **options: Any) -> dg.RunRequest:
        return dg.RunRequest(
            run_key=f"{self.key}-{len(self.runs) + 1}",
            tags={**RETRIED_BY_SENSOR, _WORK_TAG: self.key, **(tags or {})},
            **options,
        )


def run_name(run: dg.DagsterRun) -> str:
    return f"run {run.run_id[:8]}"


def status(*choices: bool | None) -> dg.DefaultSensorStatus:
    """The first choice that is made."""
    enabled = next(choice for choice in choices if choice is not None)
    return dg.DefaultSensorStatus.RUNNING if enabled else dg.DefaultSensorStatus.STOPPED


def whole_seconds(interval: timedelta) -> int:
    return math.ceil(interval.total_seconds())


class _OverdueError(ReadError):
    pass


def _within(seconds: float, party: str, work: Callable[[], T]) -> T:
    """The thread is a daemon, unlike an executor's, so work that hangs cannot hold up an exit."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:  # noqa: BLE001  # Raised again by `result`.
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    if not wait([future], seconds).done:
        raise _OverdueError(f"{party} gave no answer within {seconds:g} s. It will be asked again.")
    return future.result()
