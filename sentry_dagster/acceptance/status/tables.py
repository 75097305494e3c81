"""Reports which tables are held, since when, why, and what waits for them."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from typing import Any

from sentry_dagster.acceptance.bypass import active_bypass
from sentry_dagster.acceptance.check import recorded
from sentry_dagster.acceptance.freshness import freshness, polled_freshness
from sentry_dagster.acceptance.live_table import (
    LiveTable,
    drift_digest,
    read_live_table,
    still_accepted,
)
from sentry_dagster.acceptance.status.standing import latest, without_rebuilt
from sentry_dagster.assessment.commits import same_data
from sentry_dagster.errors import ReadError
from sentry_dagster.ledger.baselines import baseline_key
from sentry_dagster.model.acceptance import Baseline, PastCheck, Status, TableStatus
from sentry_dagster.model.assessment import TableAssessment
from sentry_dagster.model.freshness import Freshness
from sentry_dagster.model.names import TableName
from sentry_dagster.project import DAGSTER_KEY_GRAPHS, Project

_RECENT = 10


def status(project: Project, tables: Iterable[str] = ()) -> Status:
    """Report the state of the named tables.

    With no names, report every protected table, and list the known tables that are not protected.
    """
    named = [tables] if isinstance(tables, str) else list(tables)
    names = project.select(named) if named else project.tables()
    others = () if named else sorted(map(str, project.known_tables() - set(names)))
    found = (replace(_status(project, name), recent=_recent(project, name)) for name in names)
    return Status(tuple(found), tuple(others))


def recorded_status(project: Project, table: TableName, error: str | None = None) -> TableStatus:
    """Report a table's state as of its last check, from the ledger alone, so nothing is woken.

    Pass an `error` if the table is known to be unreadable.
    """
    baseline, last = project.ledger.baselines.current(table), latest(project, table)
    found = TableStatus(
        str(table),
        "unchecked",
        project.config.table(table).mode,
        last.candidate if last and not error else None,
        baseline.accepted if baseline else None,
        bypass=active_bypass(project, table),
    )
    if error:
        found = replace(found, state="unreadable", error=error)
    elif last:
        found = _judged(found, last, polled_freshness(project, table, None), current=True)
    return _with_details(project, found, baseline)


def _status(project: Project, table: TableName) -> TableStatus:
    state = read_live_table(project, table)
    mode, bypass = project.config.table(table).mode, active_bypass(project, table)
    found = TableStatus(
        str(table), "unchecked", mode, state.snapshot, state.accepted, bypass=bypass
    )
    if state.live is None:
        found = replace(found, state="unreadable" if state.error else "absent", error=state.problem)
        return _with_details(project, found, state.baseline)
    try:
        assessment, current = _deciding_assessment(project, state)
    except ReadError as error:
        found = replace(found, state="unreadable", error=str(error))
    else:
        late = freshness(project, table, state.live, record=False)
        found = _judged(found, assessment and without_rebuilt(project, assessment), late, current)
    return _with_details(project, found, state.baseline)


def _deciding_assessment(project: Project, state: LiveTable) -> tuple[TableAssessment | None, bool]:
    """Return the assessment that decides the table's state, and whether it is of the live data.

    If the live data has not been checked, this is the latest earlier assessment. A held table
    therefore still shows as held after later writes, until one of them is checked.
    """
    assessments = project.ledger.assessments
    drift = drift_digest(project, state.table, state.live)
    if assessment := recorded(project, state, drift):
        return assessment, True
    accepting = assessments.get(baseline_key(state.baseline)).tables[0] if state.accepted else None
    same = accepting and same_data(project.backend(state.table), state.accepted, state.snapshot)
    if same and still_accepted(project, state, drift):
        return accepting, True
    last = assessments.against(state.table, state.baseline)
    return (last if last and last.candidate else accepting), False


def _judged(
    found: TableStatus, assessment: TableAssessment | None, late: Freshness | None, current: bool
) -> TableStatus:
    found = replace(found, assessment=assessment, freshness=late)
    if (assessment and assessment.held) or (late and late.held):
        return replace(found, state="held")
    return replace(found, state="accepted" if current else "unchecked")


def _with_details(project: Project, found: TableStatus, baseline: Baseline | None) -> TableStatus:
    """Add since when the table has been in its state, and who waits for it."""
    found = replace(found, since=_since(project, found, baseline))
    if found.state in ("accepted", "unchecked") or found.mode == "observe" or found.bypass:
        return found
    known = found.assessment or latest(project, found.table)
    return replace(found, **_readers(project, known)) if known else found


def _since(project: Project, found: TableStatus, baseline: Baseline | None) -> datetime | None:
    if found.state == "held" and found.assessment and found.assessment.held:
        first = project.ledger.assessments.against(found.table, baseline, read=True, first=True)
        return (first or found.assessment).at
    if found.state == "held":
        return found.freshness.due if found.freshness else None
    return baseline.at if baseline and found.state == "accepted" else None


def _readers(project: Project, held: TableAssessment) -> dict[str, Any]:
    """Sort a table's consumers into those that Dagster halts, and those that it does not run."""
    graphs = project.ledger.graphs.all(DAGSTER_KEY_GRAPHS).values()
    keys = {
        entity.name or node: node.removeprefix("asset:")
        for graph in graphs
        for node, entity in graph.entities.items()
        if entity.kind == "asset"
    }
    halted = {reader for found in held.slices if not found.clear for reader in found.readers}
    clear = {reader for found in held.slices for reader in found.readers} - halted
    exempts = project.config.settings.gate.exempts
    inside = [
        (consumer.name, keys[consumer.id]) for consumer in held.downstream if consumer.id in keys
    ]
    return {
        "waiting": tuple(n for n, key in inside if not (key in clear or exempts(key, held.table))),
        "outside": tuple(consumer.name for consumer in held.downstream if consumer.id not in keys),
    }


def _recent(project: Project, table: TableName) -> tuple[PastCheck, ...]:
    return tuple(map(_past, project.ledger.assessments.recent(table, _RECENT, live=True)))


def _past(check: TableAssessment) -> PastCheck:
    rows = check.diff.rows if check.diff else None
    loaded = rows.added + (rows.changed or 0) if rows else None
    return PastCheck(
        check.id,
        check.at,
        check.candidate.version if check.candidate else None,
        check.verdict,
        check.load.rows if check.load else loaded,
        approved=check.approval is not None,
    )
