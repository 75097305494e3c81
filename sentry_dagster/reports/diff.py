"""What a change did to the data."""

from collections.abc import Iterable, Iterator
from decimal import Decimal, InvalidOperation, localcontext

from sentry_dagster.loads.plan import is_identifier
from sentry_dagster.model.diff import (
    ColumnDiff,
    Diff,
    Duplicates,
    Pattern,
    RowCounts,
    Sample,
    Totals,
)
from sentry_dagster.model.schema import Severity
from sentry_dagster.model.text import count, listing, percent
from sentry_dagster.reports.document import (
    Bar,
    Bars,
    Block,
    Bullets,
    Code,
    Details,
    Document,
    Paragraph,
    Span,
    Strong,
    Text,
    Tone,
    joined,
    plain,
)
from sentry_dagster.reports.words import assignments, capped_table, value, where_they_differ

MAX_SAMPLE_COLUMNS = 12
SEVERITY_TONES: dict[Severity, Tone] = {
    Severity.SAFE: "good",
    Severity.WARNING: "warn",
    Severity.BREAKING: "bad",
}
_MOST_DESCRIBED = 25
_TEXTS = {
    "case": "letter case",
    "padding": "padding",
    "case_and_padding": "letter case and padding",
}
_SECONDS = {"day": 86400, "hour": 3600, "minute": 60}


def diff_document(diff: Diff) -> Document:
    partial = diff.method in ("profile", "schema") or diff.sample_pct or diff.not_compared
    same = "No differences in what was compared" if partial else "No differences"
    state = "Differences" if diff.moved else same
    sides: Text = (
        [f"{state}: ", Code(diff.base.label), " → ", Code(diff.candidate.label)]
        if diff.base
        else ["New table: ", Code(diff.candidate.label)]
    )
    return Document(sides, what_changed(diff), "warn" if diff.moved else "good")


def what_changed(diff: Diff) -> list[Block]:
    parts = (row_blocks, key_blocks, caveats, schema_blocks, column_blocks, sample_blocks)
    return [block for part in parts for block in part(diff)]


def row_line(diff: Diff) -> str:
    """`1,000 → 1,040 rows: 40 added (4%).` Shares are of the base's rows."""
    rows = diff.rows
    if rows is None:
        return "Rows were not read."
    if diff.base is None:
        return f"A new table of {count(rows.candidate, 'row')}."
    size = count(rows.candidate, "row")
    size = size if rows.base == rows.candidate else f"{rows.base:,} → {size}"
    whole = _compared(diff, rows)
    parts = ", ".join(
        f"{number:,} {word}" + (f" ({percent(100 * number / whole)})" if whole else "")
        for word, number in _moves(rows).items()
        if number
    )
    if diff.method == "profile":
        return f"{size}: a net {parts}." if parts else f"{size}, as before."
    where = f" in a {percent(diff.sample_pct)} sample" if diff.sample_pct else ""
    return f"{size}: {parts or 'none added, removed or changed'}{where}."


def row_blocks(diff: Diff) -> list[Block]:
    """The row counts, and where the change sits."""
    places: list[Text] = [
        [
            f"{percent(segment.share_pct)} of affected rows are ",
            *assignments({segment.column: segment.value}),
            ""
            if segment.table_share_pct is None
            else f", which is {percent(segment.table_share_pct)} of the table",
            ".",
        ]
        for segment in diff.segments
    ]
    if diff.spread and diff.spread.even:
        names = joined([Code(name) for name in diff.spread.columns], " or ")
        places.append(["The change is spread evenly: no value of ", *names, " stands out."])
    elif diff.spread:
        places.append("The change is spread out: no one value sets most of its rows apart.")
    if diff.partitions:
        shown = [
            [*assignments(p.values), f" ({count(p.affected, 'row')})"] for p in diff.partitions[:5]
        ]
        total = max(diff.partition_count, len(diff.partitions))
        more = f"; and {total - len(shown):,} more." if total > len(shown) else "."
        places.append([f"In {count(total, 'partition')}: ", *joined(shown, "; "), more])
    return [Paragraph(row_line(diff)), *([Bullets(places)] if places else []), *_charts(diff)]


