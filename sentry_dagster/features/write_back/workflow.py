"""Warns a table's consumers in their own catalogs, and withdraws the warnings afterwards.

The ledger records what each entity should show, and an outlet then makes the catalog match. A
failed write can therefore be retried, and two tables can warn one consumer without undoing each
other.
"""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Protocol

from sentry_dagster.assessment.impact import impact
from sentry_dagster.errors import ConfigError, LedgerError, RefusedError, SentryError
from sentry_dagster.features.write_back.model import Action, Cause, Delivery, Notice, WriteBack
from sentry_dagster.model.assessment import TableAssessment
from sentry_dagster.model.lineage import Downstream, split_node
from sentry_dagster.model.names import TableName
from sentry_dagster.model.text import listing
from sentry_dagster.project import Project
from sentry_dagster.reports.document import visible

if TYPE_CHECKING:
    from sentry_dagster.features.write_back.ledger import Notices


DAGSTER = "dagster"
"""The Dagster outlet. Its notices wait in the ledger until a step, which has the instance, sends
them.
"""

_CHECK_SECONDS = 20
"""The longest that a check spends delivering notices. The rest wait for the next check."""
_RETRY_SECONDS = 300
_log = logging.getLogger(__name__)


class Outlet(Protocol):
    def show(self, entity: str, notices: Sequence[Notice]) -> bool:
        """Make an entity show just these notices, the worst first. False if it is not there.

        `RefusedError` is about this entity. Any other `SentryError` is about the whole outlet.
        """


def after_check(project: Project, assessment: TableAssessment) -> None:
    """Bring the warnings in line with a live table's assessment. It never raises.

    When nothing has changed it only reads the ledger.
    """
    if assessment.context != "run" or assessment.staged:
        return
    try:
        wanted = _of_hold(project, assessment)
        due = _record(project, assessment.table, "hold", wanted, _partial(assessment))
        now = [notice for notice, at in due.items() if at is not None and at <= time.time()]
        failures = {d.error for d in _deliver(project, now, _CHECK_SECONDS) if d.error}
    except SentryError as error:
        failures = {str(error)}
    except Exception:  # noqa: BLE001  # A verdict stands whatever a catalog answers.
        _log.exception("Write-back for %s failed.", assessment.table)
        return
    for failure in sorted(failures):
        _log.warning("Write-back for %s is put off. %s", assessment.table, failure)


def write_back(
    project: Project,
    table: str,
    *,
    columns: Iterable[str] = (),
    clear: bool = False,
    dry_run: bool = False,
) -> WriteBack:
    """Warn a table's consumers that it is held or, with `columns`, of a plan to drop or retype
    those.

    `clear` withdraws the warnings of a plan. Those of a hold are withdrawn only when the hold ends.
    """
    name, columns = TableName(table), [columns] if isinstance(columns, str) else list(columns)
    if not project.config.settings.write_back.to:
        raise ConfigError(
            f"Write-back is off. Set `write_back: {{to: [...]}}` in {project.config.path.name}, "
            "with any of datahub, unity_catalog and dagster."
        )
    if columns and clear:
        raise ConfigError("Either name columns to warn of, or clear the warnings. Not both.")
    cause: Cause = "plan" if columns or clear else "hold"
    if cause == "plan":
        radius = impact(project, name, columns=columns)
        headline = f"{listing(sorted(columns), 3)} of {name} will be dropped or retyped"
        wanted = _notices(project, name, cause, headline, () if clear else radius.downstream)
        note, partial = radius.error or radius.cut_short, bool(radius.error and not clear)
    else:
        live = _live_assessment(project, name)
        wanted = _of_hold(project, live) if live else []
        note, partial = (live.lineage_note, _partial(live)) if live else (None, False)
    due = _record(project, name, cause, wanted, partial, dry_run)
    # Notices that were already delivered are sent again, in case somebody removed them.
    sent = {} if dry_run else {d.notice: d for d in _deliver(project, due, math.inf)}
    deliveries = []
    for notice, at in due.items():
        delivery = sent.get(notice) or Delivery(notice, _action(notice, dry_run))
        same = at is None and delivery.action in ("written", "queued")
        deliveries.append(replace(delivery, action="unchanged") if same else delivery)
    return WriteBack(str(name), tuple(deliveries), dry_run, (note,) if note else ())


def deliver_to(project: Project, outlet: Outlet, name: str) -> None:
    """Send the due notices of the outlet called `name`, which the caller supplies. Failures are
    logged.
    """
    try:
        if _notices_store(project).due(name):
            with project.ledger.leases.acquire(f"write-back {name}"):
                due = _notices_store(project).due(name)
                for error in {d.error for d in _send(project, due, math.inf, outlet) if d.error}:
                    _log.warning("Write-back is put off. %s", error)
    except SentryError as error:
        _log.warning("Write-back is put off. %s", error)


def _live_assessment(project: Project, table: TableName) -> TableAssessment | None:
    """The recorded assessment of the live version, or None if that version is accepted."""
    from sentry_dagster.acceptance.status.tables import status

    (found,) = status(project, [table]).tables
    if found.state == "accepted":
        return None
    if found.assessment is None or found.state == "unchecked":
        raise RefusedError(
            f"The live version of {table} has no verdict to warn of. Run `sentry-dagster check "
            f"{table}`, or name the columns that you plan to change."
        )
    return found.assessment


