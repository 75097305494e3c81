"""The tools for AI agents, as plain functions that take and return JSON values.

No tool raises: a failure comes back as `{"error": ...}`. No tool approves anything or writes to
production. Each uses the sentry.yml given to `configure`, or else finds one as the commands do.
"""

import functools
import inspect
import logging
import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import ParamSpec

from pydantic import ValidationError, validate_call

from sentry_dagster.acceptance import outdated
from sentry_dagster.acceptance.accepted import current_baseline
from sentry_dagster.assessment import impact
from sentry_dagster.config.load import Config, load_config
from sentry_dagster.errors import ConfigError, ReadError, RefusedError, SentryError, suggest
from sentry_dagster.features.preview import workflow as preview
from sentry_dagster.features.review import workflow as review
from sentry_dagster.features.write_back import workflow as warnings
from sentry_dagster.model.assessment import Assessment, Rollback
from sentry_dagster.model.codec import dump
from sentry_dagster.model.names import TableName
from sentry_dagster.model.text import listing
from sentry_dagster.model.verdict import Verdict
from sentry_dagster.project import Project
from sentry_dagster.reports import agents
from sentry_dagster.reports.agents import Reply
from sentry_dagster.wiring import open_project

P = ParamSpec("P")

_LONGEST_ERROR = 1500
_RESTART = (
    "Do not ship: sentry.yml or the policy was edited after this server read it. "
    "Ask a person to restart the server, then assess the change again."
)
_log = logging.getLogger(__name__)
_config: Config | None = None


def configure(path: str | os.PathLike[str] | None = None) -> Config:
    """Load the sentry.yml that all tools will use, and raise if it is invalid.

    It is read only now, so an agent cannot get a change accepted by editing the file later.
    """
    global _config
    _config = load_config(path)
    return _config


def _tool(function: Callable[P, Reply]) -> Callable[P, Reply]:
    """Make a function a tool: validate its arguments, limit its reply's size, and return errors."""
    validated = validate_call(function)

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> Reply:
        try:
            settings = (_config or load_config()).settings.agents
        except SentryError as error:
            return {"error": str(error)[:_LONGEST_ERROR]}
        try:
            return agents.bounded(validated(*args, **kwargs), settings.max_reply_size)
        except Exception as error:  # noqa: BLE001
            message = _explain(error, function, settings.cell_values)
            return agents.bounded({"error": message[:_LONGEST_ERROR]}, settings.max_reply_size)

    return call


@_tool
def whats_downstream(
    table: str, depth: int | None = None, columns: list[str] | None = None
) -> Reply:
    """List what reads a table (catalog.schema.table), with owners and tags. Call it before editing.

    `depth` is the number of hops. With `columns`, each consumer is graded breaking, at_risk or
    unaffected for losing those columns, and `untraced` lists those with no column lineage. Unless
    `complete` is true, there may be more consumers.
    """
    with _project() as project:
        radius = impact.impact(project, table, columns=columns or (), depth=depth)
    return {
        "table": str(radius.table),
        "owner": radius.entity.owner,
        "tags": dict(radius.entity.tags),
        "count": len(radius.downstream),
        "complete": not (radius.error or radius.cut_short),
        "lineage_error": radius.error is not None,
        "lineage_note": radius.error or radius.cut_short,
        "downstream": agents.consumers_reply(radius.downstream),
        **({"untraced": list(radius.untraced)} if radius.untraced else {}),
    }


@_tool
def rollback_plan(table: str) -> Reply:
    """Get the SQL that restores a table to the version it has now. Keep it before any change.

    Nothing is run. `accepted_version` is the last version that passed its checks, if any did.
    """
    with _project() as project:
        name = TableName(table)
        backend = project.backend(name)
        if (live := backend.snapshot(name)) is None:
            hint = suggest(name, set(project.config.protected()) - {name})
            raise ConfigError(f"There is no table {name}. {hint}".strip())
        if live.version is None:
            raise RefusedError(
                f"{name} keeps no versions, so it cannot be restored. Copy it first."
            )
        expires_at = backend.verify_restorable(live)
        obstacle = backend.restore_obstacle(live, live)
        baseline = current_baseline(project, name, live)
    accepted = baseline.accepted if baseline else None
    return {
        "table": str(name),
        **dump(Rollback.to(name, live.version)),
        "expires_at": dump(expires_at),
        **({"obstacle": obstacle} if obstacle else {}),
        "accepted_version": accepted.version
        if accepted and accepted.identity == live.identity
        else None,
    }


