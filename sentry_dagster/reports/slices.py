"""Who waits for a held table, and who goes on because their slice is clear."""

from sentry_dagster.model.assessment import TableAssessment
from sentry_dagster.model.text import listing
from sentry_dagster.reports.document import Block, Paragraph, Strong, Text
from sentry_dagster.reports.words import capped_table


def slice_blocks(table: TableAssessment) -> list[Block]:
    """List each reader that has asked so far. One that takes several slices waits if any does."""
    if not (table.held and table.slices):
        return []
    halted = {reader for found in table.slices if not found.clear for reader in found.readers}
    rows: list[list[Text]] = []
    for found in sorted(table.slices, key=lambda found: (found.clear, found.slice)):
        readers = [name for name in found.readers if not (found.clear and name in halted)]
        if readers or not found.readers:
            state = Strong("goes on", "good") if found.clear else Strong("waits", "bad")
            who = listing(readers, 10) or "outside Dagster"
            rows.append([who, [state], found.slice, found.reason])
    later = "Any other reader or partition is judged when it runs, and waits unless it is clear."
    return [*capped_table(["Reader", "Gate", "Reads", "Why"], rows), Paragraph(later, "muted")]
