"""Reports for the sensors, `watch` and `run`."""

from collections.abc import Callable, Collection, Sequence
from datetime import datetime

from sentry_dagster.model.assessment import TableAssessment
from sentry_dagster.model.lineage import Downstream, has_tag, split_node
from sentry_dagster.model.run import ProjectRun, TableVerdict
from sentry_dagster.model.text import count, listing
from sentry_dagster.model.verdict import Verdict
from sentry_dagster.reports.advice import command_line
from sentry_dagster.reports.assessment import table_document
from sentry_dagster.reports.document import (
    Block,
    Bullets,
    Code,
    CodeBlock,
    Document,
    Link,
    Paragraph,
    Strong,
    Text,
    plain,
    spans,
)
from sentry_dagster.reports.freshness import freshness_blocks
from sentry_dagster.reports.words import TONES, badge, capped_table, moment


def watched_document(table: TableAssessment, at: datetime) -> Document:
    """A pass takes a line or two. Anything else gets its whole report."""
    report = table_document(table)
    brief = [Paragraph(table.summary), *freshness_blocks(table.freshness)]
    blocks = brief if table.outstanding is Verdict.PASS else report.blocks
    return Document([f"{moment(at)}  ", *spans(report.title)], blocks, report.tone)


def lineage_line(consumers: Sequence[Downstream]) -> str:
    return plain(listing([f"{consumer.kind} {consumer.name}" for consumer in consumers], 20))


def lineage_warnings(
    added: Sequence[Downstream], guarded: Collection[str], protects: Callable[[str], bool]
) -> list[str]:
    """Warn of the new consumers that matter most, and of those that would keep reading the table
    during a hold.
    """
    found = []
    for consumer in added:
        facts = ["is certified"] if has_tag(consumer.tags, "certified") else []
        if split_node(consumer.id)[0] == "table" and not protects(consumer.id):
            facts.append("is not protected")
        if consumer.id not in guarded:
            facts.append("runs outside Dagster, so a hold does not stop it")
        if facts:
            found.append(f"New {consumer.kind} {consumer.name} {listing(facts)}.")
    return found


def lineage_blocks(
    consumers: Sequence[Downstream], added: Sequence[Downstream], gone: Sequence[Downstream]
) -> list[Block]:
    news = {c.id: "added" for c in added} | {c.id: "gone" for c in gone}
    rows: list[list[Text]] = [
        [news.get(c.id, ""), Link(c.name, c.url), c.kind, str(c.depth), c.owner or ""]
        for c in (*added, *gone, *(c for c in consumers if c.id not in news))
    ]
    more = [Paragraph([Code("sentry-dagster impact"), " lists them all."], "muted")] * (
        len(rows) > 100
    )
    table = capped_table(["Change", "Consumer", "Kind", "Hops", "Owner"], rows[:100], most=None)
    return [*table, *more] or [Paragraph("Nothing is known to read it.")]


def run_document(run: ProjectRun) -> Document:
    tables = sorted(run.tables, key=lambda t: (-t.outstanding.rank, not t.held, t.table, t.staged))
    held = [table for table in tables if table.held]
    verdict = run.verdict
    state = f"{len(held):,} held" if held else "none held"
    blocks: list[Block] = [Bullets(run.faults)] if run.faults else []
    rows = [_row(table) for table in tables]
    blocks += capped_table(
        ["Verdict", "Table", "Standing", "Summary", "Assessment"], rows, most=100
    )
    if run.halted:
        blocks.append(Paragraph(f"The gate halted {listing(list(run.halted), 20)}."))
    if worst := next((table.assessment for table in held if table.assessment), None):
        blocks.append(Paragraph("For the evidence and what to do next:"))
        blocks.append(CodeBlock(command_line("show", worst), "sh"))
    name = Link(run.run_id, run.url) if run.url else Code(run.run_id)
    blocks.append(Paragraph(["Dagster run ", name, f": {run.status.lower()}."], "muted"))
    lead = badge(verdict) if verdict else Strong("ERROR", "bad")
    loads = sum(table.staged for table in tables)
    kinds = {"table": len(tables) - loads, "staged load": loads}
    checked = listing([count(number, kind) for kind, number in kinds.items() if number])
    title = f" {checked} checked, {state}" if tables else " No check ran"
    return Document([lead, title], blocks, TONES[verdict] if verdict else "bad")


def _row(table: TableVerdict) -> list[Text]:
    if table.held:
        state = "held"
    elif table.approved_by:
        state = f"approved by {table.approved_by}"
    else:
        state = "would have held" if table.verdict.holds else "accepted"
    name = table.table if table.version is None else f"{table.table} v{table.version}"
    label: Text = ["staged load of ", Code(table.table)] if table.staged else Code(name)
    return [badge(table.verdict), label, state, table.summary, table.assessment or ""]