@_tool
def preview_write(sql: str, target: str, keys: list[str] | None = None) -> Reply:
    """Try one write on a disposable copy of the table `target`, never on production.

    `sql` is one INSERT, MERGE, UPDATE, DELETE or CREATE OR REPLACE TABLE, which writes to
    {{target}} or to the table's own name. `keys` is only for a table that has no key. Gives the
    diff, the verdict, and an id for safe_to_ship.
    """
    with _project() as project:
        return _assessment_reply(project, preview.preview_write(project, sql, target, keys or ()))


@_tool
def assess_change(
    tables: list[str], candidates: dict[str, str] | None = None, pr: str | int | None = None
) -> Reply:
    """Compare production tables with the candidates that your change built, under the policy.

    `candidates` maps a table to its candidate. For the others, `pr` (the pull request's number)
    fills in the configured pattern. Gives the verdict, and an id for safe_to_ship.
    """
    if not (tables or candidates):
        raise ConfigError("No table is named, so there is nothing to assess. Give `tables`.")
    with _project() as project:
        found = review.review(project, tables, candidates=candidates, pr=pr)
        return _assessment_reply(project, found)


@_tool
def explain_diff(assessment_id: str | None = None, table: str | None = None) -> Reply:
    """Say in plain English what an assessment found. Give its id, or a table for its latest."""
    with _project() as project:
        if not assessment_id:
            assessment_id = _latest(project, table)
        assessment = _shown(project, project.ledger.assessments.get(assessment_id))
    tables = [t for t in assessment.tables if not table or t.table == TableName(table)]
    if table and not tables:
        raise ConfigError(
            f"Assessment {assessment.id} is not of {table}. Leave out one of the two."
        )
    return {
        "id": assessment.id,
        "context": assessment.context,
        "verdict": assessment.verdict.value,
        "summary": "\n".join(f"{t.table}: {t.summary}" for t in tables) or "No table was assessed.",
        "reasons": _reasons(assessment),
    }


@_tool
def safe_to_ship(assessment_id: str) -> Reply:
    """Say whether an assessed change may go ahead now, and why. Follow `next_step` exactly.

    It turns false once an assessed table or the policy has changed. Only a person can approve.
    """
    with _project() as project:
        assessment = project.ledger.assessments.get(assessment_id)
        moved = [name for t in assessment.tables for name in outdated.moved_since(project, t)]
        edited = _edited_since_loaded(project.config, assessment)
        if edited or any(outdated.criteria_changed(project, table) for table in assessment.tables):
            moved.append("The policy, or a table's entry in sentry.yml,")
        assessment = _shown(project, assessment)
    stale = [f"{name} has changed since this assessment." for name in dict.fromkeys(moved)]
    unjudged = any(table.candidate is None for table in assessment.tables)
    return {
        "id": assessment.id,
        "safe_to_ship": not (moved or unjudged or assessment.verdict.holds),
        "verdict": assessment.verdict.value,
        "reasons": [*stale, *_reasons(assessment)] or ["No rule fired."],
        "next_step": _RESTART if edited else _next_step(assessment, bool(moved)),
        "notify": assessment.notify,
    }


@_tool
def write_back(
    table: str, columns: list[str] | None = None, clear: bool = False, dry_run: bool = False
) -> Reply:
    """Put a severity tag and a warning on each affected consumer of a table, in its catalog.

    With `columns`, it warns of a plan to drop or retype them, and `clear` withdraws that. With
    neither, it warns of the table's hold. Lineage picks the consumers, and rules the severity.
    """
    with _project() as project:
        if not project.config.settings.agents.write_back:
            raise RefusedError(
                "Agents may not write to catalogs. A person can allow it in sentry.yml."
            )
        done = warnings.write_back(
            project, table, columns=columns or (), clear=clear, dry_run=dry_run
        )
    errors = [delivery.error for delivery in done.deliveries if delivery.error]
    return {**({"error": errors[0]} if errors else {}), **dump(done)}


