"""A load beside the table's history, and what has been learned about a table."""

import json
from datetime import date, timedelta

from sentry_dagster.loads.plan import is_audit
from sentry_dagster.loads.statistic import spell
from sentry_dagster.model.assessment import TableAssessment
from sentry_dagster.model.load import Band, Learned, Load
from sentry_dagster.model.spark_sql import identifier
from sentry_dagster.model.text import count, listing
from sentry_dagster.reports.document import (
    Block,
    Bullets,
    Code,
    CodeBlock,
    Document,
    Paragraph,
    Series,
    Span,
    Strong,
    Text,
    Tone,
)
from sentry_dagster.reports.words import capped_table

_MOST_FINDINGS = 12
_TONES: dict[str, Tone] = {"extreme": "hold", "unusual": "warn"}


def load_blocks(load: Load | None) -> list[Block]:
    """Each finding in words and against its history, or a line that says there is none."""
    if load is None:
        return []
    blocks: list[Block] = []
    for finding in load.findings[:_MOST_FINDINGS]:
        tone = _TONES[finding.severity]
        label = Strong(f"{finding.severity.capitalize()} {finding.aspect}", tone)
        blocks.append(Bullets([[label, ": ", *_with_code(finding.description)]]))
        blocks += [_chart(finding.band, tone)] if finding.band and finding.band.history else []
    if (more := len(load.findings) - _MOST_FINDINGS) > 0:
        blocks.append(Paragraph(f"The JSON report has {count(more, 'more finding')}.", "muted"))
    if load.note:
        blocks.append(Paragraph(_with_code(load.note), "muted"))
    elif not load.findings:
        blocks.append(Paragraph(f"The load is like the last {load.history:,}.", "muted"))
    return blocks


def setting_blocks(table: TableAssessment) -> list[Block]:
    """The setting that would declare this change, if it looks like a purge or a restamp.

    It is offered only when a rule on rows or on the load has fired, and nobody has approved.
    """
    fired = any({"rows", "load"}.intersection(rule.subjects) for rule in table.rules)
    if table.approval or not fired:
        return []
    blocks: list[Block] = []
    if condition := _purge_condition(table):
        text = "Only the oldest rows were removed. If that is a routine purge, declare it:"
        blocks += [Paragraph(text), _setting(table.table, "purge", condition)]
    if columns := _restamped(table):
        text = (
            f"Only {listing(columns)} changed in the existing rows. If that just records when the "
            "rows were written, add it to the table's ignored columns:"
        )
        blocks += [Paragraph(text), _setting(table.table, "ignore", columns)]
    return blocks


def learned_document(learned: Learned) -> Document:
    rows: list[list[Text]] = [
        [
            statistic.aspect,
            _with_code(statistic.band.statistic),
            spell(statistic.band.value, statistic.band.unit),
            _limits(statistic.band),
        ]
        for statistic in learned.statistics
    ]
    blocks: list[Block] = [Paragraph(_with_code(learned.note))] if learned.note else []
    if learned.event_time:
        blocks.append(Paragraph(["Its event time is ", Code(learned.event_time), "."]))
    blocks += capped_table(["Aspect", "Statistic", "Usual", "Held if"], rows, most=None)
    if rows:
        text = "The limits are for a load of the same size and weekday as the latest."
        blocks.append(Paragraph(text, "muted"))
    loads = count(learned.loads, "load")
    return Document([Code(learned.table), f": learned from {loads}"], blocks)


def _with_code(text: str) -> list[Span]:
    """Findings put the names of columns between backticks."""
    return [Code(part) if at % 2 else part for at, part in enumerate(text.split("`"))]


def _limits(band: Band) -> str:
    """A share cannot fall below 0 or rise above 1, so a limit there is no limit."""
    share = band.unit == "share"
    sides = {
        "under": None if share and not band.low else band.low,
        "over": None if share and band.high == 1 else band.high,
    }
    said = [f"{side} {spell(at, band.unit)}" for side, at in sides.items() if at is not None]
    return " or ".join(said) or "never"


def _chart(band: Band, tone: Tone) -> Series:
    name = band.statistic.replace("`", "")
    return Series(
        f"{name}: {count(len(band.history), 'earlier load')}, then this one. "
        f"Outside the shaded band ({_limits(band)}) a load is extreme.",
        (*band.history, band.value),
        band.low,
        band.high,
        lambda value: spell(value, band.unit),
        tone,
    )


def _purge_condition(table: TableAssessment) -> str | None:
    """A condition that covers the removed rows, if they are all from the table's oldest days."""
    load = table.load
    if not (load and load.event_time and load.removed_periods and load.removed_oldest):
        return None
    rows = table.diff.rows if table.diff else None
    if rows is None or 2 * rows.removed > rows.base:
        return None  # The loss of most of a table is no routine purge, whichever rows are left.
    kept_from = date.fromisoformat(load.removed_periods[1]) + timedelta(days=1)
    days = (table.at.date() - kept_from).days
    column = load.event_time if load.event_time.isidentifier() else identifier(load.event_time)
    return f"{column} < current_date - interval {days} days" if days > 0 else None


def _restamped(table: TableAssessment) -> list[str]:
    """The changed columns, if they all record when or by which run a row was written."""
    columns = table.diff.columns if table.diff else {}
    changed = [name for name, column in columns.items() if column.changed]
    return changed if all(map(is_audit, changed)) else []


def _setting(table: str, name: str, value: str | list[str]) -> CodeBlock:
    key = table if table.replace(".", "_").isidentifier() else json.dumps(table)
    return CodeBlock(f"tables:\n  {key}:\n    {name}: {json.dumps(value)}", "yaml")
