"""An assessment as GitHub shows it, within GitHub's limits on size."""

import json
from bisect import bisect_left
from collections.abc import Sequence

from sentry_dagster.model.assessment import Assessment
from sentry_dagster.reports.assessment import assessment_document, worst_first
from sentry_dagster.reports.document import Block, CodeBlock, Document, Link, Paragraph, Strong
from sentry_dagster.reports.markdown import to_markdown

_MAX_ERROR_LENGTH = 4000


def pull_request_markdown(assessment: Assessment, max_bytes: int, run: str | None = None) -> str:
    """Render the most detailed report that fits GitHub's limit.

    Tables with the mildest verdicts lose their details first.
    """

    def render(document: Document, blocks: Sequence[Block]) -> str:
        return to_markdown(Document(document.title, [*blocks, _footer(run)]))

    def with_details(detailed: int) -> str:
        document = assessment_document(assessment, folded=True, detailed=detailed)
        return render(document, document.blocks)

    def too_long(text: str) -> bool:
        return len(text.encode()) > max_bytes

    every = len(assessment.tables)
    if not too_long(whole := with_details(every)):
        return whole
    if fitting := bisect_left(range(every), True, key=lambda n: too_long(with_details(n))):
        return with_details(fitting - 1)
    bare = assessment_document(assessment, detailed=0)

    def cut(kept: int) -> str:
        return render(bare, [*bare.blocks[:kept], Paragraph("The rest is in the full report.")])

    return cut(bisect_left(range(1, len(bare.blocks)), True, key=lambda n: too_long(cut(n))))


def failure_markdown(message: str, run: str | None = None) -> str:
    """Render an error to post in place of a verdict, so that an earlier commit's pass is not left
    showing.
    """
    blocks: list[Block] = [CodeBlock(message[:_MAX_ERROR_LENGTH]), _footer(run)]
    return to_markdown(Document([Strong("ERROR"), " This change was not assessed"], blocks))


def step_outputs(assessment: Assessment) -> dict[str, str]:
    tables = worst_first(assessment.tables)
    return {
        "verdict": assessment.verdict.value,
        "id": assessment.id,
        "tables": json.dumps([table.table for table in tables]),
        "held": json.dumps([table.table for table in tables if table.held]),
        "notify": json.dumps(assessment.notify),
    }


def _footer(run: str | None) -> Paragraph:
    if run is None:
        return Paragraph("From sentry-dagster.")
    return Paragraph(["From sentry-dagster, in ", Link("this run", run), "."])