def key_blocks(diff: Diff) -> list[Block]:
    keys, found = diff.keys, list[Text]()
    if keys.duplicate.candidate:
        examples = joined([assignments(example) for example in keys.examples[:5]], "; ")
        such_as = [", such as ", *examples] if examples else []
        found.append([*_repeats(keys.duplicate, "duplicate key"), *such_as, "."])
    for segment in diff.duplicate_segments[:1]:
        share, place = (
            Strong(percent(segment.share_pct)),
            assignments({segment.column: segment.value}),
        )
        found.append([share, " of the duplicated rows are ", *place, "."])
    if keys.null.candidate:
        rows = Strong(f"{count(keys.null.candidate, 'row')} with a NULL key", "warn")
        found.append([rows, f" ({keys.null.base:,} before)."])
    if diff.duplicate_rows and diff.duplicate_rows.candidate:
        found.append([*_repeats(diff.duplicate_rows, "duplicate row"), "."])
    if not found and keys.columns and diff.rows:
        names = joined([Code(column) for column in keys.columns])
        found.append(["The key (", *names, ") is unique and never NULL."])
    return [Paragraph(text) for text in found]


def schema_blocks(diff: Diff) -> list[Block]:
    rows: list[list[Text]] = [
        [
            Strong(change.severity.value, SEVERITY_TONES[change.severity]),
            Code(change.column) if change.column else "",
            change.description or change.kind.replace("_", " "),
        ]
        for change in sorted(diff.schema, key=lambda change: -change.severity.rank)
    ]
    return capped_table(["Schema change", "Column", "What happened"], rows)


def column_blocks(diff: Diff) -> list[Block]:
    """The columns whose values, NULLs or totals moved, the most changed first.

    The total of an id moves with every load and means nothing, so ids come after other columns.
    """
    ordered = sorted(
        diff.columns.items(), key=lambda item: (is_identifier(item[0]), -(item[1].changed or 0))
    )
    rows: list[list[Text]] = [
        [Code(name), *cells] for name, column in ordered if any(cells := _column_cells(column))
    ]
    changed = "Changed in sample" if diff.sample_pct else "Rows changed"
    numeric = [changed, "NULLs", "Total", "Total moved by"]
    table = capped_table(["Column", *numeric], rows, numeric)
    return [*table, *_change_blocks(ordered)] if diff.base else []


def sample_blocks(diff: Diff) -> list[Block]:
    rows = [_sample_row(sample) for sample in diff.samples]
    table = capped_table(["Row", "Key", "Before", "After"], rows, most=None)
    return (
        [Details(f"Examples ({count(len(diff.samples), 'row')})", table, open=True)] if rows else []
    )


def caveats(diff: Diff) -> list[Block]:
    """List the limits of this diff, such as columns that could not be compared."""
    lines: list[Text] = []
    if diff.sample_pct:
        lines.append(
            f"Sampled: rows were compared for {percent(diff.sample_pct)} of the table. Row counts, "
            "totals, key checks and the schema cover all of it."
        )
    if diff.method == "profile" and diff.base:
        lines.append(
            "Compared by profile: counts, totals and the schema, not row by row. "
            "Only a net gain or loss of rows shows."
        )
    if diff.method == "keyless":
        lines.append("No key: a changed row counts as one removed and one added.")
    if diff.method == "schema":
        lines.append("Only the schemas were compared.")
    lines += [["Not compared: ", Code(name), f": {why}"] for name, why in diff.not_compared.items()]
    return [Paragraph(line, "muted") for line in [*lines, *diff.notes]]


def _moves(rows: RowCounts) -> dict[str, int]:
    return {"added": rows.added, "removed": rows.removed, "changed": rows.changed or 0}


def _compared(diff: Diff, rows: RowCounts) -> int:
    """Return how many of the base's rows were compared: all of them, or the sample."""
    if diff.sample_pct and rows.unchanged is not None:
        return rows.removed + (rows.changed or 0) + rows.unchanged
    return rows.base


def _charts(diff: Diff) -> Iterator[Bars]:
    affected = sum(_moves(diff.rows).values()) if diff.rows else 0
    segments = [
        Bar(
            plain(assignments({segment.column: segment.value})),
            segment.share_pct,
            f"{count(segment.affected, 'row')}, {percent(segment.share_pct)} of those affected",
            segment.table_share_pct,
        )
        for segment in diff.segments
    ]
    partitions = [
        Bar(
            plain(assignments(partition.values)),
            min(100, 100 * partition.affected / affected),
            count(partition.affected, "row"),
        )
        for partition in diff.partitions
        if affected
    ]
    if segments:
        yield Bars("Where the change sits. The mark is that value's share of the table.", segments)
    if partitions:
        yield Bars("Affected rows by partition", partitions)


