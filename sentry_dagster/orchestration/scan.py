"""The engineering scan as a scheduled asset, with one check for each heuristic."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from sentry_dagster.features.scan.model import Scan
from sentry_dagster.features.scan.report import finding_blocks, scan_document
from sentry_dagster.model.text import count
from sentry_dagster.orchestration.coverage import ConfigSource, as_config
from sentry_dagster.orchestration.resource import RESOURCE
from sentry_dagster.reports.markdown import to_markdown

SCAN = "sentry_engineering_scan"


def build_scan(config: ConfigSource = None, *, summary: bool = False) -> dg.Definitions:
    """The scan's asset, checks, job and schedule, to merge with definitions that have `sentry`.

    No check blocks. With `summary`, each run asks `scan.summary` for an AI summary.
    """
    from sentry_dagster.features.scan.heuristics import HEURISTICS

    settings = as_config(config).settings.scan
    heuristics = [
        heuristic
        for heuristic in HEURISTICS
        if heuristic.name not in settings.disable
        and (settings.snowflake or heuristic.sources != ("snowflake",))
        and (
            "snowflake" in heuristic.sources
            or settings.paths
            or settings.databricks
            or not settings.snowflake
        )
    ]

    @dg.asset(
        name=SCAN,
        group_name="sentry",
        description="Risky practice in the notebooks, jobs and DDL that produce the tables.",
        check_specs=[
            dg.AssetCheckSpec(h.name, asset=SCAN, description=f"{h.title}. {h.remedy}")
            for h in heuristics
        ],
        required_resource_keys={RESOURCE},
    )
    def asset(context: dg.AssetExecutionContext) -> Iterator[Any]:
        from sentry_dagster.features.scan.workflow import scan

        result = scan(getattr(context.resources, RESOURCE).project, summary=summary)
        yield dg.MaterializeResult(
            metadata=_metadata(result), check_results=[_check(h.name, result) for h in heuristics]
        )

    job = dg.define_asset_job(f"{SCAN}_job", [asset])
    schedule = dg.ScheduleDefinition(
        job=job,
        name=f"{SCAN}_schedule",
        cron_schedule=settings.schedule,
        execution_timezone="UTC",
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )
    return dg.Definitions(assets=[asset], jobs=[job], schedules=[schedule])


def _metadata(scan: Scan) -> dict[str, Any]:
    return {
        "verdict": scan.verdict.value,
        "open_findings": sum(finding.status == "open" for finding in scan.findings),
        "partial_coverage": sum(len(source.partial) for source in scan.sources),
        "requests": sum(source.requests for source in scan.sources),
        "bytes": sum(source.bytes for source in scan.sources),
        "seconds": float(sum(source.seconds for source in scan.sources)),
        "report": dg.MetadataValue.md(to_markdown(scan_document(scan), fold=False)),
    }


def _check(name: str, scan: Scan) -> dg.AssetCheckResult:
    """Build a heuristic's result. It fails on an open finding, or a source not fully read."""
    findings = [finding for finding in scan.findings if finding.heuristic == name]
    opened = [finding for finding in findings if finding.status == "open"]
    unread = any(name in source.incomplete for source in scan.sources)
    notes = [f"{count(f.count, 'asset')} {f.status}" for f in findings]
    notes += ["partial coverage: see the asset's report"] * unread
    notes += [f"not judged: {s.not_judged[name]}" for s in scan.sources if name in s.not_judged]
    severe = any(finding.verdict.holds for finding in opened)
    metadata: dict[str, Any] = {"assets": sum(finding.count for finding in findings)}
    if blocks := [block for finding in findings for block in finding_blocks(finding)]:
        metadata["findings"] = dg.MetadataValue.md(to_markdown(blocks, fold=False))
    return dg.AssetCheckResult(
        check_name=name,
        passed=not opened and not unread,
        severity=dg.AssetCheckSeverity.ERROR if severe else dg.AssetCheckSeverity.WARN,
        description="; ".join(dict.fromkeys(notes)) or "Nothing found",
        metadata=metadata,
    )