TOOLS = (whats_downstream, rollback_plan, preview_write, assess_change, explain_diff, safe_to_ship)
"""What every agent is offered. `write_back` is added where `agents.write_back` is on."""


@contextmanager
def _project() -> Iterator[Project]:
    """Open a new project for one call, so that calls on different threads share no connection."""
    with closing(open_project(_config or load_config())) as project:
        yield project


def _edited_since_loaded(loaded: Config, assessment: Assessment) -> bool:
    """Whether the policy or settings of an assessed table have been edited since `configure`.

    The edited files are never used to assess a change, but `safe_to_ship` refuses while they
    differ.
    """
    now = load_config(loaded.path)
    return any(
        now.criteria(table.table) != loaded.criteria(table.table) for table in assessment.tables
    )


def _shown(project: Project, assessment: Assessment) -> Assessment:
    """Order the tables worst first, and remove cell values unless agents may see them."""
    shown = project.config.settings.agents.cell_values
    tables = assessment.tables if shown else map(agents.without_values, assessment.tables)
    ranked = tuple(sorted(tables, key=lambda table: -table.outstanding.rank))
    return Assessment(assessment.id, assessment.context, ranked, assessment.rules)


def _assessment_reply(project: Project, found: Assessment) -> Reply:
    assessment = _shown(project, found)
    return {
        "id": assessment.id,
        "context": assessment.context,
        "verdict": assessment.verdict.value,
        "notify": assessment.notify,
        "next_step": _next_step(assessment, moved=False),
        "cell_values": project.config.settings.agents.cell_values,
        "tables": [agents.table_reply(table) for table in assessment.tables],
    }


def _latest(project: Project, table: str | None) -> str:
    if not table:
        raise ConfigError("Give `assessment_id`, or `table` for that table's latest assessment.")
    name = TableName(table)
    for found in project.ledger.assessments.recent(name, 1):
        return found.id
    hint = "" if project.config.protects(name) else suggest(name, project.config.protected())
    raise ConfigError(f"{name} has no assessment. Call assess_change first. {hint}".strip())


def _reasons(assessment: Assessment) -> list[str]:
    reasons = [f"{rule.name} ({rule.verdict}): {rule.reason}" for rule in assessment.rules]
    for table in assessment.tables:
        reasons += [f"{table.table}: {r.name} ({r.verdict}): {r.reason}" for r in table.rules]
        reasons += [f"{table.table}: approved by {table.approval.who}"] if table.approval else []
    return reasons


def _next_step(assessment: Assessment, moved: bool) -> str:
    again = "preview_write" if any(t.preview for t in assessment.tables) else "assess_change"
    if moved:
        return f"Do not ship: this assessment is out of date. Call {again} again."
    if any(table.candidate is None for table in assessment.tables):
        return (
            f"Do not ship. Build the candidate table, or make it readable, and call {again} again."
        )
    if assessment.verdict is Verdict.BLOCK:
        return f"Do not ship. Fix what the rules found, and call {again} again."
    if assessment.verdict.holds:
        reviewers = listing(assessment.notify) or "a person who owns the table"
        return (
            f"Stop, and ask {reviewers} to review assessment {assessment.id}. "
            "You cannot approve it. Once they have, call safe_to_ship."
        )
    warned = (
        " Mention the warnings in your pull request." if assessment.verdict is Verdict.WARN else ""
    )
    return f"Ship exactly what was assessed, if safe_to_ship is still true when you do.{warned}"


def _explain(error: Exception, function: Callable[..., Reply], cell_values: bool) -> str:
    if isinstance(error, ValidationError) and error.title == function.__name__:
        faults = (f"{fault['loc'][0]}: {fault['msg'].lower()}" for fault in error.errors())
        takes = ", ".join(inspect.signature(function).parameters)
        return f"Wrong arguments. {'; '.join(faults)}. {function.__name__} takes {takes}."
    if not isinstance(error, SentryError):
        _log.error("%s failed.", function.__name__, exc_info=error)
        return f"This is a fault in sentry-dagster ({type(error).__name__}). The log has the trace."
    if isinstance(error, ReadError) and not cell_values:
        _log.warning("%s", error)
        return (
            f"A table or a service could not be read, and {agents.WITHHELD}. Try once more, "
            "then ask a person to read the server's log or run `sentry-dagster doctor`."
        )
    return str(error)
