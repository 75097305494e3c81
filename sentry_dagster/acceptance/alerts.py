"""Sends one alert when a hold begins and one when it ends. A failure here changes no verdict."""

import logging

from sentry_dagster.config.alerts import AlertSettings
from sentry_dagster.errors import LedgerError, ReadError
from sentry_dagster.model.acceptance import Alert
from sentry_dagster.model.assessment import TableAssessment
from sentry_dagster.model.codec import dump, fingerprint, load
from sentry_dagster.project import Project
from sentry_dagster.reports.advice import next_step_text

_log = logging.getLogger(__name__)


def announce(project: Project, assessment: TableAssessment) -> None:
    """Give a live table's assessment to the plugins' listeners and to the alert channels.

    A channel gets an alert only if its last one said the opposite, so calling this after every
    check sends no duplicates.
    """
    for listener in project.plugins.after_check:
        listener(project, assessment)
    owners = {assessment.owner, *(consumer.owner for consumer in assessment.downstream)}
    concerned = {owner.lower() for owner in owners if owner}
    try:
        for channel in project.config.settings.alerts:
            outbox, name = project.ledger.alerts, _name(channel)
            routed = not channel.owners or concerned & {owner.lower() for owner in channel.owners}
            # If lineage could not be read, any owner may be affected, so every channel is told. An
            # all-clear is offered to every channel, and reaches those that were told of the hold.
            wanted = routed or assessment.lineage_error or not assessment.held
            if wanted and outbox.last_was_hold(assessment.table, name) != assessment.held:
                outbox.add(
                    assessment.table, name, assessment.held, dump(_alert(project, assessment))
                )
        deliver(project)
    except LedgerError as error:
        _log.warning("Alerts for %s are put off. %s", assessment.table, error)


def deliver(project: Project) -> None:
    """Send the queued alerts that are due, in order.

    An alert that fails stays queued, and so do the later ones for the same channel.
    """
    for channel in project.config.settings.alerts:
        for pending in project.ledger.alerts.claim(_name(channel)):
            from sentry_dagster.outlets.webhooks import send

            try:
                send(channel, load(Alert, pending.body))
            except ReadError as error:
                _log.warning("%s It will be tried again.", error)
                project.ledger.alerts.record_attempt(pending, delivered=False)
                break
            project.ledger.alerts.record_attempt(pending, delivered=True)


def _name(channel: AlertSettings) -> str:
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
    )
