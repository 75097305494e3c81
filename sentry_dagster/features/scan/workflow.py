"""The engineering scan: read each source, judge it, and keep the findings in the ledger."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from sentry_dagster.code_analysis.facts import TableUse, is_vague
from sentry_dagster.code_analysis.secrets import hide_secrets
from sentry_dagster.config.backends import DatabricksSettings
from sentry_dagster.config.scan import ScanSettings, SnowflakeSettings, WorkspaceSettings
from sentry_dagster.errors import ConfigError, ReadError, suggest
from sentry_dagster.features.scan import mining
from sentry_dagster.features.scan.bundles import collect_bundles
from sentry_dagster.features.scan.inventory import Inventory, SourceType
from sentry_dagster.features.scan.judge import SourceResults
from sentry_dagster.features.scan.model import (
    Coverage,
    Finding,
    FindingStatus,
    Gap,
    Scan,
    Suggestion,
)
from sentry_dagster.features.scan.sources import databricks, snowflake
from sentry_dagster.features.scan.sources.budget import Budget
from sentry_dagster.features.scan.sources.folder import Folder
from sentry_dagster.features.scan.summary import summarise
from sentry_dagster.project import Project

if TYPE_CHECKING:
    from sentry_dagster.features.scan.ledger import Findings


@dataclass(frozen=True)
class _Source:
    type: SourceType
    name: Callable[[], str]
    collect: Callable[[Budget], None]


def scan(
    project: Project | None,
    path: str | os.PathLike[str] | None = None,
    *,
    only: Sequence[SourceType] = (),
    summary: bool = False,
    record: bool = True,
) -> Scan:
    """Scan `path` and the services in `only`; with neither, the sources under `scan:`.

    With no project nothing is stored. One source that cannot be read does not stop the others.
    """
    settings = project.config.settings.scan if project else ScanSettings()
    sources = list(_sources(project, settings, path, only))
    protected, recorded = partial(_protected, project), bool(project and record)
    findings, coverages, suggestions = list[Finding](), list[Coverage](), list[Suggestion]()
    for source in sources:
        at, budget = datetime.now(UTC), Budget(settings, Inventory(source.type))
        name = _collect(source, budget, alone=len(sources) == 1)
        results = SourceResults(name, budget.inventory, settings, protected, at)
        suggestions += mining.mine(budget.inventory, protected, results.clean)
        coverages.append(coverage := _coverage(results, budget, at))
        if project and record:
            findings += _findings_store(project).record(coverage, results.findings)
        else:
            findings += results.findings(
                _findings_store(project).all(coverage.source) if project else ()
            )
    mined = mining.distinct(suggestions)
    result = Scan(
        findings=tuple(f.shortened() for f in findings if f.status != "resolved"),
        sources=tuple(coverages),
        resolved=tuple(f.shortened() for f in findings if f.status == "resolved"),
        suggestions=mined,
        suggested_yaml=mining.as_yaml(mined),
        recorded=recorded,
    )
    return replace(result, summary=summarise(result, settings.summary)) if summary else result


def last_scan(project: Project) -> Scan:
    """The findings in the ledger, with each source's latest scan. No source is read."""
    store = _findings_store(project)
    if not (sources := store.latest_scans()):
        raise ConfigError("No scan has been recorded yet. Run `sentry-dagster scan`.")
    findings = [finding.shortened() for finding in store.all()]
    active = tuple(f for f in findings if f.status != "resolved")
    return Scan(
        active,
        tuple(sources),
        tuple(f for f in findings if f.status == "resolved"),
        recorded=True,
    )


def acknowledge(project: Project, id: str, *, by: str, reason: str) -> Finding:
    """Mark a finding as acknowledged, until it is resolved or reopened, or gains a new
    credential.
    """
    if not by.strip() or not reason.strip():
        raise ConfigError("Say who acknowledges the finding and why, with --by and --reason.")
    return _mark(project, id, "acknowledged", by, reason)


def reopen(project: Project, id: str) -> Finding:
    return _mark(project, id, "open", None, None)


