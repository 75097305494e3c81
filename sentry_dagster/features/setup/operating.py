"""Switching on, and emergencies: starter files, backtests and bypasses."""

from collections.abc import Sequence

from sentry_dagster.features.setup.starter import Starter
from sentry_dagster.model.acceptance import Backtest, Bypass, Replay
from sentry_dagster.model.text import count
from sentry_dagster.reports.acceptance import bypass_paragraph
from sentry_dagster.reports.advice import command_line, shell_word
from sentry_dagster.reports.document import (
    Block,
    Bullets,
    Code,
    CodeBlock,
    Document,
    Heading,
    Paragraph,
    Text,
)
from sentry_dagster.reports.words import badge, capped_table, moment


def starter_document(starter: Starter) -> Document:
    files: list[Text] = [["Wrote ", Code(name)] for name in starter.written]
    files += [["Kept ", Code(name), ", which was already there"] for name in starter.kept]
    rows: list[list[Text]] = [[Code(t.table), ", ".join(t.keys), t.why] for t in starter.tables]
    blocks: list[Block] = [Bullets(files), *capped_table(["Table", "Keys", "Why"], rows, most=None)]
    if not starter.written:
        return Document("Nothing was written", blocks, "warn")
    first = "Look the keys over" if starter.tables else "Add your tables under tables:"
    blocks += [
        Heading("Next"),
        Paragraph(f"{first}, then check them. In observe mode nothing is halted."),
        CodeBlock(command_line("check"), "sh"),
        Paragraph("To add the checks and the gate to Dagster:"),
        CodeBlock("from sentry_dagster import protect\n\ndefs = protect(defs)", "python"),
    ]
    return Document("Ready, in observe mode", blocks, "good")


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
    return "; ".join(f"{rule.name}: {rule.reason}" for rule in replay.rules)


def bypass_document(bypass: Bypass, *, recorded: bool) -> Document:
    scope = Code(bypass.table) if bypass.table else "every table"
    if recorded:
        blocks: list[Block] = [
            bypass_paragraph(bypass),
            Paragraph("Nothing is accepted: any hold applies again afterwards. To end it sooner:"),
            CodeBlock(command_line("bypass", bypass.table or "--all", "--end"), "sh"),
        ]
        return Document(["The gate is open for ", scope], blocks, "warn")
    blocks = [
        Paragraph(["Give a Dagster run the tag ", Code("sentry/bypass"), " with this value:"]),
        CodeBlock(bypass.text),
        Paragraph("Or set it for a process:"),
        CodeBlock(f"export SENTRY_DAGSTER_BYPASS={shell_word(bypass.text)}", "sh"),
    ]
    return Document(["A bypass of ", scope, ", not recorded"], blocks, "warn")


def bypass_end_document(ended: Sequence[Bypass]) -> Document:
    items: list[Text] = [[Code(bypass.table or "*"), f": {bypass.reason}"] for bypass in ended]
    note = Paragraph("One set by a run tag or a variable lasts until its own end.", "muted")
    return Document(f"Ended {count(len(ended), 'bypass', 'bypasses')}", [Bullets(items), note])
