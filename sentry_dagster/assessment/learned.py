"""What has been learned about a table, for people to read."""

from sentry_dagster.loads.usual import usual_values
from sentry_dagster.model.load import Learned
from sentry_dagster.project import Project


def learned(project: Project, table: str) -> Learned:
    """The usual values and the limits for a load like the latest. Only the ledger is read."""
    name = project.protected(table)
    settings = project.config.table(name).learning
    if settings is None:
        return Learned(str(name), note="Learning is turned off for this table by `learn: false`.")
    return usual_values(str(name), project.ledger.loads.history(name), settings.sensitivity)
