"""An engineering scan, as a document."""

from sentry_dagster.features.scan.model import Asset, Coverage, Finding, Scan, Summary
from sentry_dagster.model.text import count, listing
from sentry_dagster.reports.advice import command_line
from sentry_dagster.reports.document import (
    Block,
    Bullets,
    Code,
    CodeBlock,
    Details,
    Document,
    Heading,
    Paragraph,
    Text,
    joined,
)
from sentry_dagster.reports.words import TONES, badge, capped_table, moment


def scan_document(scan: Scan) -> Document:
    opened = [finding for finding in scan.findings if finding.status == "open"]
    title = count(len(opened), "open finding") if opened else "no open findings"
    if any(source.partial for source in scan.sources):
        title += ", with partial coverage"
    blocks = [block for source in scan.sources for block in _source_blocks(source, scan)]
    if scan.suggested_yaml:
        mined = f"{count(len(scan.suggestions), 'suggestion')} for sentry.yml, mined from the code"
        blocks.append(Heading("Suggested keys, assertions and rules"))
        blocks.append(Details(mined, [CodeBlock(scan.suggested_yaml, "yaml")]))
    if scan.summary:
        blocks += _summary_blocks(scan.summary)
    if opened:
        blocks += _next_steps(opened[0], scan.recorded)
    return Document(
        [badge(scan.verdict), f" Engineering scan: {title}"], blocks, TONES[scan.verdict]
    )


def finding_document(finding: Finding) -> Document:
    return Document([Code(finding.id), f" is {finding.status}"], finding_blocks(finding))


def finding_blocks(finding: Finding) -> list[Block]:
    name: Text = [Code(finding.heuristic), ", id ", Code(finding.id), ". "]
    title = f"{finding.title} ({finding.count:,})"
    rows = [_row(asset) for asset in finding.assets]
    table = capped_table(["Asset", "Lines", "Detail", "Writes protected"], rows, most=None)
    if more := finding.count - len(rows):
        table.append(Paragraph(f"And {more:,} more.", "muted"))
    if finding.status == "acknowledged":
        note = f"Acknowledged by {finding.acknowledged_by}: {finding.reason}"
        return [
            Heading(title, 2),
            Paragraph([*joined([name]), note], "muted"),
            Details("Assets", table),
        ]
    heading = Heading([badge(finding.verdict), f" {title}"], 2)
    return [heading, Paragraph([*joined([name]), finding.remedy]), *table]


def coverage_blocks(source: Coverage) -> list[Block]:
    """Describe what a scan read from one source, what that cost, and what it could not read."""
    read = listing([count(number, kind) for kind, number in source.read.items()], 10) or "nothing"
    size = f"{count(source.requests, 'request')}, {count(source.bytes, 'byte')}"
    cost = f"{size}, {source.seconds:.1f} s"
    waived = f" {count(source.waived, 'line')} waived." if source.waived else ""
    blocks: list[Block] = [
        Paragraph(f"Read {read} at {moment(source.at)} ({cost}).{waived}", "muted")
    ]
    if source.partial:
        rows: list[list[Text]] = [
            [gap.collection, Code(gap.name) if gap.name else "", gap.reason]
            for gap in sorted(source.partial, key=lambda gap: (bool(gap.name), gap.unparsed))
        ]
        blocks += [
            Heading("Partial coverage", 2),
            *capped_table(["Collection", "Part", "Why"], rows),
        ]
    if source.not_judged and not source.failed:
        blocks.append(
            Bullets(
                [
                    [Code(name), f" was not judged: {why}."]
                    for name, why in source.not_judged.items()
                ]
            )
        )
    return blocks


def _source_blocks(source: Coverage, scan: Scan) -> list[Block]:
    read, *gaps = coverage_blocks(source)
    findings = (finding for finding in scan.findings if finding.source == source.source)
    blocks = [Heading(Code(source.source)), read, *(b for f in findings for b in finding_blocks(f))]
    if resolved := [f.title for f in scan.resolved if f.source == source.source]:
        blocks += [Heading("Resolved", 2), Bullets(resolved)]
    return [*blocks, *gaps]


def _row(asset: Asset) -> list[Text]:
    lines = listing([str(line) for line in asset.lines], 8)
    where = f"{asset.file}:{lines}" if asset.file else lines
    detail = "; ".join(filter(None, [asset.detail, "not read this time" * asset.carried]))
    return [Code(asset.name), where, detail, joined([Code(table) for table in asset.protected])]


def _summary_blocks(summary: Summary) -> list[Block]:
    if summary.text is None:
        return [Paragraph(f"No AI summary: {summary.problem}.", "muted")]
    paragraphs = (Paragraph(line) for line in summary.text.splitlines() if line.strip())
    return [Heading(f"Summary ({summary.label}, by {summary.model})"), *paragraphs]


def _next_steps(finding: Finding, recorded: bool) -> list[Block]:
    waive: Text = [
        "To waive a line, end it with the comment ",
        Code(f"sentry: ignore[{finding.heuristic}]"),
        ".",
    ]
    blocks: list[Block] = [Heading("What to do"), Paragraph(waive)]
    if recorded:
        command = command_line(
            "scan", "--acknowledge", finding.id, "--by", "WHO", "--reason", "TEXT"
        )
        blocks += [Paragraph("To accept a whole finding:"), CodeBlock(command, "sh")]
    return blocks
