"""What has been learned about a table, for people to read."""

from sentry_dagster.assessment.impact import walk
from sentry_dagster.assessment.masking import masked
from sentry_dagster.loads.history import with_masks
from sentry_dagster.loads.usual import usual_values
from sentry_dagster.model.load import Learned
from sentry_dagster.project import Project


def learned(project: Project, table: str) -> Learned:
    """The usual values and the limits for a load like the latest. No rows are read."""
    name = project.protected(table)
    settings = project.config.table(name)
    if settings.learning is None:
        return Learned(str(name), note="Learning is turned off for this table by `learn: false`.")
    options, _ = masked(settings.diff_options, [walk(project, name, depth=1).radius])
    hidden = {column.lower().partition(".")[0] for column in options.masked}
    history = [
        with_masks(load, hidden if options.max_samples else load.summary.new)
        for load in project.ledger.loads.history(name)
    ]
    return usual_values(str(name), history, settings.learning.sensitivity)
