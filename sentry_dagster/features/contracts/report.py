"""Drift from a contract."""

from sentry_dagster.features.contracts.model import Contract, ContractDrift
from sentry_dagster.model.schema import Severity
from sentry_dagster.model.text import count, listing
from sentry_dagster.reports.diff import SEVERITY_TONES
from sentry_dagster.reports.document import (
    Block,
    Code,
    Document,
    Heading,
    Paragraph,
    Strong,
)
from sentry_dagster.reports.schema import change_table


def drift_document(drift: ContractDrift, *, accepted: bool = False) -> Document:
    """Report schema drift. With `accepted`, the changes are those that `contract update` just
    wrote.
    """
    tally = [f"{drift.count(s):,} {s.value}" for s in reversed(Severity) if drift.count(s)]
    where = f"in {len(drift.tables):,} of {count(drift.compared, 'table')}"
    summary = (
        f"{listing(tally)}, {where}."
        if tally
        else f"no change in {count(drift.compared, 'table')}."
    )
    blocks: list[Block] = [
        Paragraph(["Compared ", Code(drift.expected), " with ", drift.actual, ": ", summary])
    ]
    for table, changes in sorted(drift.tables.items(), key=lambda item: -item[1][0].severity.rank):
        blocks += [Heading(Code(table)), change_table(changes)]
    blocks += [Paragraph(note, "muted") for note in drift.notes]
    if drift.severity is None or accepted:
        title = "Contract updated" if tally else "No schema drift"
        return Document(title, blocks, "good")
    update = Code("sentry-dagster contract update")
    blocks.append(Paragraph(["If the changes are intended, accept them with ", update, "."]))
    tone = SEVERITY_TONES[drift.severity]
    return Document([Strong(drift.severity.value, tone), " schema drift"], blocks, tone)


def written_document(path: str, contract: Contract) -> Document:
    names = sorted(map(str, contract.tables))
    text = f"It covers {count(len(names), 'table')}: {listing(names, 10)}."
    return Document(["Wrote ", Code(path)], [Paragraph(text)], "good")