def _mark(
    project: Project, id: str, status: FindingStatus, by: str | None, reason: str | None
) -> Finding:
    """Set a finding's status. `id` may be a heuristic's name if only one source has that
    finding.
    """

    def revise(findings: list[Finding]) -> list[Finding]:
        active = [finding for finding in findings if finding.status != "resolved"]
        named = [finding for finding in active if id in (finding.id, finding.heuristic)]
        if len(named) > 1:
            ids = ", ".join(f"{finding.id} ({finding.source})" for finding in named)
            raise ConfigError(f"Several sources have a {id} finding. Give one id: {ids}.")
        if not named:
            hint = suggest(id, [name for f in active for name in (f.id, f.heuristic)])
            raise ConfigError(
                f"No finding '{id}' is open or acknowledged. "
                + (hint or "Run `sentry-dagster scan` first.")
            )
        why = reason and hide_secrets(reason)
        return [replace(named[0], status=status, acknowledged_by=by, reason=why)]

    return _findings_store(project).change(None, revise)[0].shortened()


def _sources(
    project: Project | None,
    settings: ScanSettings,
    path: str | os.PathLike[str] | None,
    only: Sequence[SourceType],
) -> Iterator[_Source]:
    home, configured = project.config.folder if project else Path.cwd(), path is None and not only
    folders = list(settings.paths) if configured else [] if path is None else [Path(path)]
    if configured and not (folders or settings.databricks or settings.snowflake):
        folders = [home]
    yield from (_folder(folder.expanduser(), home) for folder in dict.fromkeys(folders))
    if "databricks" in only or (configured and settings.databricks):
        yield _workspace(project, settings.databricks or WorkspaceSettings())
    if "snowflake" in only or (configured and settings.snowflake):
        account = settings.snowflake or SnowflakeSettings()
        yield _Source(
            "snowflake",
            partial(snowflake.source_name, account),
            partial(snowflake.collect, account),
        )


def _folder(path: Path, home: Path) -> _Source:
    """Return a folder as a source.

    Its name is relative to the project's folder, so that all checkouts share the same findings.
    """

    def collect(budget: Budget) -> None:
        folder = Folder(path, budget)
        folder.collect(collect_bundles(folder, budget))

    whole, home = path.resolve(), home.resolve()
    name = whole.relative_to(home) if whole.is_relative_to(home) else whole
    return _Source("folder", lambda: f"folder:{name.as_posix()}", collect)


def _workspace(project: Project | None, settings: WorkspaceSettings) -> _Source:
    from sentry_dagster.backends.databricks.workspace import Workspace

    backend = project.config.backend().workspace() if project else None
    if settings.host or settings.profile or backend is None:
        backend = DatabricksSettings(
            type="databricks", host=settings.host, profile=settings.profile
        )
    workspace = Workspace(backend)
    return _Source(
        "databricks",
        lambda: f"databricks:{workspace.host.partition('://')[2]}",
        lambda budget: databricks.collect(workspace, settings, budget),
    )


def _collect(source: _Source, budget: Budget, *, alone: bool) -> str:
    """Fill the budget's inventory, and return the source's name."""
    name: str = source.type
    try:
        name = source.name()
        source.collect(budget)
    except (ConfigError, ReadError) as error:
        if alone:
            raise
        budget.inventory.gaps[:] = [Gap("everything", str(error))]
    return name


def _coverage(results: SourceResults, budget: Budget, at: datetime) -> Coverage:
    settings = budget.settings
    return Coverage(
        source=results.source,
        at=at,
        requests=budget.requests,
        bytes=budget.bytes,
        seconds=round(budget.seconds, 3),
        limits={
            "max_requests": settings.max_requests,
            "max_bytes": settings.max_bytes,
            "timeout": settings.timeout.total_seconds(),
        },
        read=budget.inventory.counts(),
        partial=results.gaps,
        judged=tuple(results.assets),
        not_judged=results.not_judged,
        incomplete=results.incomplete(),
        waived=results.waived,
    )


def _protected(project: Project | None, use: TableUse) -> list[str]:
    """Return the protected tables that a write may go to, or none if its name is wholly unknown."""
    if project is None or is_vague(use.name):
        return []
    if use.table and project.config.protects(use.table):
        return [use.name]
    return [table for table in project.config.protected() if use.may_be(table)]


def _findings_store(project: Project) -> "Findings":
    """The store is imported on first use, because it loads SQLAlchemy."""
    from sentry_dagster.features.scan.ledger import Findings

    return Findings(project.ledger.database)
