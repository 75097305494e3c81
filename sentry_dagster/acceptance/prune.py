"""Keeping the ledger small."""

from datetime import UTC, datetime, timedelta

from sentry_dagster.ledger import pruning
from sentry_dagster.project import Project


def prune(project: Project, older_than: timedelta) -> int:
    """Delete old assessments, except those that an accepted version, an approval or a hold refers
    to.
    """
    return pruning.prune(project.ledger.database, datetime.now(UTC) - older_than)
