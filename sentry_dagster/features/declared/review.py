"""Assesses a table's plan as a `review`: its blast radius, the policy's verdict and any
approval.
"""

from dataclasses import replace
from datetime import UTC, datetime

from sentry_dagster.assessment.assess import owners_to_notify
from sentry_dagster.assessment.impact import change_of, impact, walk
from sentry_dagster.features.declared.approval import candidate_of, with_approval
from sentry_dagster.features.declared.model import TablePlan
from sentry_dagster.features.declared.steps import Transition
from sentry_dagster.ledger.assessments import new_id
from sentry_dagster.model.assessment import TableAssessment
from sentry_dagster.model.codec import fingerprint
from sentry_dagster.model.diff import Diff
from sentry_dagster.model.lineage import BlastRadius
from sentry_dagster.model.snapshot import Snapshot
from sentry_dagster.policy.evaluate import evaluate
from sentry_dagster.policy.facts import Facts
from sentry_dagster.policy.summary import summarise
from sentry_dagster.project import Project

_ONLY_IN_PLANS = ("tag_changed", "property_changed", "foreign_key_added", "foreign_key_changed")
"""Kinds of change that a later check of the table cannot detect. They are left out of the recorded
diff, so that the approved changes match those which the check finds.
"""


def reviewed(project: Project, planned: TablePlan, change: Transition) -> TablePlan:
    assessment = with_approval(project, _assess(project, planned, change))
    return replace(
        planned,
        status="held" if assessment.held else "planned",
        radius=_radius(project, planned, change),
        assessment=assessment,
        notes=(*planned.notes, *_undeclared_renames(project, change)),
    )


def _assess(project: Project, planned: TablePlan, change: Transition) -> TableAssessment:
    table = change.table.name
    base = Snapshot(table, "plan", digest=fingerprint(change.live.schema)) if change.live else None
    candidate = candidate_of(planned, change.wanted)
    diff = Diff("schema", base, candidate, None, bool(planned.changes), schema=planned.changes)
    radius = walk(project, table).graded(change_of(diff))
    sides = (change.start, change.wanted)
    columns = {column.name.lower() for side in sides for column in side.schema.columns}
    facts = Facts(table, "review", diff, radius, columns=columns)
    judgement = evaluate(project.config.settings.policy, facts)
    return TableAssessment(
        id=new_id(),
        table=str(table),
        context="review",
        verdict=judgement.verdict,
        summary=summarise(diff, None, radius),
        at=datetime.now(UTC),
        base=base,
        candidate=candidate,
        diff=replace(diff, schema=tuple(c for c in diff.schema if c.kind not in _ONLY_IN_PLANS)),
        rules=judgement.rules,
        not_evaluated=judgement.not_evaluated,
        owner=radius.entity.owner,
        tags=radius.entity.tags,
        downstream=radius.downstream,
        lineage_error=radius.error is not None,
        lineage_note=radius.error or radius.cut_short,
        notify=owners_to_notify(project, judgement.verdict, radius),
    )


def _radius(project: Project, planned: TablePlan, change: Transition) -> dict[str, BlastRadius]:
    """Return the blast radius of each column that the plan drops, renames or retypes.

    Lineage is asked about the column's current name. It does not track nested fields, so a field
    gets the radius of its top-level column.
    """
    radii: dict[str, BlastRadius] = {}
    found = {}
    for lost in planned.changes:
        if lost.kind in ("column_removed", "column_renamed", "type_changed") and lost.column:
            path, _ = change.start_fields[lost.column.lower()]
            column = change.start_fields[path[0].lower()][1].name
            if column not in radii:
                radii[column] = impact(project, planned.table, columns=[column])
            found[column if len(path) == 1 else lost.column] = radii[column]
    return found


def _undeclared_renames(project: Project, change: Transition) -> list[str]:
    table, config = change.table.name, project.config
    if not config.protects(table) or config.table(table).contract:
        return []
    known = {old.lower() for old in config.table(table).renames}
    return [
        f"Add `{renamed.before}: {renamed.after}` to the table's `renames` in {config.path.name}, "
        f"or its next check will see {renamed.before} as removed."
        for renamed in change.of("column_renamed")
        if (renamed.before or "").lower() not in known
    ]
