"""Finds the versions that the ledger remembers in the log that a table has now."""

from dataclasses import replace

from sentry_dagster.assessment.commits import in_log_of
from sentry_dagster.model.acceptance import Baseline
from sentry_dagster.model.snapshot import Snapshot
from sentry_dagster.project import Project


def under_live_identity(
    project: Project, baseline: Baseline | None, live: Snapshot | None
) -> Baseline | None:
    """Give a baseline the live table's identity, if the table was only replaced since.

    The ledger keeps the identity that the table had at the time, and is not rewritten.
    """
    if not (baseline and baseline.snapshot and live) or baseline.snapshot.identity == live.identity:
        return baseline
    seen = baseline.at
    if seen is None:
        first = project.ledger.assessments.against(live.table, baseline, first=True)
        seen = first.at if first else None
    snapshot = in_log_of(project.backend(live.table), baseline.snapshot, live, seen)
    return replace(baseline, snapshot=snapshot)


def current_baseline(project: Project, table: str, live: Snapshot | None) -> Baseline | None:
    """Return the table's baseline, in a form that can be compared with `live`."""
    return under_live_identity(project, project.ledger.baselines.current(table), live)


def accepted_before(
    project: Project, live: Snapshot, limit: int, version: int | None = None
) -> list[Baseline]:
    """List the accepted versions that come before `live` in its log, newest first.

    Only the ledger's last `limit` acceptances are searched, or with `version` those of that number.
    """
    found: dict[Snapshot, Baseline] = {}
    for stored in project.ledger.baselines.accepted(live.table, limit, version):
        baseline = under_live_identity(project, stored, live)
        if baseline and baseline.snapshot and live.follows(baseline.snapshot):
            found.setdefault(baseline.snapshot, baseline)
    return list(found.values())
