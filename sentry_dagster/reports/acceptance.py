"""Reports for the acceptance workflows, such as history, the gate and rollbacks."""

from collections.abc import Sequence

from sentry_dagster.model.acceptance import (
    Bypass,
    Clearance,
    Event,
    Publication,
    RollbackPlan,
)
from sentry_dagster.model.text import count, listing
from sentry_dagster.reports.advice import command_line, next_step_text, next_steps
from sentry_dagster.reports.assertions import orphan_blocks
from sentry_dagster.reports.assessment import headline, why
from sentry_dagster.reports.document import (
    Block,
    Code,
    CodeBlock,
    Document,
    Heading,
    Paragraph,
    Strong,
    Text,
    Tone,
)
from sentry_dagster.reports.words import badge, capped_table, commit_table, moment, version


def history_document(table: str, events: Sequence[Event]) -> Document:
    rows: list[list[Text]] = [
        [
            moment(event.at),
            event.kind,
            "" if event.version is None else f"v{event.version}",
            badge(event.verdict) if event.verdict else "",
            Code(event.assessment) if event.assessment else "",
            event.by or "",
            event.detail,
        ]
        for event in events
    ]
    columns = ["When", "Event", "Version", "Verdict", "Assessment", "By", "Detail"]
    blocks = capped_table(columns, rows, most=None) or [Paragraph("Nothing is recorded yet.")]
    return Document(["History of ", Code(table)], blocks)


def rollback_document(plan: RollbackPlan) -> Document:
    if not plan.undoes:
        return _nothing_to_undo(plan)
    done = plan.restored is not None
    target = f"version {plan.version}"
    blocks: list[Block] = [
        Paragraph(
            f"The data of {target} is live again, as {version(plan.restored)}."
            if done
            else f"Nothing has been changed. The live version is {version(plan.live)}."
        )
    ]
    if not plan.accepted:
        text = f"Nothing was ever accepted: {target} is the one from before the first check."
        blocks.append(Paragraph(text, "warn"))
    if plan.expires_at and not done:
        text = f"Retention keeps {target} until {moment(plan.expires_at)}."
        blocks.append(Paragraph(text, "warn"))
    blocks += [Paragraph(note, "muted") for note in plan.notes]
    if plan.undoes:
        title = f"{'Undid' if done else 'Undoes'} {count(len(plan.undoes), 'write')}"
        blocks += [Heading(title), *commit_table(plan.undoes)]
    blocks += orphan_blocks(plan.orphans, done)
    if plan.stale:
        text = f"{listing(list(plan.stale), 25)}: written since, so perhaps from the undone data."
        blocks += [Heading("Rebuild afterwards"), Paragraph(text)]
    if done:
        blocks += [Heading("Statement"), CodeBlock(plan.sql, "sql")]
        tone: Tone = "warn" if plan.orphans else "good"
        if (judged := plan.assessment) and judged.held:
            tone = "warn"
            blocks += [Heading(headline(judged)), *why(judged), *next_steps(judged)]
        return Document(["Restored ", Code(plan.table), f" to {target}"], blocks, tone)
    blocks.append(Heading("To carry it out"))
    if plan.command:
        blocks += [CodeBlock(plan.command, "sh"), Paragraph("Or in SQL:")]
    else:
        blocks.append(Paragraph(plan.obstacle or "", "warn"))
    blocks.append(CodeBlock(plan.sql, "sql"))
    return Document(["Plan: restore ", Code(plan.table), f" to {target}"], blocks)


def _nothing_to_undo(plan: RollbackPlan) -> Document:
    blocks: list[Block] = [Paragraph(note) for note in plan.notes]
    if plan.earlier:
        versions = listing(list(map(str, plan.earlier)), len(plan.earlier))
        command = command_line("rollback", plan.table, "--to", str(plan.earlier[0]))
        text = f"Accepted earlier: {versions}. To plan going back to one of them:"
        blocks += [Paragraph(text), CodeBlock(command, "sh")]
    else:
        blocks.append(Paragraph("No earlier version was accepted."))
    return Document(["Nothing to undo in ", Code(plan.table)], blocks)


def clearance_document(clearance: Clearance) -> Document:
    tone: Tone = "bad" if not clearance.open else "warn" if clearance.bypass else "good"
    shown = next_step_text(clearance.assessment).splitlines() if clearance.assessment else []
    blocks: list[Block] = [
        Paragraph(line) for line in clearance.message.splitlines() if line not in shown
    ]
    if clearance.bypass:
        blocks.append(bypass_paragraph(clearance.bypass))
    if clearance.open and clearance.snapshot and clearance.snapshot.version is not None:
        blocks.append(Paragraph(["The version judged is ", Code(clearance.snapshot.label), "."]))
    if (table := clearance.assessment) and table.outstanding.holds:
        blocks += [*why(table), Heading("What to do next"), *next_steps(table)]
    state = Strong("OPEN" if clearance.open else "SHUT", tone)
    return Document([state, " ", Code(clearance.table)], blocks, tone)


def publication_document(publication: Publication) -> Document:
    title: Text = ["Published ", Code(publication.table), f" as {version(publication.snapshot)}"]
    source = Paragraph(["The load is that of assessment ", Code(publication.assessment), "."])
    if publication.accepted:
        return Document(title, [source, Paragraph("It is accepted: its readers may run.")], "good")
    text = f"{publication.problem}, so this version is not accepted yet. Check it:"
    check = CodeBlock(command_line("check", publication.table), "sh")
    return Document(title, [source, Paragraph(text, "warn"), check], "warn")


def bypass_paragraph(bypass: Bypass) -> Paragraph:
    text = f"Bypassed by {bypass.by} until {moment(bypass.until)}: {bypass.reason}"
    return Paragraph(text, "warn")
