"""The gate, which says whether a table may be read: it may if its live version is accepted.

A table with `fresh_within: {hold: true}` must also not be late.
"""

from collections.abc import Iterable

from sentry_dagster.acceptance.bypass import active_bypass, unrecorded_bypasses
from sentry_dagster.acceptance.check import check_table
from sentry_dagster.errors import SentryError
from sentry_dagster.lineage.graph import ancestors
from sentry_dagster.model.acceptance import Bypass, Clearance
from sentry_dagster.model.lineage import split_node
from sentry_dagster.model.names import TableName
from sentry_dagster.model.verdict import in_one_line
from sentry_dagster.project import Project
from sentry_dagster.reports.advice import next_step_text
from sentry_dagster.reports.document import visible
from sentry_dagster.reports.freshness import lateness, next_step


def clearance(
    project: Project,
    table: str,
    bypass: Bypass | Iterable[Bypass] | None = None,
    *,
    settle: bool = True,
) -> Clearance:
    """Say whether a table may be read now. A live version with no assessment gets one here.

    `bypass` is considered along with the bypasses in the environment and the ledger. Any error
    shuts the gate, except in observe mode, where the gate is always open.
    """
    name = project.protected(table)
    given = [bypass] if isinstance(bypass, Bypass) else list(bypass or ())
    try:
        if found := active_bypass(project, name, given):
            message = (
                f"BYPASS: {name} is read unchecked until {found.until:%Y-%m-%d %H:%M %Z}, "
                f"set by {found.by}: {found.reason}"
            )
            return Clearance(str(name), True, visible(message), bypass=found)
        assessment = check_table(project, name, settle=settle)
    except SentryError as error:
        if project.config.table(name).mode == "observe":
            return Clearance(str(name), True, f"{name} would have been held: {error}")
        return Clearance(str(name), False, f"{name} cannot be cleared: {error}")
    snapshot = assessment.candidate
    label = visible(snapshot.label if snapshot else name)
    rules = visible(in_one_line([rule for rule in assessment.rules if rule.verdict.holds]))
    if assessment.held:
        message = (
            f"{label} is held ({assessment.verdict}) by {rules}.\n{next_step_text(assessment)}"
        )
        if others := [
            b.table for b in (*given, *unrecorded_bypasses()) if b.table not in (None, name)
        ]:
            message += f"\nThe bypass that is set is for {others[0]}, not for this table."
    elif (late := assessment.freshness) and late.held:
        message = f"{label} is held ({lateness(late)}). {late.description}\n{next_step(late)}"
    elif assessment.would_hold:
        message = f"{label} would have been held ({assessment.verdict}) by {rules}."
    else:
        message = f"{label} is accepted."
    return Clearance(str(name), not assessment.halts_readers, message, snapshot, assessment)


def protected_ancestors_by_node(
    project: Project, nodes: Iterable[str]
) -> dict[str, set[TableName]]:
    """Map each lineage node to the protected tables upstream of it.

    `lineage.depth` does not limit the search.
    """

    def is_protected(node: str) -> bool:
        return split_node(node)[0] == "table" and project.config.protects(node)

    found = ancestors(project.graphs(), nodes, is_protected)
    return {node: set(map(TableName, tables)) for node, tables in found.items()}
