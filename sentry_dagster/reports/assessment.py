"""An assessment: the verdict, what changed, who is hurt and what to do next."""

from collections import Counter
from collections.abc import Sequence

from sentry_dagster.model.assessment import Assessment, TableAssessment
from sentry_dagster.model.text import count, listing
from sentry_dagster.model.verdict import FiredRule, Verdict
from sentry_dagster.reports import diff as diffs
from sentry_dagster.reports.advice import approve_command, next_steps
from sentry_dagster.reports.assertions import assertion_blocks
from sentry_dagster.reports.causes import cause_blocks
from sentry_dagster.reports.document import (
    Block,
    Bullets,
    Code,
    CodeBlock,
    Details,
    Document,
    Heading,
    Paragraph,
    Span,
    Strong,
    Text,
)
from sentry_dagster.reports.freshness import freshness_blocks, lateness
from sentry_dagster.reports.impact import consumer_blocks, consumer_line
from sentry_dagster.reports.load import load_blocks, setting_blocks
from sentry_dagster.reports.slices import slice_blocks
from sentry_dagster.reports.standing import ending_sentence, standing_words
from sentry_dagster.reports.words import TONES, badge, capped_table, commit_table, moment

MAX_OVERVIEW_ROWS = 100


def assessment_document(
    assessment: Assessment, *, folded: bool = False, detailed: int | None = None
) -> Document:
    """The whole report, worst table first.

    `folded` hides each table's evidence behind its verdict and next steps. `detailed` limits how
    many tables get more than a line, for places that limit a report's size.
    """
    tables = worst_first(assessment.tables)
    notes = [Paragraph(note, "muted") for note in assessment.notes]
    if len(tables) == 1 and not assessment.rules and detailed != 0:
        only = table_document(tables[0], folded=folded)
        return Document(only.title, [*only.blocks, *notes], only.tone)
    blocks: list[Block] = [*_rules(assessment.rules)]
    blocks += _overview(tables, None if detailed is None else MAX_OVERVIEW_ROWS)
    if assessment.notify:
        blocks.append(Paragraph(f"Notify: {listing(assessment.notify, 25)}."))
    blocks += [*_approve_all(assessment), *notes]
    for table in tables[:detailed]:
        if table.verdict is Verdict.PASS and not _late(table):
            blocks.append(Details(headline(table), _body(table, 2, False), _unremarkable(table)))
        else:
            blocks += [Heading(headline(table)), *_body(table, 2, folded)]
    if left := len(tables) - len(tables[:detailed]):
        text = f"Details of {count(left, 'table')} do not fit here. The full report has them."
        blocks.append(Paragraph(text, "muted"))
    return Document(_title(assessment), blocks, TONES[assessment.verdict])


def table_document(table: TableAssessment, *, folded: bool = False) -> Document:
    tone = "plain" if table.ending and table.outstanding.holds else TONES[table.outstanding]
    return Document(headline(table), _body(table, 1, folded), tone)


def worst_first(tables: Sequence[TableAssessment]) -> list[TableAssessment]:
    return sorted(tables, key=lambda t: (-t.outstanding.rank, not t.held, -t.verdict.rank, t.table))


def headline(table: TableAssessment) -> Text:
    """`BLOCK main.sales.orders v4: held`."""
    live = table.candidate if table.context == "run" and not table.staged else None
    at = f" v{live.version}" if live and live.version is not None else ""
    return [
        *_verdict(table),
        " ",
        Code(table.table),
        f"{at}: {standing_words(table)}{_late(table)}",
    ]


def why(table: TableAssessment) -> list[Block]:
    """The rules that fired, those that could not be evaluated, the causes, and any approval."""
    blocks = _rules(table.rules)
    if table.not_evaluated:
        skipped: list[Text] = [[Code(r.name), f": {r.reason}"] for r in table.not_evaluated]
        blocks += [Paragraph("Rules not evaluated:", "warn"), Bullets(skipped)]
    blocks += cause_blocks(table)
    if approval := table.approval:
        text = f"Approved by {approval.who} at {moment(approval.at)}: {approval.reason}"
        blocks.append(Paragraph(text, "good"))
    return blocks


def what_changed(table: TableAssessment) -> list[Block]:
    blocks: list[Block] = []
    if table.error and table.error.rstrip(".") not in table.summary:
        blocks.append(Paragraph(table.error, "bad"))
    if table.diff:
        blocks += diffs.what_changed(table.diff)
    else:
        blocks.append(Paragraph("Unknown: the data was not compared.", "warn"))
    if table.writes:
        blocks.append(Details("Latest writes", commit_table(table.writes)))
    return blocks


def who_is_hurt(table: TableAssessment) -> list[Block]:
    blocks = consumer_blocks(
        table.table,
        table.downstream,
        unknown=table.lineage_error,
        note=table.lineage_note,
        tone=TONES[table.outstanding],
    )
    blocks += slice_blocks(table)
    people = [f"Owner: {table.owner}."] if table.owner else []
    people += [f"Notify: {listing(list(table.notify), 25)}."] if table.notify else []
    return [*blocks, Paragraph(" ".join(people))] if people else blocks


