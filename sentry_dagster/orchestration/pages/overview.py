"""The asset `sentry_status`, whose page lists every protected table and what is held."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import dagster as dg

from sentry_dagster.acceptance.bypass import unrecorded_bypasses
from sentry_dagster.acceptance.freshness import polled_freshness
from sentry_dagster.acceptance.status.tables import recorded_status
from sentry_dagster.config.load import Config
from sentry_dagster.model.acceptance import Status
from sentry_dagster.model.codec import fingerprint
from sentry_dagster.model.names import TableName
from sentry_dagster.orchestration.pages.checks import policy_pages
from sentry_dagster.project import DAGSTER_KEY_GRAPHS, Project
from sentry_dagster.reports.document import plain
from sentry_dagster.reports.markdown import to_markdown
from sentry_dagster.reports.status import by_urgency, status_document, status_line, tally
from sentry_dagster.reports.ui.launchpad import Launchpad

_DIGEST = "sentry/digest"
_LABELS = {"accepted": "open", "unchecked": "unchecked"}
_MOST_LINES = 100


def overview_spec(config: Config) -> list[dg.AssetSpec]:
    """The asset, unless it is turned off. It is external, so that no job or selection runs it."""
    description = (
        "Every protected table as of its last check: what is held, since when, why, and what "
        "waits. A sensor keeps the metadata below up to date."
    )
    name = config.settings.sensors.status_asset
    return [dg.AssetSpec(name, description=description, group_name="sentry")] if name else []


def refresh_overview(project: Project, instance: dg.DagsterInstance, launchpad: Launchpad) -> None:
    """Record the tables' states on the asset, if any has changed. No table is read.

    It uses only the ledger and Dagster's records, so every code location gives the same page.
    """
    name, tables = project.config.settings.sensors.status_asset, project.tables()
    graphs = project.ledger.graphs.all(DAGSTER_KEY_GRAPHS).values()
    assets = [item for graph in graphs for item in graph.entities.items()]
    if not name or any(
        (node, entity.kind) == (f"asset:{name}", "asset") for node, entity in assets
    ):
        return  # It is turned off, or the user has an asset of that name.
    key, wanted = dg.AssetKey(name), set(tables)
    nodes = {node.removeprefix("asset:") for node, entity in assets if entity.name in wanted}
    pages = policy_pages(instance, map(dg.AssetKey.from_user_string, nodes)).values()
    unread = {p.fact("table"): p for p in pages if p.unread and not p.fact("subject")}
    errors = {table: page.fact("summary") for table, page in unread.items()}
    digest = _digest(project, tables, errors)
    last = instance.get_latest_materialization_event(key)
    shown = last.asset_materialization if last else None
    if shown and (shown.tags or {}).get(_DIGEST) == digest:
        return
    found = (recorded_status(project, table, errors.get(table)) for table in tables)
    began = {table: datetime.fromtimestamp(page.at, UTC) for table, page in unread.items()}
    status = Status(tuple(replace(t, since=began.get(t.table, t.since)) for t in found))
    instance.report_runless_asset_event(
        dg.AssetMaterialization(
            key, tally(status), _metadata(status, launchpad), tags={_DIGEST: digest}
        )
    )


def _digest(project: Project, tables: list[TableName], errors: Mapping[str, str]) -> str:
    """Digest what the page depends on. An accepted load changes none of it."""
    ledger = project.ledger
    holds, checked = ledger.assessments.holds(), set(ledger.baselines.tables())
    states = [
        (
            table,
            project.config.table(table).mode,
            holds.get(table),
            table in checked,
            errors.get(table),
            (freshness := polled_freshness(project, table, None)) and freshness.failed,
        )
        for table in tables
    ]
    bypasses = [*ledger.bypasses.active(), *unrecorded_bypasses()]
    in_force = [bypass.text for bypass in bypasses if bypass.in_force]
    return fingerprint(states, in_force, project.config.settings.gate.exempt)[:32]


def _metadata(status: Status, launchpad: Launchpad) -> dict[str, Any]:
    """Give each table a line of text, since the page is too narrow for a table of them.

    Dagster sorts the lines by their names, in which `held` comes before `open`.
    """
    page = launchpad.document(status_document(status, latest_load=False))
    lines = {
        f"{_LABELS.get(table.state, 'held')}: {plain(table.table)}": plain(status_line(table))
        for table in by_urgency(status)[:_MOST_LINES]
    }
    return {
        "all tables, and what to do": dg.MetadataValue.md(to_markdown(page, fold=False)),
        "held": sum(table.state == "held" for table in status.tables),
        **lines,
    }