def _partial(assessment: TableAssessment) -> bool:
    return assessment.held and assessment.lineage_error


def _of_hold(project: Project, assessment: TableAssessment) -> list[Notice]:
    """Return the notices for a held table's consumers, or none if it is not held.

    The text has no value, version or id, so it need not be rewritten while the hold lasts.
    """
    if not assessment.held:
        return []
    rules = listing([rule.name for rule in assessment.rules if rule.verdict.holds], 3)
    headline = f"{assessment.table} is held ({assessment.verdict}: {rules})"
    return _notices(project, assessment.table, "hold", headline, assessment.downstream)


def _notices(
    project: Project, table: str, cause: Cause, headline: str, consumers: Sequence[Downstream]
) -> list[Notice]:
    outlets = dict.fromkeys(project.config.settings.write_back.to)
    assets = {n for g in project.graphs()[1:] for n in g.entities} if DAGSTER in outlets else ()
    names = {consumer.id: consumer.name for consumer in consumers}
    notices = []
    for consumer in consumers:
        if consumer.impact == "unaffected":
            continue
        effect = "Breaking" if consumer.impact == "breaking" else "At risk"
        path = " -> ".join(names.get(step, step) for step in consumer.path)
        text = visible(f"{effect}: {headline}. It reaches this through {path}.")
        kind = split_node(consumer.id)[0]
        in_catalog = {"datahub": kind != "asset", "unity_catalog": kind == "table"}
        notices += [
            Notice(str(table), cause, outlet, consumer.id, consumer.impact, text)
            for outlet in outlets
            if in_catalog.get(outlet, consumer.id in assets)
        ]
    return notices


def _record(
    project: Project,
    table: str,
    cause: Cause,
    wanted: Sequence[Notice],
    partial: bool,
    dry_run: bool = False,
) -> dict[Notice, float | None]:
    """Replace a table's notices for one cause, and return all its notices with their due times.

    If lineage was only `partial`, none is withdrawn, since a consumer that is missing from it may
    still be affected.
    """
    store, outlets = _notices_store(project), project.config.settings.write_back.to
    stored = {notice: at for notice, at in store.of(table).items() if notice.outlet in outlets}
    latest = {
        (n.cause, n.outlet, n.entity): (
            n if partial or n.cause != cause else replace(n, impact=None, text="")
        )
        for n in stored
    }
    latest |= {(n.cause, n.outlet, n.entity): n for n in wanted}
    if (changed := [notice for notice in latest.values() if notice not in stored]) and not dry_run:
        store.put(changed)
    return {notice: stored.get(notice, 0) for notice in latest.values()}


def _deliver(project: Project, notices: Iterable[Notice], seconds: float) -> Iterator[Delivery]:
    deadline, by_outlet = time.monotonic() + seconds, defaultdict(list)
    for notice in notices:
        by_outlet[notice.outlet].append(notice)
    by_outlet.pop(DAGSTER, None)
    for name, due in by_outlet.items():
        with project.ledger.leases.acquire(f"write-back {name}"):
            yield from _send(project, due, deadline)


def _send(
    project: Project, due: Sequence[Notice], deadline: float, outlet: Outlet | None = None
) -> Iterator[Delivery]:
    """Deliver one outlet's notices. If the outlet is down, the rest are postponed without being
    tried.
    """
    store = _notices_store(project)
    for index, notice in enumerate(due):
        if time.monotonic() > deadline:
            return
        try:
            outlet = outlet or _outlet(project, notice.outlet)
            found = outlet.show(notice.entity, store.current(notice.outlet, notice.entity))
        except LedgerError:
            raise
        except SentryError as error:
            failed = [notice] if isinstance(error, RefusedError) else due[index:]
            store.settle(failed, time.time() + _RETRY_SECONDS)
            yield from (Delivery(each, "failed", str(error)) for each in failed)
            if not isinstance(error, RefusedError):
                return
        else:
            store.settle([notice])
            yield Delivery(notice, _action(notice, True) if found else "absent")


def _action(notice: Notice, delivered: bool) -> Action:
    if not delivered:
        return "queued"
    return "written" if notice.impact else "removed"


def _outlet(project: Project, name: str) -> Outlet:
    if name == "datahub":
        from sentry_dagster.features.write_back.datahub import DataHubOutlet
        from sentry_dagster.lineage.datahub import connect
        from sentry_dagster.reports.markdown import inline

        return DataHubOutlet(connect(project.config), inline)
    from sentry_dagster.backends.capabilities import RunsSparkSql
    from sentry_dagster.features.write_back.unity_catalog import UnityCatalogOutlet

    if not isinstance(backend := project.backend(), RunsSparkSql):
        raise ConfigError("Write-back to unity_catalog needs the databricks or spark backend.")
    return UnityCatalogOutlet(backend)


def _notices_store(project: Project) -> "Notices":
    """The store is imported on first use, because it loads SQLAlchemy."""
    from sentry_dagster.features.write_back.ledger import Notices

    return Notices(project.ledger.database)
