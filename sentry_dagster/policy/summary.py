"""A change in a few plain sentences."""

from collections.abc import Iterator

from sentry_dagster.loads.plan import is_identifier
from sentry_dagster.model.diff import Diff, RowCounts
from sentry_dagster.model.lineage import BlastRadius
from sentry_dagster.model.load import Load
from sentry_dagster.model.text import count, listing, percent
from sentry_dagster.policy.data_conditions import describe_total, total_moved_pct


def summarise(
    diff: Diff | None, error: str | None, radius: BlastRadius, load: Load | None = None
) -> str:
    """Say in a few sentences what the change did and which consumers read the table.

    The load's most severe finding comes first. New duplicate keys are a surer sign of a fault, and
    usually its cause, so with those the finding is left to the rest of the report.
    """
    phrases = list(_change(diff)) if diff else [f"not compared: {error}"]
    if load and load.findings and not (diff and diff.keys.duplicate.new):
        phrases.insert(0, load.findings[0].description.replace("`", ""))
    return " ".join(f"{s[0].upper()}{s[1:].rstrip('.')}." for s in (*phrases, _reach(radius)))


def _change(diff: Diff) -> Iterator[str]:
    if diff.rows:
        yield _rows(diff, diff.rows)
    elif not diff.schema:
        yield "the schema is as expected"
    if duplicate := diff.keys.duplicate.new:
        yield f"{count(duplicate, 'new duplicate key')} on {', '.join(diff.keys.columns)}"
    if (nulls := diff.keys.null.candidate - diff.keys.null.base) > 0:
        yield f"{count(nulls, 'new row')} with a NULL key"
    if diff.schema:
        worst = sorted(diff.schema, key=lambda change: -change.severity.rank)
        phrases = [f"{c.description.rstrip('.') or c.kind} ({c.severity})" for c in worst]
        yield f"schema: {listing(phrases, 3)}"
    if diff.base is None:
        return
    if diff.rows:
        yield from _new_nulls(diff, diff.rows)
    for rows, segments in (
        ("affected", diff.segments),
        ("the duplicated", diff.duplicate_segments),
    ):
        for segment in segments[:1]:
            value = "NULL" if segment.value is None else segment.value
            yield f"{percent(segment.share_pct)} of {rows} rows are {segment.column} = {value}"
    totals = {n: c.sum for n, c in diff.columns.items() if c.sum}
    measures = {n: t for n, t in totals.items() if not is_identifier(n) and total_moved_pct(t)}
    if measures:
        name = max(measures, key=lambda n: abs(total_moved_pct(measures[n])))
        yield describe_total(name, measures[name])


def _rows(diff: Diff, rows: RowCounts) -> str:
    if diff.base is None:
        return f"{count(rows.candidate, 'row')}, and no earlier version to compare"
    sizes = f"{rows.base:,} → {count(rows.candidate, 'row')}"
    if not diff.moved:
        return f"no change in {count(rows.base, 'row')}"
    if diff.method == "profile":
        return f"compared by profile only: {sizes}"
    counts = {"added": rows.added, "removed": rows.removed, "changed": rows.changed}
    parts = [f"{count(number, 'row')} {what}" for what, number in counts.items() if number]
    sample = f" in a {percent(diff.sample_pct)} sample" if diff.sample_pct else ""
    edited = sorted(
        (name for name, column in diff.columns.items() if column.changed),
        key=lambda name: -(diff.columns[name].changed or 0),
    )
    where = f", in {listing(edited, 3)}" if edited else ""
    return f"{listing(parts) or 'no row changed'}{where}{sample} ({sizes})"


def _new_nulls(diff: Diff, rows: RowCounts) -> Iterator[str]:
    """The column that gained the most NULLs, of those whose share of them at least doubled."""
    gains = {
        name: column.nulls.candidate - column.nulls.base
        for name, column in diff.columns.items()
        if name not in diff.keys.columns
        and column.nulls.candidate > column.nulls.base
        and column.nulls.candidate * rows.base >= 2 * column.nulls.base * rows.candidate
    }
    if gains:
        name = max(gains, key=gains.__getitem__)
        yield f"{count(gains[name], 'new NULL')} in {name}"


def _reach(radius: BlastRadius) -> str:
    names = listing([consumer.name for consumer in radius.downstream], 3)
    if radius.error:
        return (
            f"it feeds {names}, and the rest is unknown" if names else "its consumers are unknown"
        )
    return f"it feeds {names}" if names else "lineage lists no consumer"
