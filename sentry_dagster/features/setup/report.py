"""The reports of `init`, `propose`, `doctor` and `backtest`."""

from sentry_dagster.features.setup.model import Diagnosis, Health, Proposals, Starter
from sentry_dagster.model.acceptance import Backtest, Replay
from sentry_dagster.model.text import count
from sentry_dagster.model.verdict import in_one_line
from sentry_dagster.reports.advice import command_line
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
from sentry_dagster.reports.words import badge, capped_table, moment

_TONES: dict[Health, Tone] = {"fail": "bad", "warn": "warn", "ok": "good"}


def doctor_document(diagnosis: Diagnosis) -> Document:
    fails, warns, passes = ([p for p in diagnosis.probes if p.health == h] for h in _TONES)
    problems: list[Text] = [
        [Strong(p.health.upper(), _TONES[p.health]), " ", Code(p.subject), f" {p.name}: {p.detail}"]
        for p in (*fails, *warns)
    ]
    blocks: list[Block] = [Bullets(problems)] if problems else []
    if fixes := dict.fromkeys(statement for p in (*fails, *warns) for statement in p.fix):
        script = "\n".join(f"{statement};" for statement in fixes)
        blocks += [Heading("For an owner or an admin to run"), CodeBlock(script, "sql")]
    if passes:
        rows: list[list[Text]] = [[Code(p.subject), p.name, p.detail] for p in passes]
        blocks += [Heading("In order"), *capped_table(["What", "Test", "Result"], rows, most=40)]
    if not problems:
        return Document(f"All {count(len(passes), 'test')} passed", blocks, "good")
    title = f"{count(len(fails), 'failure')} and {count(len(warns), 'warning')}"
    return Document(title, blocks, "bad" if fails else "warn")


def starter_document(starter: Starter) -> Document:
    files: list[Text] = [["Wrote ", Code(name)] for name in starter.written]
    files += [["Kept ", Code(name), ", which was already there"] for name in starter.kept]
    rows: list[list[Text]] = [
        [Code(t.table), ", ".join(t.keys), t.why, ", ".join(t.ignore)] for t in starter.tables
    ]
    found = capped_table(["Table", "Keys", "Why", "Ignored"], rows, most=None)
    blocks: list[Block] = [Bullets(files), *found]
    if starter.added_to and not rows:
        return Document("No table to add", [Paragraph("Each is protected already.")], "good")
    if not (starter.written or starter.added_to):
        hint = [Paragraph("To add the new tables to it, run this again with --add.")] * bool(rows)
        return Document("Nothing was written", [*blocks, *hint], "warn")
    first = "Look the keys over" if starter.tables else "Add your tables under tables:"
    if starter.assertions:
        blocks += [Heading("Assertions"), *_proposal_blocks(starter.assertions)]
    blocks += [
        Heading("Next"),
        Paragraph(f"{first}, then check them. In observe mode nothing is halted."),
        CodeBlock(command_line("check"), "sh"),
    ]
    if starter.added_to:
        added = f"Added {count(len(rows), 'table')} to "
        return Document([added, Code(starter.added_to), ", in observe mode"], blocks, "good")
    blocks += [
        Paragraph("To add the checks and the gate to Dagster:"),
        CodeBlock("from sentry_dagster import protect\n\ndefs = protect(defs)", "python"),
    ]
    return Document("Ready, in observe mode", blocks, "good")


def proposals_document(proposals: Proposals) -> Document:
    number = sum(len(table.proposals) for table in proposals.tables)
    return Document(f"{count(number, 'assertion')} proposed", _proposal_blocks(proposals))


def _proposal_blocks(proposals: Proposals) -> list[Block]:
    blocks: list[Block] = [Paragraph("The data supports no assertion that sentry.yml lacks.")]
    if proposals.yaml:
        advice = (
            "These are true today. Keep those that must stay true, under each table in sentry.yml."
        )
        blocks = [Paragraph(advice), CodeBlock(proposals.yaml, "yaml")]
    notes = (table for table in proposals.tables if table.note)
    return [*blocks, *(Paragraph([Code(t.table), f": {t.note}"], "muted") for t in notes)]


def backtest_document(backtest: Backtest) -> Document:
    rows: list[list[Text]] = [
        [f"v{r.commit.version}", r.commit.operation, moment(r.commit.at), badge(r.verdict), _why(r)]
        for r in backtest.commits
    ]
    blocks = capped_table(["Version", "Operation", "When", "Verdict", "Why"], rows, most=None)
    blocks += [Paragraph(note, "muted") for note in backtest.notes]
    blocks.append(Paragraph("Nothing was recorded. Lineage and tags are today's.", "muted"))
    causes = sum(replay.held and replay.held_since is None for replay in backtest.commits)
    tally = f": {causes:,} of {count(len(rows), 'commit')} would have caused a hold"
    return Document([Code(backtest.table), tally], blocks, "hold" if causes else "good")


def _why(replay: Replay) -> str:
    if replay.held_since is not None:
        return f"harmless in itself, but still held since v{replay.held_since}"
    return in_one_line(replay.rules)
