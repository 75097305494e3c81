"""Whether the findings of a held load still stand after more writes.

Good loads on top of a bad one dilute its fault until the whole looks ordinary. So a finding stands
until at least half as many rows as it blames have been removed, changed or made up. If the table
has an event time, only the rows of the finding's own periods count.
"""

from collections.abc import Iterable
from dataclasses import replace

from sentry_dagster.loads.timeline import day_text
from sentry_dagster.model.load import Load, LoadFinding, LoadSummary, Periods


def with_periods(finding: LoadFinding, load: LoadSummary) -> LoadFinding:
    """Give a finding the periods of its whole load, unless it is about some of them."""
    days = [*load.added_periods, *load.changed_periods, *load.removed_periods]
    if finding.periods or not days:
        return finding
    return replace(finding, periods=(day_text(min(days)), day_text(max(days))))


def diluted(held: Iterable[LoadFinding], judged: Load, load: LoadSummary) -> list[LoadFinding]:
    """The held findings that are not found in `load` any more, though it may have their rows."""
    now = {(f.aspect, f.column, f.segment) for f in judged.findings if f.severity == "extreme"}
    touched = load.added_periods, load.changed_periods, load.removed_periods
    return [
        finding
        for finding in held
        if finding.severity == "extreme"
        and finding.rows
        and (finding.aspect, finding.column, finding.segment) not in now
        and (finding.column or "").lower() in ("", *load.new, *load.after)
        and (finding.periods is None or any(_within(finding, rows) for rows in touched))
    ]


def is_repaired(finding: LoadFinding, since: LoadSummary) -> bool:
    """`since` is the summary of the writes that came after the held version."""
    counts = finding.band is not None and finding.band.unit == "rows"
    missing = counts or bool(finding.aspect in ("volume", "categories") and finding.segment)
    if missing and finding.periods is None:
        return True  # Without an event time, rows that make up for others look like any.
    removed = since.removed - since.purged - _outside(finding, since.removed_periods)
    edits = since.edits.get(finding.column.lower(), 0) if finding.column else since.changed
    if finding.column != since.event_time:  # A corrected date moves its row to another period.
        edits = min(edits, since.changed - _outside(finding, since.changed_periods))
    made_up = _within(finding, since.added_periods) if missing else 0
    return removed + edits + made_up >= finding.rows / 2


def _within(finding: LoadFinding, rows: Periods) -> int:
    first, last = finding.periods or ("", "~")
    return sum(n for day, n in rows.items() if first <= day_text(day) <= last)


def _outside(finding: LoadFinding, rows: Periods) -> int:
    return sum(rows.values()) - _within(finding, rows)
