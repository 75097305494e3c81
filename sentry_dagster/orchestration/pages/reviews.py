"""What the assets' pages say of the reviews of git refs, before and after an approval."""

from collections.abc import Iterator, Mapping

import dagster as dg

from sentry_dagster.errors import ConfigError
from sentry_dagster.model.assessment import Assessment
from sentry_dagster.model.names import TableName
from sentry_dagster.model.verdict import Verdict
from sentry_dagster.project import Project
from sentry_dagster.reports.assessment import assessment_document, table_document
from sentry_dagster.reports.document import plain
from sentry_dagster.reports.markdown import to_markdown
from sentry_dagster.reports.ui.launchpad import Launchpad

VERDICT_TAG, ASSESSMENT_TAG, REF_TAG = "sentry/verdict", "sentry/assessment", "sentry/ref"
_FOLLOWED = 50
"""How many of the latest reviews that wait for a person are watched for an approval."""


def review_observations(
    keys: Mapping[TableName, dg.AssetKey], ref: str, review: Assessment, launchpad: Launchpad
) -> Iterator[dg.AssetObservation]:
    """Yield an observation for each table. Rules on the whole change count in its verdict."""
    for table in review.tables:
        if (key := keys.get(TableName(table.table))) is None:
            continue
        own = Assessment(review.id, "review", (table,), review.rules, review.notes)
        document = assessment_document(own) if review.rules else table_document(table)
        report = to_markdown(launchpad.document(document), fold=False)
        approver = {"review approved by": plain(table.approval.who)} if table.approval else {}
        yield dg.AssetObservation(
            key,
            description="A change to its code was reviewed.",
            metadata={
                "review of": plain(f"{ref} at {(review.commit or table.commit or '')[:12]}"),
                "review verdict": own.verdict.value,
                "review assessment": review.id,
                "review report": dg.MetadataValue.md(report),
                **approver,
            },
        )


def refresh_reviews(
    project: Project,
    instance: dg.DagsterInstance,
    keys: Mapping[TableName, dg.AssetKey],
    launchpad: Launchpad,
) -> list[str]:
    """Say on its run and its assets that a review has been approved. Return what was said.

    The run itself stays failed, because Dagster cannot change the outcome of a run.
    """
    said = []
    waiting = dg.RunsFilter(tags={VERDICT_TAG: [v.value for v in Verdict if v.holds]})
    for run in reversed(instance.get_runs(waiting, limit=_FOLLOWED)):
        try:
            review = project.ledger.assessments.get(run.tags.get(ASSESSMENT_TAG, ""))
        except ConfigError:
            continue  # It has been pruned, or is in another project's ledger.
        if review.verdict.holds:
            continue
        ref = run.tags.get(REF_TAG, "The change")
        latest = instance.get_runs(dg.RunsFilter(tags={REF_TAG: ref}), limit=1)
        approved = f"{ref} has been approved since its review {review.id}"
        if latest and latest[0].run_id != run.run_id:
            said.append(f"{approved}, but it has a later review, which decides.")
        else:
            for observation in review_observations(keys, ref, review, launchpad):
                instance.report_runless_asset_event(observation)
            said.append(f"{approved}, and may be merged.")
        instance.report_engine_event(said[-1], run)
        instance.add_run_tags(run.run_id, {VERDICT_TAG: "approved"})
    return said
