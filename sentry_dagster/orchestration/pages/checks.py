"""Reports a table's checks again when what they show is no longer where the table stands."""

from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import dagster as dg

from sentry_dagster.acceptance.bypass import active_bypass
from sentry_dagster.acceptance.freshness import polled_freshness
from sentry_dagster.acceptance.polling import wakes_warehouse
from sentry_dagster.acceptance.status.standing import as_of_now, latest, without_rebuilt
from sentry_dagster.errors import ConfigError, SentryError
from sentry_dagster.model.acceptance import Bypass
from sentry_dagster.model.assessment import TableAssessment
from sentry_dagster.model.names import TableName
from sentry_dagster.orchestration import internals
from sentry_dagster.orchestration.check_names import named, ours_among
from sentry_dagster.orchestration.freshness import FRESHNESS, HELD_AS_LATE
from sentry_dagster.orchestration.results import (
    POLICY,
    STATE,
    TO_REBUILD,
    UNREAD,
    check_results,
    unassessed_results,
)
from sentry_dagster.project import Project
from sentry_dagster.reports.ui.launchpad import Launchpad

REPEATED = "reported"
"""The metadata that marks a result which a sensor took from the ledger, with no check."""
_COMPARED = ("assessment", STATE, TO_REBUILD, "bypass")
"""The metadata of the `policy` check in which a change calls for new results."""


@dataclass(frozen=True)
class Page:
    """What a `policy` check shows, or showed until a later run failed to give it a result."""

    evaluation: dg.AssetCheckEvaluation
    at: float
    run_id: str
    """The last run that set out to give it a result. Empty if a sensor gave the last one."""
    lost: bool

    def fact(self, name: str) -> Any:
        return getattr(self.evaluation.metadata.get(name), "value", None)

    @property
    def unread(self) -> bool:
        """Whether it says that the table is absent, or could not be read or assessed."""
        if state := self.fact(STATE):
            return bool(state == UNREAD)
        # The first release recorded no state.
        return not (self.fact("assessment") and (self.evaluation.passed or self.fact("version")))

    def says(self, result: dg.AssetCheckResult) -> bool:
        shown = self.evaluation
        same = all(shown.metadata.get(name) == result.metadata.get(name) for name in _COMPARED)
        return same and (shown.passed, shown.severity) == (result.passed, result.severity)


def policy_pages(
    instance: dg.DagsterInstance, keys: Iterable[dg.AssetKey]
) -> dict[dg.AssetKey, Page]:
    """Return the page of each asset whose `policy` check has ever had a result."""
    pages = {}
    attempts = internals.last_check_attempts(instance, [dg.AssetCheckKey(k, POLICY) for k in keys])
    for check, (run_id, result) in attempts.items():
        if shown := result or internals.last_evaluation(instance, check):
            pages[check.asset_key] = Page(*shown, run_id, lost=result is None)
    return pages


