"""The likeliest causes of a hold."""

from sentry_dagster.model.assessment import TableAssessment
from sentry_dagster.model.cause import Cause
from sentry_dagster.reports.document import Block, Bullets, Code, Link, Paragraph, Span, Strong

_MOST = 5


def cause_blocks(table: TableAssessment) -> list[Block]:
    """List the causes, and say what is known of the tables upstream. An approval ends the need."""
    if table.approval:
        return []
    note: list[Block] = [Paragraph(table.cause_note, "muted")] if table.cause_note else []
    if not table.causes:
        return note
    upstream = [cause for cause in table.causes if cause.kind == "upstream"]
    lines = [_line(cause) for cause in table.causes if cause not in upstream[_MOST:]]
    if left := len(upstream[_MOST:]):
        note.append(Paragraph(f"And {left:,} more. The JSON report lists them all.", "muted"))
    return [Paragraph(Strong("Possible causes, likeliest first")), Bullets(lines), *note]


def _line(cause: Cause) -> list[Span]:
    where = ", upstream" if cause.kind == "upstream" else ""
    line: list[Span] = [Code(cause.label), f"{where}: {cause.reason}"]
    if cause.run_id and cause.kind in ("upstream", "run"):
        line += [" Run ", Link(cause.run_id, cause.url), "."]
    return line
