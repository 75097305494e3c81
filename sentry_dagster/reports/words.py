"""How verdicts, values, versions and times read in every report."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

from sentry_dagster.model.diff import MASK
from sentry_dagster.model.excerpt import Excerpt, differing
from sentry_dagster.model.snapshot import Commit, Snapshot
from sentry_dagster.model.verdict import Verdict
from sentry_dagster.reports.document import (
    Block,
    Code,
    Paragraph,
    Span,
    Strong,
    Table,
    Text,
    Tone,
    joined,
)

TONES: dict[Verdict, Tone] = {
    Verdict.PASS: "good",
    Verdict.WARN: "warn",
    Verdict.NEEDS_HUMAN: "hold",
    Verdict.BLOCK: "bad",
}
MAX_VALUE_LENGTH = 120


def badge(verdict: Verdict) -> Strong:
    return Strong(verdict.value.upper().replace("_", " "), TONES[verdict])


def value(text: str | None) -> Span:
    """Format a cell's value, so that NULL and the empty string cannot be mistaken for text."""
    if text is None:
        return "NULL"
    if text == MASK:
        return "masked"
    text = str(Excerpt.read(text).cut(MAX_VALUE_LENGTH))
    ambiguous = not text or text != text.strip() or text in ("NULL", "masked")
    return Code(f"'{text}'" if ambiguous else text)


def where_they_differ(before: str | None, after: str | None) -> tuple[str | None, str | None]:
    """Cut two long values to the part in which they differ."""
    if before is None or after is None:
        return before, after
    return differing(Excerpt.read(before), Excerpt.read(after), MAX_VALUE_LENGTH)


def assignments(values: Mapping[str, str | None]) -> list[Span]:
    """`region = APAC, day = 3`."""
    return joined([[Code(name), " = ", value(text)] for name, text in values.items()])


def version(snapshot: Snapshot | None) -> str:
    if snapshot is None:
        return "none"
    return "unversioned" if snapshot.version is None else f"v{snapshot.version}"


def moment(at: datetime | None) -> str:
    return f"{at.astimezone(UTC) if at.tzinfo else at:%Y-%m-%d %H:%M} UTC" if at else ""


def capped_table(
    columns: Sequence[str],
    rows: Sequence[Sequence[Text]],
    numeric: Sequence[str] = (),
    most: int | None = 25,
) -> list[Block]:
    """The first rows, without any column that is empty throughout."""
    shown = rows[:most]
    kept = [index for index in range(len(columns)) if any(row[index] for row in shown)]
    table = Table([columns[i] for i in kept], [[row[i] for i in kept] for row in shown], numeric)
    if len(shown) == len(rows):
        return [table] if rows else []
    more = f"And {len(rows) - len(shown):,} more. The JSON report lists them all."
    return [table, Paragraph(more, "muted")]


def commit_table(commits: Sequence[Commit]) -> list[Block]:
    rows = [
        [f"v{c.version}", c.operation, moment(c.at), c.user or "", c.job or ""] for c in commits
    ]
    return capped_table(["Version", "Operation", "When", "By", "Job"], rows)