def _body(table: TableAssessment, level: int, folded: bool) -> list[Block]:
    def section(title: str, blocks: list[Block], fold: bool = False) -> list[Block]:
        return (
            [Details(title, blocks)] if fold else [Heading(title, 1 if level == 1 else 2), *blocks]
        )

    asserted = assertion_blocks(table.assertions)
    load, found = load_blocks(table.load), bool(table.load and table.load.findings)
    return [
        *([Paragraph(ending_sentence(table, table.ending), "good")] if table.ending else ()),
        Paragraph(table.summary),
        *why(table),
        *freshness_blocks(table.freshness),
        *(Paragraph(note, "muted") for note in table.notes),
        *(section("The load", load, folded) if found else load),
        *(section("Assertions", asserted, folded) if asserted else ()),
        *section("What changed", what_changed(table), folded),
        *section(_readers(table), who_is_hurt(table), folded),
        *section("What to do next", [*next_steps(table), *setting_blocks(table)]),
        Paragraph(_provenance(table), "muted"),
    ]


def _readers(table: TableAssessment) -> str:
    return "Who is hurt" if table.verdict > Verdict.PASS else "Who reads it"


def _unremarkable(table: TableAssessment) -> bool:
    """Whether a table passed with so little to report that its line in the overview is enough."""
    limits = table.diff is None or diffs.caveats(table.diff) or table.not_evaluated
    return not (limits or table.notes or table.stale or table.staged)


def _verdict(table: TableAssessment) -> Sequence[Span]:
    return [Strong("APPROVED", "good") if table.approval else badge(table.verdict)]


def _late(table: TableAssessment) -> str:
    """The words that follow a table's standing if it is late, such as `, but late`."""
    if not (table.freshness and table.freshness.failed):
        return ""
    if table.held:
        return f", and {lateness(table.freshness)}"
    return f", but {'held: ' if table.freshness.held else ''}{lateness(table.freshness)}"


def _title(assessment: Assessment) -> Text:
    tables = assessment.tables
    tally = Counter(
        "approved" if t.approval else t.verdict.value.replace("_", " ") for t in worst_first(tables)
    )
    parts = ", ".join(f"{number:,} {word}" for word, number in tally.items())
    text = (
        f"{count(len(tables), 'table')}: {parts}" if tables else "No protected table was assessed"
    )
    if late := sum(bool(t.freshness and t.freshness.late) for t in tables):
        text += f"; {late:,} late"
    if assessment.verdict.holds and not assessment.reaches(Verdict.NEEDS_HUMAN):
        text += "; would have held (observe mode)"
    return [badge(assessment.verdict), f" {text}"]


def _overview(tables: Sequence[TableAssessment], most: int | None) -> list[Block]:
    rows: list[list[Text]] = [
        [
            [*_verdict(table), " (observe)" if table.would_hold else ""],
            Code(table.table),
            diffs.row_line(table.diff) if table.diff else "Not compared.",
            listing([rule.name for rule in _worst(table.rules)], 3),
            consumer_line(table.downstream, unknown=table.lineage_error),
        ]
        for table in tables
    ]
    return capped_table(["Verdict", "Table", "Rows", "Rules", "Downstream"], rows, most=most)


def _approve_all(assessment: Assessment) -> list[Block]:
    """Offer one command that approves the whole assessment.

    It is offered if several tables are held, or if a rule about the whole change holds it. Such a
    rule belongs to no table, so it cannot be approved by a table's id.
    """
    held = [table for table in assessment.tables if table.held]
    several = len(held) > 1 or any(rule.verdict.holds for rule in assessment.rules)
    if not several or not all(table.candidate for table in held):
        return []
    text = "If all of this is meant, a person can accept it at once:"
    return [Paragraph(text), CodeBlock(approve_command(assessment), "sh")]


def _worst(rules: Sequence[FiredRule]) -> list[FiredRule]:
    return sorted(rules, key=lambda rule: -rule.verdict.rank)


def _rules(rules: Sequence[FiredRule]) -> list[Block]:
    carried = " (from the earlier hold; it cannot be evaluated again)"
    items: list[Text] = []
    said_by: dict[str, str] = {}
    for rule in _worst(rules):
        first = said_by.setdefault(rule.reason, rule.name)
        reason = rule.reason if first == rule.name else f"for the same reason as {first}"
        note = carried if rule.carried else ""
        items.append([badge(rule.verdict), " ", Code(rule.name), f": {reason}", note])
    return [Bullets(items)] if items else []


def _provenance(table: TableAssessment) -> Text:
    parts: list[Span] = ["Assessment ", Code(table.id), f", {moment(table.at)}"]
    if table.candidate:
        parts += [": ", Code(table.candidate.label)]
        parts += [" against ", Code(table.base.label)] if table.base else []
    parts += [", for commit ", Code(table.commit[:12])] if table.commit else []
    return [*parts, "."]
