"""The description of the `policy` check: the verdict and what to launch, in a few lines.

Dagster cuts a description off at about ten lines, and shows it again in a narrow column of the
check's history. The summary and the evidence are therefore in the result's metadata, and not here.
"""

import textwrap

from sentry_dagster.model.acceptance import Bypass
from sentry_dagster.model.assessment import TableAssessment
from sentry_dagster.model.verdict import Verdict, in_one_line
from sentry_dagster.reports.acceptance import bypass_paragraph
from sentry_dagster.reports.advice import NOTHING_HELD, Advice, steps
from sentry_dagster.reports.assessment import headline
from sentry_dagster.reports.document import Block, Code, Paragraph, Span, Text, joined, spans
from sentry_dagster.reports.ui.launchpad import Launch, Launchpad, has_dagster_form, launches
from sentry_dagster.reports.words import moment

_PURPOSES = {"revert": "Undo the write", "rollback": "Roll back", "approve": "Accept it"}
_EVIDENT = ("table", "assessment")
"""The fields that a link fills in with what the page already says."""
_LONGEST = 200


def verdict_blocks(
    table: TableAssessment, launchpad: Launchpad, bypass: Bypass | None = None
) -> list[Block]:
    useful = (s for s in steps(table) if s.language != "sql" and s.text != NOTHING_HELD)
    actions = [_action(table, step, launchpad) for step in useful]
    if table.stale and not table.held:
        actions.append(rebuild_action(table.table, launchpad))
    blocks: list[Block] = [Paragraph(joined([[*spans(headline(table)), "."], *actions], " "))]
    if bypass:
        blocks.append(bypass_paragraph(bypass))
    return [*blocks, Paragraph(textwrap.shorten(_reason(table), _LONGEST, placeholder=" …"))]


def rebuild_action(table: str, launchpad: Launchpad) -> list[Span]:
    link = launchpad.link(Launch("rebuild", {"table": table}))
    return ["Launch ", link, " to run what was halted or built from undone data."]


def _action(table: TableAssessment, step: Advice, launchpad: Launchpad) -> Text:
    """Word one step, as briefly as the page that it is on allows."""
    if found := launches(step.command or ""):
        elsewhere = found[0].fields.get("table", table.table) != table.table
        lead = step.text if elsewhere or not table.held else f"{_PURPOSES[found[0].op]}:"
        return [f"{lead} ", *launchpad.links(found, without=() if elsewhere else _EVIDENT), "."]
    if step.command is None:
        return step.text
    if has_dagster_form(step.command):
        return step.text.removesuffix(":") + "." * step.text.endswith(":")
    return [f"{step.text} ", Code(step.command), "."]


def _reason(table: TableAssessment) -> str:
    if approval := table.approval:
        return f"Approved by {approval.who} at {moment(approval.at)}: {approval.reason}"
    if fired := [rule for rule in table.rules if rule.verdict > Verdict.PASS]:
        return f"Why: {in_one_line(fired)}."
    return table.summary.partition(". ")[0].removesuffix(".") + "."
