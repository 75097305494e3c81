"""The state of every table: what is held, since when, why, and what waits."""

from collections import Counter

from sentry_dagster.model.acceptance import Status, TableStatus
from sentry_dagster.model.text import count, listing
from sentry_dagster.model.verdict import in_one_line
from sentry_dagster.reports.acceptance import bypass_paragraph
from sentry_dagster.reports.advice import command_line, next_steps
from sentry_dagster.reports.assessment import headline, why
from sentry_dagster.reports.document import (
    Block,
    Bullets,
    Code,
    CodeBlock,
    Details,
    Document,
    Heading,
    Paragraph,
    Strong,
    Text,
    Tone,
)
from sentry_dagster.reports.freshness import freshness_blocks, lateness
from sentry_dagster.reports.words import badge, capped_table, moment, version

_STATES: dict[str, Tone] = {
    "held": "bad",
    "unreadable": "bad",
    "absent": "hold",
    "unchecked": "warn",
    "accepted": "good",
}


def status_document(status: Status, *, latest_load: bool = True) -> Document:
    """Turn `latest_load` off for a page that is not renewed at every accepted load."""
    tables = by_urgency(status)
    rows: list[list[Text]] = [
        [
            [Strong(t.state, _STATES[t.state]), " (observe)" if t.mode == "observe" else ""],
            Code(t.table),
            moment(t.since),
            version(t.live) if latest_load else "",
            version(t.accepted) if latest_load else "",
            badge(t.assessment.verdict) if t.assessment and latest_load else "",
            f"until {moment(t.bypass.until)}" if t.bypass else "",
            _freshness(t, due=latest_load),
        ]
        for t in tables
    ]
    columns = ["State", "Table", "Since", "Live", "Accepted", "Last verdict", "Bypassed"]
    blocks = capped_table([*columns, "Freshness"], rows, most=None)
    blocks += [block for table in tables for block in _trouble(table)]
    if any(table.state == "unchecked" for table in tables):
        text = "Unchecked tables have changed since they were last assessed, or never were. Run:"
        blocks += [Paragraph(text), CodeBlock(command_line("check"), "sh")]
    blocks += [_recent(table) for table in tables if table.recent]
    if status.not_covered:
        names = Bullets([Code(name) for name in status.not_covered])
        blocks.append(Details(f"Not protected: {count(len(names.items), 'known table')}", [names]))
    return Document(tally(status), blocks, _STATES[tables[0].state] if tables else "warn")


def by_urgency(status: Status) -> list[TableStatus]:
    return sorted(status.tables, key=lambda t: (list(_STATES).index(t.state), t.table))


def tally(status: Status) -> str:
    """`2 tables: 1 held, 1 accepted`."""
    if not (tables := by_urgency(status)):
        return "No table is protected"
    states = ", ".join(f"{n:,} {state}" for state, n in Counter(t.state for t in tables).items())
    late = sum(bool(t.freshness and t.freshness.late) for t in tables)
    return f"{count(len(tables), 'table')}: {states}" + (f"; {late:,} late" if late else "")


def status_line(table: TableStatus) -> str:
    """A table's state, since when, why, and what waits, in a few short sentences."""
    state = table.state.capitalize() + " (observe mode)" * (table.mode == "observe")
    said = [f"{state} since {moment(table.since)}." if table.since else f"{state}.", _reason(table)]
    said += [f"Waiting: {listing(list(table.waiting), 10)}."] if table.waiting else []
    return " ".join(filter(None, said))


def _reason(table: TableStatus) -> str:
    """Say in one line why a table needs attention, or return '' if it needs none."""
    said = [table.error or ""]
    if table.state == "held" and (held := table.assessment) and held.held:
        said.append(f"Why: {in_one_line([rule for rule in held.rules if rule.verdict.holds])}.")
    if table.freshness and table.freshness.failed:
        said.append(f"{lateness(table.freshness).capitalize()}, due {moment(table.freshness.due)}.")
    if table.bypass:
        said.append(f"Bypassed until {moment(table.bypass.until)}.")
    return " ".join(filter(None, said))


def _trouble(table: TableStatus) -> list[Block]:
    """The section on a table that is held, late or cannot be read. Other tables have none."""
    effects = [*_waiting(table), *([bypass_paragraph(table.bypass)] if table.bypass else [])]
    late = freshness_blocks(table.freshness)
    if table.state == "held" and (held := table.assessment) and held.held:
        summary = Paragraph(held.summary)
        return [Heading(headline(held)), summary, *why(held), *late, *effects, *next_steps(held)]
    if table.error:
        title = Heading([Code(table.table), f" is {table.state}"])
        return [title, Paragraph(table.error), *effects]
    if table.freshness and late:
        return [Heading([Code(table.table), f": {lateness(table.freshness)}"]), *late, *effects]
    return []


def _waiting(table: TableStatus) -> list[Block]:
    lines = {
        "Waiting in Dagster": table.waiting,
        "Outside Dagster, and halted only if they ask the gate": table.outside,
    }
    return [Paragraph(f"{lead}: {listing(list(who), 25)}.") for lead, who in lines.items() if who]


def _freshness(table: TableStatus, due: bool) -> Text:
    freshness = table.freshness
    if freshness and freshness.failed:
        return Strong("late" if freshness.late else "unknown", "warn")
    return f"due {moment(freshness.due)}" if due and freshness and freshness.due else ""


def _recent(table: TableStatus) -> Block:
    """List a table's last verdicts and the sizes of their loads. A terminal has `history`."""
    rows: list[list[Text]] = [
        [
            moment(check.at),
            "" if check.version is None else f"v{check.version}",
            [badge(check.verdict), ", approved" * check.approved],
            "" if check.rows is None else f"{check.rows:,}",
            Code(check.assessment),
        ]
        for check in table.recent
    ]
    columns = ["When", "Version", "Verdict", "Rows loaded", "Assessment"]
    blocks = capped_table(columns, rows, ["Rows loaded"], most=None)
    return Details(
        ["Recent verdicts on ", Code(table.table)], blocks, optional=True, open=bool(_reason(table))
    )
