"""Sends one alert when a hold or lateness begins, and one when it ends.

A failure here changes no verdict.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sentry_dagster.config.alerts import AlertSettings
from sentry_dagster.errors import LedgerError, ReadError
from sentry_dagster.ledger.alerts import LATENESS
from sentry_dagster.ledger.baselines import baseline_key
from sentry_dagster.model.acceptance import Alert
from sentry_dagster.model.assessment import TableAssessment
from sentry_dagster.model.codec import dump, fingerprint, load
from sentry_dagster.model.freshness import Freshness
from sentry_dagster.project import Project
from sentry_dagster.reports.advice import next_step_text
from sentry_dagster.reports.freshness import next_step

_log = logging.getLogger(__name__)


def announce(project: Project, assessment: TableAssessment) -> None:
    """Give a live table's assessment to the plugins' listeners and to the alert channels.

    A channel gets an alert only if its last one said the opposite, so calling this after every
    check sends no duplicates.
    """
    for listener in project.plugins.after_check:
        listener(project, assessment)
    with _then_deliver(project, assessment.table):
        _queue(project, assessment, "", assessment.held, lambda: _alert(project, assessment))
        if assessment.freshness:
            _queue_lateness(project, assessment, assessment.freshness)


def announce_lateness(project: Project, table: str, freshness: Freshness) -> None:
    """Alert on lateness, or on its end, that a poll noticed with no check.

    The table's last assessment says whose channels are concerned.
    """
    if not project.config.settings.alerts:
        return
    with _then_deliver(project, table):
        assessments, baseline = project.ledger.assessments, project.ledger.baselines.current(table)
        last = assessments.against(table, baseline)
        if not last and (accepting := baseline_key(baseline)):
            last = assessments.get(accepting).tables[0]
        if last:
            _queue_lateness(project, last, freshness)


@contextmanager
def _then_deliver(project: Project, table: str) -> Iterator[None]:
    try:
        yield
        deliver(project)
    except LedgerError as error:
        _log.warning("Alerts for %s are put off. %s", table, error)


def _queue_lateness(project: Project, last: TableAssessment, freshness: Freshness) -> None:
    """Nothing is said while freshness is unknown, nor of learned lateness in observe mode."""
    known = freshness.due or freshness.last_write
    observed = freshness.learned and project.config.table(last.table).mode == "observe"
    if known and not (freshness.late and observed):
        _queue(project, last, LATENESS, freshness.late, lambda: _lateness(project, last, freshness))


def _queue(
    project: Project, assessment: TableAssessment, topic: str, bad: bool, alert: Callable[[], Alert]
) -> None:
    """Queue bad news or its all-clear for each channel that was last told the opposite."""
    concerned = {owner.lower() for owner in _owners(assessment)}
    for channel in project.config.settings.alerts:
        outbox, name = project.ledger.alerts, channel_name(channel) + topic
        routed = not channel.owners or concerned & {owner.lower() for owner in channel.owners}
        # If lineage could not be read, any owner may be affected, so every channel is told. An
        # all-clear is offered to every channel, and reaches those that had the bad news.
        wanted = routed or assessment.lineage_error or not bad
        if wanted and outbox.last_was_hold(assessment.table, name) != bad:
            _queue_once(project, assessment, name, bad, alert())


def _queue_once(
    project: Project, assessment: TableAssessment, channel: str, bad: bool, alert: Alert
) -> None:
    """Queue an alert, unless the channel already knows of the upstream cause of this hold.

    Nothing is recorded then. So if the table is still held when that other hold ends, its next
    check does send an alert.
    """
    outbox, cause = project.ledger.alerts, assessment.upstream_cause
    with project.ledger.database.write(lock=cause.table if cause else alert.table):
        if not (cause and alert.origin and outbox.announces(alert.origin, channel)):
            outbox.add(alert.table, channel, bad, dump(alert))


def _owners(assessment: TableAssessment) -> list[str]:
    owners = {assessment.owner, *(consumer.owner for consumer in assessment.downstream)}
    return sorted(filter(None, owners))


def deliver(project: Project) -> None:
    """Send the queued alerts that are due, in order.

    An alert that fails stays queued, and so do the later ones for the same channel.
    """
    for channel in project.config.settings.alerts:
        for pending in project.ledger.alerts.claim(channel_name(channel)):
            from sentry_dagster.outlets.webhooks import send

            try:
                send(channel, load(Alert, pending.body))
            except ReadError as error:
                _log.warning("%s It will be tried again.", error)
                project.ledger.alerts.record_attempt(pending, delivered=False)
                break
            project.ledger.alerts.record_attempt(pending, delivered=True)


def _origin(held: TableAssessment) -> str:
    """Name the held table upstream, or the write there, that caused a hold, or else its table."""
    if (cause := held.upstream_cause) is None:
        return held.table
    return cause.table if cause.state == "held" else f"{cause.table}@v{cause.version}"


def channel_name(channel: AlertSettings) -> str:
    """Name a channel in the ledger by a digest of its URL, because a webhook's URL is a secret."""
    return fingerprint(channel.url.get_secret_value())[:16]


def _alert(project: Project, assessment: TableAssessment) -> Alert:
    approval = assessment.approval
    return Alert(
        event="held" if assessment.held else "cleared",
        table=assessment.table,
        version=assessment.candidate.version if assessment.candidate else None,
        assessment=assessment.id,
        verdict=assessment.verdict,
        summary=f"Approved by {approval.who}: {approval.reason}"
        if approval
        else assessment.summary,
        rules=assessment.rules if assessment.held else (),
        notify=assessment.notify,
        next_step=next_step_text(assessment) if assessment.held else None,
        stale=assessment.stale,
        link=project.caller.run_url() or project.config.settings.dagster_url,
        causes=assessment.causes[:3] if assessment.held else (),
        origin=_origin(assessment) if assessment.held else None,
    )


def _lateness(project: Project, last: TableAssessment, freshness: Freshness) -> Alert:
    return Alert(
        event="late" if freshness.late else "fresh",
        table=last.table,
        version=last.candidate.version if last.candidate else None,
        assessment=last.id,
        verdict=last.verdict,
        summary=freshness.description,
        notify=tuple(_owners(last)),
        next_step=next_step(freshness) if freshness.late else None,
        link=project.caller.run_url() or project.config.settings.dagster_url,
        freshness=freshness,
    )
