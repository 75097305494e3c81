"""The reports of the `bypass` command: a bypass that was started, and those that were ended."""

from collections.abc import Sequence

from sentry_dagster.model.acceptance import Bypass
from sentry_dagster.model.text import count
from sentry_dagster.reports.acceptance import bypass_paragraph
from sentry_dagster.reports.advice import command_line, shell_word
from sentry_dagster.reports.document import (
    Block,
    Bullets,
    Code,
    CodeBlock,
    Document,
    Paragraph,
    Text,
)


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