def _repeats(found: Duplicates, noun: str) -> list[Strong | str]:
    if not found.new:
        return [Strong(count(found.candidate, noun), "warn"), ", none new"]
    in_all = f" ({found.candidate:,} in all)" if found.candidate != found.new else ""
    return [Strong(count(found.new, f"new {noun}"), "bad"), in_all]


def _column_cells(column: ColumnDiff) -> list[str]:
    nulls = column.nulls
    return [
        f"{column.changed:,}" if column.changed else "",
        f"{nulls.base:,} → {nulls.candidate:,}" if nulls.base != nulls.candidate else "",
        *_total_cells(column.sum),
    ]


def _total_cells(totals: Totals | None) -> tuple[str, str]:
    if totals is None or totals.base == totals.candidate:
        return "", ""
    try:
        base, candidate = Decimal(totals.base or "NaN"), Decimal(totals.candidate or "NaN")
    except InvalidOperation:
        return f"{totals.base} → {totals.candidate}", ""
    if base == candidate:
        return "", ""
    both = f"{_number(totals.base)} → {_number(totals.candidate)}"
    if not (base.is_finite() and candidate.is_finite()):
        return both, ""
    with localcontext(prec=100):
        moved = candidate - base
        share = f" ({percent(float(100 * moved / base))})" if base else ""
    return both, f"{'+' if moved > 0 else ''}{_number(str(moved))}{share}"


def _number(text: str | None) -> str:
    if text is None:
        return "NULL"
    number = Decimal(text)
    return f"{number:,f}" if number.is_finite() and abs(number.adjusted()) < 50 else text


def _sample_row(sample: Sample) -> list[Text]:
    before, after = (
        {name: text for name, text in (side or {}).items() if name not in sample.key}
        for side in (sample.before, sample.after)
    )
    for name in before.keys() & after.keys():
        before[name], after[name] = where_they_differ(before[name], after[name])
    return [sample.kind, assignments(sample.key), _some(before), _some(after)]


def _some(values: dict[str, str | None]) -> Text:
    more = len(values) - MAX_SAMPLE_COLUMNS
    shown = assignments(dict(list(values.items())[:MAX_SAMPLE_COLUMNS]))
    return [*shown, f" and {count(more, 'more column')}"] if more > 0 else shown


def _change_blocks(columns: Iterable[tuple[str, ColumnDiff]]) -> list[Block]:
    """Say how each column changed: by one pattern, or most often from what to what."""
    lines: list[Text] = [
        [Code(name), ": ", *joined(parts, "; "), "."]
        for name, column in columns
        if (parts := _change_parts(column))
    ]
    return [Bullets(lines[:_MOST_DESCRIBED])] if lines else []


def _change_parts(column: ColumnDiff) -> list[list[Span]]:
    pattern: list[list[Span]] = [[_in_words(column.pattern)]] if column.pattern else []
    return pattern + [
        [value(before), " → ", value(after), f", {count(change.rows, 'row')}"]
        for change in column.frequent
        for before, after in [where_they_differ(change.before, change.after)]
    ]


def _in_words(pattern: Pattern) -> str:
    if pattern.by is None:
        return f"the changed values differ only in {_TEXTS[pattern.kind]}"
    by = Decimal(pattern.by)
    if pattern.kind == "factor":
        return f"every changed value was multiplied by {by:,f}"
    if pattern.kind == "offset":
        return f"every changed value {'rose' if by > 0 else 'fell'} by {by.copy_abs():,f}"
    return f"every changed value is {_span(by.copy_abs())} {'later' if by > 0 else 'earlier'}"


def _span(seconds: Decimal) -> str:
    """`5 hours and 30 minutes`, with nothing rounded away."""
    parts = []
    for unit, size in _SECONDS.items():
        whole, seconds = divmod(seconds, size)
        parts += [count(int(whole), unit)] if whole else []
    if seconds:
        parts.append(f"{seconds.normalize():f} second{'' if seconds == 1 else 's'}")
    return listing(parts)
