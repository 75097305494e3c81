"""A write-back, as a document."""

from sentry_dagster.features.write_back.model import WriteBack
from sentry_dagster.model.text import count
from sentry_dagster.reports.document import Block, Code, Document, Paragraph, Table, Text

_WOULD = {"written": "would write", "removed": "would remove"}
_ACTIONS = {"queued": "queued for Dagster's next check", "absent": "not in this catalog"}


def write_back_document(result: WriteBack) -> Document:
    words = _WOULD if result.dry_run else _ACTIONS
    rows: list[list[Text]] = [
        [Code(d.notice.entity), d.notice.outlet, words.get(d.action, d.action), d.notice.text]
        for d in result.deliveries
    ]
    errors = dict.fromkeys(d.error for d in result.deliveries if d.error)
    blocks: list[Block] = [
        Table(["Consumer", "In", "Action", "Warning"], rows),
        *(Paragraph(error, "bad") for error in errors),
        *(Paragraph(note, "warn") for note in result.notes),
    ]
    warnings = sum(1 for delivery in result.deliveries if delivery.notice.impact)
    title = [
        "Dry run: " if result.dry_run else "",
        f"{count(warnings, 'warning')} below ",
        Code(result.table),
    ]
    return Document(title, blocks, "bad" if result.failed else "plain")
