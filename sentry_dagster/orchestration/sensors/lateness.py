"""Reports a table that has become late with no write, from the drift sensor's own tick.

No run is requested, because its check would wake the table's warehouse.
"""

import dagster as dg

from sentry_dagster.acceptance.alerts import announce_lateness
from sentry_dagster.acceptance.polling import Visit
from sentry_dagster.orchestration import internals
from sentry_dagster.orchestration.check_names import named, ours_among
from sentry_dagster.orchestration.freshness import FRESHNESS, freshness_result
from sentry_dagster.orchestration.pages.checks import evaluation
from sentry_dagster.orchestration.sensors.ticks import Tick


def report_lateness(tick: Tick, visit: Visit, key: dg.AssetKey) -> list[dg.AssetCheckEvaluation]:
    """Send any alert that is due, and return a new result if Dagster's last one is out of date.

    Lateness ends with a write, whose check reports that, or with an edit to `fresh_within`, after
    which the visit has `live` set. So other visits to a fresh table need no query.
    """
    freshness, repository = visit.freshness, tick.context.repository_def
    if not (repository and freshness and (freshness.failed or visit.live)):
        return []
    announce_lateness(tick.project, visit.table, freshness)
    if freshness.late:
        tick.report(f"{visit.table} is late. {freshness.description}")
    if not (check := ours_among(repository.asset_graph.asset_check_keys, key).get(FRESHNESS)):
        return []
    result = freshness_result(freshness, key)
    last = internals.last_evaluation(tick.context.instance, check)
    if last and (last[0].passed, last[0].severity) == (result.passed, result.severity):
        return []
    return [evaluation(renamed) for renamed in named([result], [check])]