class CheckPages:
    """Gives results to some of our `checks`, from outside their own steps.

    In a step, pass the context's `log_event` as `emit`, and the results belong to that run.
    """

    def __init__(
        self,
        project: Project,
        instance: dg.DagsterInstance,
        checks: Collection[dg.AssetCheckKey],
        launchpad: Launchpad,
        emit: Callable[[Any], None] | None = None,
    ) -> None:
        self._project = project
        self._instance = instance
        self._checks = checks
        self._launchpad = launchpad
        self._emit = emit or instance.report_runless_asset_event
        self._marks = {} if emit else {REPEATED: "by a sensor, with no run"}

    def show(self, key: dg.AssetKey, assessment: TableAssessment) -> None:
        self._report(key, self._results(key, as_of_now(self._project, assessment)))

    def show_unreadable(self, table: TableName, key: dg.AssetKey, reason: str) -> None:
        """Fail the table's checks, unless they say already that it cannot be read."""
        page = policy_pages(self._instance, [key]).get(key)
        if page and page.unread and not page.lost:
            return
        enforced = self._project.config.table(table).mode == "enforce"
        bypass = self._bypass(table) if enforced else None
        self._report(key, unassessed_results(table, reason, key, enforced=enforced, bypass=bypass))

    def refresh(
        self, tables: Mapping[TableName, dg.AssetKey], read: Collection[TableName] = ()
    ) -> list[TableName]:
        """Report again the tables whose pages are out of date, and return them.

        `read` are the tables that a poll has just found unchanged since their last check. For any
        other, a failure is not replaced by an older pass, as it may concern data not yet checked.
        """
        holds = self._project.ledger.assessments.holds()
        pages = policy_pages(self._instance, tables.values())
        return [
            table
            for table, key in tables.items()
            if key in pages and self._refresh(table, key, pages[key], table in holds, table in read)
        ]

    def refresh_staged(self, keys: Iterable[dg.AssetKey]) -> None:
        """Report again each staged load that has been approved, published or audited anew."""
        assessments = self._project.ledger.assessments
        for key, page in policy_pages(self._instance, keys).items():
            if page.lost or page.unread:
                continue  # A load that nobody has audited may have been staged since.
            with suppress(ConfigError):  # The audit has been pruned.
                shown = assessments.get(page.fact("assessment")).tables[0]
                audit = as_of_now(self._project, shown)
                if audit.ending and (newest := assessments.last_audit_like(shown)):
                    audit = as_of_now(self._project, newest)
                if not page.says((results := self._results(key, audit))[-1]):
                    self._report(key, results)

    def _refresh(
        self, table: TableName, key: dg.AssetKey, page: Page, held: bool, read: bool
    ) -> bool:
        now = (
            self._current(table, page, read) if held or self._in_doubt(table, page, read) else None
        )
        if now is None:
            return False
        results = self._results(key, now)
        if page.says(results[-1]) and not page.lost:
            return False
        if now.freshness is None:
            results = [result for result in results if result.check_name != FRESHNESS]
            self._repeat_freshness(key, page)
        self._report(key, results)
        return True

    def _in_doubt(self, table: TableName, page: Page, read: bool) -> bool:
        """Whether the page of a table that is not held says anything that can expire."""
        project = self._project
        if page.lost or page.unread or not page.evaluation.passed or page.fact(HELD_AS_LATE):
            return True
        if page.fact(TO_REBUILD) and not wakes_warehouse(project.config):
            return True  # Only the consumers' own logs show that they have been rebuilt.
        declared = project.config.table(table).fresh_within
        late = read and declared and declared.hold and polled_freshness(project, table, None)
        return bool(late and late.held)

    def _current(self, table: TableName, page: Page, read: bool) -> TableAssessment | None:
        """Return the assessment that the page should show, or None if it is best left alone."""
        project = self._project
        run = self._instance.get_run_by_id(page.run_id) if page.run_id else None
        if (run and not run.is_finished) or (now := latest(project, table)) is None:
            return None
        knows_no_better = not read and now.at.timestamp() <= page.at
        if knows_no_better and (page.unread or (page.lost and not now.held)):
            return None
        freshness = polled_freshness(project, table, None)
        if freshness and freshness.failed and not (read or page.fact(HELD_AS_LATE)):
            freshness = None  # Rows may have arrived that no check has seen.
        return replace(without_rebuilt(project, now), freshness=freshness)

    def _repeat_freshness(self, key: dg.AssetKey, page: Page) -> None:
        """Put back the result that a failed run took from the `freshness` check."""
        check = ours_among(self._checks, key).get(FRESHNESS)
        if page.lost and check and (last := internals.last_evaluation(self._instance, check)):
            self._emit(internals.for_latest_materialization(self._instance, last[0]))

    def _results(self, key: dg.AssetKey, assessment: TableAssessment) -> list[dg.AssetCheckResult]:
        """A bypass in a run's tag is left out: it ended with that run, for all other runs."""
        halts = assessment.halts_readers and not assessment.staged
        bypass = self._bypass(assessment.table) if halts else None
        return check_results(assessment, key, bypass, self._launchpad)

    def _bypass(self, table: str) -> Bypass | None:
        with suppress(SentryError):  # As for the gate, an unreadable bypass counts as none.
            return active_bypass(self._project, table)
        return None

    def _report(self, key: dg.AssetKey, results: Iterable[dg.AssetCheckResult]) -> None:
        for result in named(results, self._checks):
            found = evaluation(result.with_metadata({**result.metadata, **self._marks}))
            self._emit(internals.for_latest_materialization(self._instance, found))


def evaluation(result: dg.AssetCheckResult) -> dg.AssetCheckEvaluation:
    assert result.asset_key
    return dg.AssetCheckEvaluation(
        asset_key=result.asset_key,
        check_name=result.check_name or "",
        passed=result.passed,
        metadata=result.metadata,
        severity=result.severity,
        description=result.description,
    )
