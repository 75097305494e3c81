"""The results of a table's assertions."""

from collections.abc import Sequence

from sentry_dagster.model.assertions import AssertionResult
from sentry_dagster.model.text import count, percent
from sentry_dagster.reports.document import Block, Code, Details, Heading, Paragraph, Strong, Text
from sentry_dagster.reports.words import assignments, capped_table


def assertion_blocks(results: Sequence[AssertionResult]) -> list[Block]:
    """Count the assertions that passed, and show every violation, whether new or old."""
    if not results:
        return []
    passed = sum(result.passed for result in results)
    tally = f"{passed:,} of {count(len(results), 'assertion')} passed."
    rows: list[list[Text]] = [
        [Code(result.name), _outcome(result), _number(result.failed_rows), _number(result.old_rows)]
        for result in sorted(results, key=lambda result: result.passed)
        if not result.passed or result.failed_rows or result.old_rows
    ]
    numbers = ["New violations", "Old violations"]
    blocks = [Paragraph(tally), *capped_table(["Assertion", "Result", *numbers], rows, numbers)]
    return [*blocks, *(block for result in results for block in _evidence(result))]


def orphan_blocks(orphans: Sequence[AssertionResult], done: bool) -> list[Block]:
    """Say which rows of other tables an undo leaves without their parent."""
    if not orphans:
        return []
    blocks: list[Block] = [Heading("Left orphans" if done else "Would leave orphans")]
    for result in orphans:
        blocks += [Paragraph([Code(result.name), f": {result.reason}"], "warn"), *_evidence(result)]
    advice = "Undo or repair those rows first. Otherwise the assertion fails on this table."
    return blocks if done else [*blocks, Paragraph(advice)]


def _outcome(result: AssertionResult) -> Text:
    if result.error:
        return [Strong("not evaluated", "warn")]
    return "passed" if result.passed else [Strong("failed", "bad")]


def _number(rows: int | None) -> str:
    return f"{rows:,}" if rows else ""


def _evidence(result: AssertionResult) -> list[Block]:
    """Say where the failed rows are concentrated, and show some of them."""
    blocks: list[Block] = []
    for segment in result.segments:
        place = assignments({segment.column: segment.value})
        share = f"{percent(segment.share_pct)} of the rows that fail "
        usual = f", against {percent(segment.table_share_pct or 0)} of the table."
        blocks.append(Paragraph([share, Code(result.name), " are ", *place, usual]))
    if result.examples:
        cells = [["NULL" if v is None else v for v in row.values()] for row in result.examples]
        table = capped_table(list(result.examples[0]), cells, most=None)
        what = "The result of " if result.failed_rows is None else "Rows that fail "
        blocks.append(Details([what, Code(result.name)], table, open=True))
    return blocks
