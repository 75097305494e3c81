"""What the sensors' ticks share: a time budget, a cursor, and runs that are tried again."""

import json
import math
import textwrap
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
from sentry_dagster.orchestration.pages.reviews import VERDICT_TAG
from sentry_dagster.orchestration.resource import RESOURCE, SentryResource
from sentry_dagster.orchestration.results import launchpad_for
from sentry_dagster.project import Project
from sentry_dagster.reports.document import plain

T = TypeVar("T")
AssetEvent = dg.AssetMaterialization | dg.AssetCheckEvaluation

CURSOR_FORMAT = 1
RETRIED_BY_SENSOR = {"dagster/max_retries": "0"}
"""Run tags that turn off Dagster's retries. A hold is final, and the sensor retries a crash."""
_WORK_TAG = "sentry/work"
_WHY_TAG = "sentry/why"
_ALERT_SECONDS = 5
_LONGEST_TICK = 55
"""Dagster fails a tick at 60 seconds."""
_MAX_MESSAGES = 5


class QuietSensor(dg.SensorDefinition):
    """A sensor that loads without a warning about a beta parameter that the user did not set.

    Dagster issues the warning when it copies a sensor. Its copy is a plain `SensorDefinition`, so
    the class is put back for the next copy. If that stops working, only the warning returns.
    """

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
        self._began = time.monotonic()
        self.launchpad = launchpad_for(self.project, context)
        self.closing = ""
        """A sentence that ends the skip reason, whatever else that says."""
        self._messages: list[str] = []
        sentry.learn(context.repository_def)
        try:
            _within(_ALERT_SECONDS, "A webhook", lambda: deliver(self.project))
        except SentryError as error:
            context.log.warning(plain(f"Queued alerts are put off. {error}"))

    @property
    def out_of_time(self) -> bool:
        return time.monotonic() >= self._began + self._budget

    def with_timeout(self, service: str, work: Callable[[], T]) -> T:
        """Call `work`, and raise a `ReadError` naming `service` if it outlasts the time budget.

        Dagster would otherwise fail the whole tick at its own timeout, and discard the cursor.
        """
        try:
            return _within(self._budget, service, work)
        except _OverdueError:
            self.project.abandon()
            raise

    def in_remaining_time(self, service: str, work: Callable[[], T]) -> T:
        """As `with_timeout`, for the work that ends a tick and may use all that is left of it."""
        return _within(max(round(self._began + _LONGEST_TICK - time.monotonic()), 1), service, work)

    def explain(self, why: str) -> dict[str, str]:
        """Log why a run is started, and return a tag for that run which says the same."""
        self.context.log.info(plain(why))
        return {_WHY_TAG: textwrap.shorten(plain(why), 250)}

    def report(self, message: str, *, fault: bool = False) -> None:
        """Log a message, and add it to the skip reason that is shown if the tick starts no run.

        A `fault` is logged as a warning, and goes first in the skip reason.
        """
        (self.context.log.warning if fault else self.context.log.debug)(plain(message))
        self._messages.insert(0 if fault else len(self._messages), plain(message))

    def cursor(self, kind: type[T]) -> T:
        """Parse the stored cursor into `kind`, a dataclass whose fields all have defaults."""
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
        events: list[AssetEvent] | None = None,
    ) -> dg.SensorResult:
        more = [f"And {left:,} more."] if (left := len(self._messages) - _MAX_MESSAGES) > 0 else []
        said = [*self._messages[:_MAX_MESSAGES], *more] or [quiet]
        return dg.SensorResult(
            run_requests=requests,
            skip_reason=None if requests else " ".join([*said, self.closing]).strip(),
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
    """Return the asset of each checked table, from inside a run.

    A job that is executed without its code location falls back on the tables in sentry.yml.
    """
    repository = internals.repository_of(context)
    return checked_tables(project, repository) if repository else Coverage.of(project.config).keys


@dataclass(frozen=True)
class Work:
    """A task that a sensor must run to completion once, and the runs that have tried it.

    Each run is tagged with the task's key. Those runs are the only record of its progress.
    """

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
        """Say why another run should not start yet, or return None if one may.

        An unfinished run that has not been updated for `max_wait` is assumed to have crashed.
        """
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
    """Return a sensor's default status from the first of the choices that is not None."""
    enabled = next(choice for choice in choices if choice is not None)
    return dg.DefaultSensorStatus.RUNNING if enabled else dg.DefaultSensorStatus.STOPPED


def whole_seconds(interval: timedelta) -> int:
    return math.ceil(interval.total_seconds())


class _OverdueError(ReadError):
    pass


def _within(seconds: float, service: str, work: Callable[[], T]) -> T:
    """Call `work` in a thread, and raise if it has not returned within `seconds`.

    It uses a daemon thread and not an executor, so work that hangs cannot stop the process exiting.
    """
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:  # noqa: BLE001  # Raised again by `result`.
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    if not wait([future], seconds).done:
        raise _OverdueError(
            f"{service} gave no answer within {seconds:g} s. It will be asked again."
        )
    return future.result()
