"""Approvals of plans. An approval covers a plan's steps until they have all run once."""

from dataclasses import replace

from sentry_dagster.features.declared.model import TablePlan, TableState
from sentry_dagster.ledger.approvals import subject_of
from sentry_dagster.model.assessment import TableAssessment
from sentry_dagster.model.codec import fingerprint
from sentry_dagster.model.snapshot import Snapshot
from sentry_dagster.project import Project

_IDENTITY = "plan"


def candidate_of(planned: TablePlan, wanted: TableState) -> Snapshot:
    """Represent a plan as a `Snapshot`, so that it can be approved like any other candidate.

    The snapshot has no version, so loading rows into the table does not cancel the approval. Its
    digest has one part for each step and for each removed or retyped column, and every part depends
    on the declaration. The remainder of an interrupted plan therefore has a subset of the approved
    parts, which is how `with_approval` recognises it.
    """
    declared = fingerprint(wanted)
    lost = [c for c in planned.changes if c.kind in ("column_removed", "type_changed")]
    parts = (fingerprint(declared, part)[:16] for part in (*planned.steps, *lost))
    return Snapshot(planned.table, _IDENTITY, digest="-".join(parts))


def with_approval(project: Project, assessment: TableAssessment) -> TableAssessment:
    """Attach the approval that covers a held plan, if there is one.

    Otherwise record the assessment, reusing an identical record, so that `approve` has an id to
    take.
    """
    if not assessment.held:
        return assessment
    ledger, table = project.ledger, assessment.table
    earlier = sorted(approval.assessment for approval in ledger.approvals.of(table))
    for approved in (ledger.assessments.get(id).tables[0] for id in earlier):
        if _parts(assessment) <= _parts(approved) and (
            approval := ledger.approvals.covering(table, subject_of(approved), assessment.rules)
        ):
            return replace(assessment, id=approval.assessment, approval=approval)
    place = project.config.backend(table).location
    key = fingerprint(_IDENTITY, place, subject_of(assessment), assessment.rules, earlier)
    return replace(assessment, id=ledger.assessments.add(assessment, fingerprint=key).id)


def retire_approval(project: Project, applied: TablePlan) -> None:
    """Retire a plan's approval once the plan has been applied.

    A dropped column may later be added back and filled, and the old approval must not allow
    dropping it again.
    """
    if applied.assessment and (approval := applied.assessment.approval):
        project.ledger.approvals.retire(approval.assessment)


def _parts(assessment: TableAssessment) -> set[str]:
    candidate = assessment.candidate
    if candidate is None or candidate.identity != _IDENTITY:
        return set()
    return set((candidate.digest or "").split("-"))
