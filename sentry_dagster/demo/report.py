"""The worked example, run by run."""

from decimal import Decimal

from sentry_dagster.demo.model import Demo, Scene
from sentry_dagster.model.text import listing
from sentry_dagster.reports.advice import command_line, shell_word
from sentry_dagster.reports.assessment import table_document
from sentry_dagster.reports.document import (
    Block,
    Bullets,
    CodeBlock,
    Document,
    Heading,
    Paragraph,
    Strong,
    Text,
    joined,
)
from sentry_dagster.reports.words import badge


def demo_document(demo: Demo) -> Document:
    blocks: list[Block] = []
    for number, scene in enumerate(demo.scenes, 1):
        before = demo.scenes[number - 2] if number > 1 else None
        blocks += [Heading(f"{number}. {scene.title}"), Bullets(_facts(scene, before))]
    if held := next(
        (scene.assessment for scene in demo.scenes[::-1] if scene.assessment.held), None
    ):
        page = table_document(held)
        title = "The report of the last bad load, as it read before the rollback"
        blocks += [Heading(title), Paragraph(page.title)]
        blocks += [Heading(b.text, 2) if isinstance(b, Heading) else b for b in page.blocks]
    history = command_line("history", demo.scenes[0].assessment.table)
    blocks += [
        Heading("Look around"),
        Paragraph("The project, its tables and its ledger are yours to play with:"),
        CodeBlock(f"cd {shell_word(demo.folder)} && {history}", "sh"),
        Paragraph("To see these runs in Dagster:"),
        CodeBlock(command_line("demo", demo.folder, "--ui"), "sh"),
    ]
    return Document("A shop's lakehouse, and two bad loads", blocks)


def _facts(scene: Scene, before: Scene | None) -> list[Text]:
    facts: list[Text] = []
    if not (before and before.assessment.id == scene.assessment.id):
        facts.append([badge(scene.assessment.verdict), f" {scene.assessment.summary}"])
    if scene.checks:
        results: list[Text] = [
            [f"{name} ", Strong("passed", "good") if passed else Strong("failed", "bad")]
            for name, passed in scene.checks.items()
        ]
        facts.append(["Checks: ", *joined(results)])
    if scene.materialized:
        facts.append(f"Materialized: {listing(list(scene.materialized))}")
    if scene.halted:
        facts.append([Strong("Halted", "bad"), f": {listing(list(scene.halted))}"])
    kept = before and before.revenue_version == scene.revenue_version
    facts.append(
        f"Revenue {'is not rebuilt, and stays at' if kept else 'is'} {Decimal(scene.revenue):,}"
    )
    return facts
