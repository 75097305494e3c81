"""Keeping the ledger small."""

from datetime import UTC, datetime, timedelta

from sentry_dagster.ledger import pruning
from sentry_dagster.project import Project


def prune(project: Project, older_than: timedelta) -> int:
    """Delete old assessments that no accepted version, approval or hold rests on."""
    return pruning.prune(project.ledger.database, datetime.now(UTC) - older_than)
