"""The plan for declared tables, and what `apply` did with it."""

from collections import Counter

from sentry_dagster.features.declared.model import Plan, Status, Step, TablePlan
from sentry_dagster.model.text import count, listing
from sentry_dagster.reports.advice import approve_command
from sentry_dagster.reports.assessment import why
from sentry_dagster.reports.document import (
    Block,
    Bullets,
    Code,
    CodeBlock,
    Document,
    Heading,
    Paragraph,
    Strong,
    Text,
    Tone,
)
from sentry_dagster.reports.impact import consumer_blocks
from sentry_dagster.reports.schema import change_table
from sentry_dagster.reports.words import badge

_TONES: dict[Status, Tone] = {
    "failed": "bad",
    "refused": "bad",
    "held": "hold",
    "blocked": "hold",
    "planned": "warn",
    "applied": "good",
    "deferred": "muted",
    "unchanged": "good",
}
"""The tone of each status, with the worst status first."""


def plan_document(plan: Plan) -> Document:
    tally = Counter(table.status for table in plan.tables)
    statuses = [status for status in _TONES if status in tally]
    summary = listing([f"{count(tally[status], 'table')} {status}" for status in statuses], 8)
    blocks = [b for table in plan.tables if table.status != "unchanged" for b in _table(table)]
    if not blocks:
        blocks.append(Paragraph("Every table is as declared."))
    elif not plan.executed:
        blocks.append(Paragraph("No table was changed.", "muted"))
    title = f"{'Apply' if plan.executed else 'Plan'}: {summary}"
    return Document(title, blocks, _TONES[statuses[0]])


def _table(table: TablePlan) -> list[Block]:
    status = Strong(table.status.upper(), _TONES[table.status])
    blocks: list[Block] = [Heading([status, " ", Code(table.table)])]
    if table.error:
        blocks.append(Paragraph(table.error, _TONES[table.status]))
    if table.changes:
        blocks.append(change_table(table.changes, "Once applied"))
    if table.refusals:
        reasons: list[Text] = [[Code(r.rule), f": {r.reason} {r.remedy}"] for r in table.refusals]
        blocks += [Paragraph("None of this table's plan runs, because:", "bad"), Bullets(reasons)]
    blocks += _statements(table)
    for column, radius in table.radius.items():
        blocks.append(Heading(["Who reads ", Code(column)], 2))
        unknown, note = radius.error is not None, radius.error or radius.cut_short
        blocks += consumer_blocks(table.table, radius.downstream, unknown=unknown, note=note)
    return [*blocks, *_verdict(table), *(Paragraph(note, "muted") for note in table.notes)]


def _statements(table: TablePlan) -> list[Block]:
    done = [step for step in table.steps if step.applied]
    rest = [step for step in table.steps if not step.applied]
    if table.status != "failed":
        return [_sql(done or rest)] if table.steps else []
    parts = (("Applied:", done), ("Not applied. Run `apply` again to go on from here:", rest))
    return [block for label, steps in parts if steps for block in (Paragraph(label), _sql(steps))]


def _sql(steps: list[Step]) -> CodeBlock:
    return CodeBlock("\n".join(f"{step.sql};" for step in steps), "sql")


def _verdict(table: TablePlan) -> list[Block]:
    assessment = table.assessment
    if assessment is None:
        return []
    notify = f". Notify: {listing(list(assessment.notify), 25)}." if assessment.notify else ""
    blocks = [Paragraph(["Verdict: ", badge(assessment.verdict), notify]), *why(assessment)]
    if assessment.held:
        blocks.append(Paragraph("If the change is meant, a person can accept it. Then apply it:"))
        blocks.append(CodeBlock(approve_command(assessment), "sh"))
    return blocks
