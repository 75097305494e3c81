"""What reports say about a table that is late."""

from sentry_dagster.model.freshness import Freshness
from sentry_dagster.reports.document import Block, Paragraph, Strong


def lateness(freshness: Freshness) -> str:
    """The word or two that follow a table's name, for a freshness that has failed."""
    return "late" if freshness.late else "freshness unknown"


def next_step(freshness: Freshness) -> str:
    """Say what to do about a freshness that has failed."""
    if freshness.held:
        return "Its readers are halted until it gets new rows, or until the gate is bypassed."
    if freshness.learned:
        return "Look at the job that writes it. If the pause is meant, set `fresh_within`."
    return "Look at the job that writes it."


def freshness_blocks(freshness: Freshness | None) -> list[Block]:
    """A paragraph if the table is late or may be, and otherwise nothing."""
    if not (freshness and freshness.failed):
        return []
    lead = Strong(f"{lateness(freshness).capitalize()}.", "bad" if freshness.held else "warn")
    return [Paragraph([lead, f" {freshness.description} {next_step(freshness)}"])]
