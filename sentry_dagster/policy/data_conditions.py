"""Conditions on what a change did to rows, values, keys and schema."""

import math
import sys
from collections.abc import Callable
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction

from sentry_dagster.config.policy import When
from sentry_dagster.model.diff import ColumnDiff, Diff, Duplicates, RowCounts, Totals
from sentry_dagster.model.schema import SchemaChange, Severity
from sentry_dagster.model.text import count, listing, percent
from sentry_dagster.policy.facts import NO, Facts, Finding
from sentry_dagster.policy.scope_conditions import matching_tag

Condition = Callable[[Facts, When], Finding]
_FAILED = Finding(None, "the diff failed")
_NEEDS_ROWS = Finding(None, "it needs the base's rows, and only its profile was compared", "rows")
_NO_ROWS = Finding(None, "it needs rows, and this backend reads only the schema", schema_only=True)


def _on_diff(condition: Callable[[Diff, Facts, When], Finding]) -> Condition:
    return lambda facts, when: condition(facts.diff, facts, when) if facts.diff else _FAILED


def _on_rows(condition: Callable[[RowCounts, Diff, Facts, When], Finding]) -> Condition:
    """Wrap a condition that compares the rows of the base and the candidate.

    It does not match if nothing changed, or if the table is new and so has no base.
    """

    @_on_diff
    def compared(diff: Diff, facts: Facts, when: When) -> Finding:
        if diff.rows is None:
            return _NO_ROWS
        if not diff.moved:
            return NO
        if diff.base is None:
            return Finding(False, net=True)
        return replace(condition(diff.rows, diff, facts, when), subject="rows")

    return compared


def _exceeds(part: int, whole: int, limit: float | None) -> bool:
    """Whether `part` is more than `limit` percent of `whole`. Growth from zero exceeds any limit.

    Fractions are used because floats would make 7 of 100 come out above 7%.
    """
    return part * 100 > Fraction(str(limit)) * whole


def _share(rows: int, of: int, limit: float | None, what: str) -> Finding:
    size = percent(100 * rows / of) if of else "the base had none"
    reason = f"{count(rows, 'row')} {what} ({size}; the limit is {percent(limit or 0)})"
    return Finding(_exceeds(rows, of, limit), reason)


def _sampled_share(
    diff: Diff, rows: RowCounts, part: int, limit: float | None, what: str
) -> Finding:
    """Compare `part` with the limit, as a share of the base rows that were compared, which under
    sampling is only the sample.
    """
    compared = rows.removed + (rows.changed or 0) + (rows.unchanged or 0)
    if rows.base and not compared:
        return Finding(None, "the sample holds no base rows; raise sample_pct")
    return _share(part, compared, limit, f"{what} in the sample" if diff.sample_pct else what)


def _net_loss(rows: RowCounts, facts: Facts) -> int:
    """How many rows fewer the table has, apart from a declared purge. A gain is negative."""
    return rows.base - facts.purged - rows.candidate


def _by_profile(rows: RowCounts, part: int, limit: float | None, what: str) -> Finding:
    """Compare `part` with the limit. Anything beyond the net change is from sampled keys."""
    estimated = rows.added and rows.removed
    what = f"{what}, going by a sample of the keys" if estimated else what
    return replace(_share(part, rows.base, limit, what), net=True)


@_on_rows
def removed_pct_gt(rows: RowCounts, diff: Diff, facts: Facts, when: When) -> Finding:
    net = _share(max(_net_loss(rows, facts), 0), rows.base, when.removed_pct_gt, "lost")
    if facts.full_refresh or diff.method == "keyless":
        return net
    if diff.method == "profile":
        return _by_profile(rows, rows.removed, when.removed_pct_gt, "lost")
    if diff.sample_pct and net.matched:
        return net
    what = "removed outside the purge" if facts.purged else "removed"
    return _sampled_share(diff, rows, rows.removed - facts.purged, when.removed_pct_gt, what)


@_on_rows
def added_pct_gt(rows: RowCounts, diff: Diff, facts: Facts, when: When) -> Finding:
    net = _share(max(rows.candidate - rows.base, 0), rows.base, when.added_pct_gt, "gained")
    if diff.method == "profile":
        return _by_profile(rows, rows.added, when.added_pct_gt, "gained")
    if diff.method != "keyed" or (diff.sample_pct and net.matched):
        return net
    return _sampled_share(diff, rows, rows.added, when.added_pct_gt, "added")


@_on_rows
def changed_pct_gt(rows: RowCounts, diff: Diff, facts: Facts, when: When) -> Finding:
    if rows.changed is None:
        return _NEEDS_ROWS
    if diff.method == "keyless":  # With no key, an edit shows as one row removed and one added.
        replaced = min(rows.added, rows.removed)
        return _sampled_share(diff, rows, replaced, when.changed_pct_gt, "replaced")
    return _sampled_share(diff, rows, rows.changed, when.changed_pct_gt, "changed")


@_on_rows
def row_count_change_pct_gt(rows: RowCounts, diff: Diff, facts: Facts, when: When) -> Finding:
    lost = _net_loss(rows, facts)
    what = "gained" if lost < 0 else "lost"
    return _share(abs(lost), rows.base, when.row_count_change_pct_gt, what)


@_on_rows
def row_count_drop_pct_gt(rows: RowCounts, diff: Diff, facts: Facts, when: When) -> Finding:
    return _share(max(_net_loss(rows, facts), 0), rows.base, when.row_count_drop_pct_gt, "lost")


def _per_column(
    diff: Diff, facts: Facts, when: When, test: Callable[[str, ColumnDiff], Finding]
) -> Finding:
    """Apply `test` to the rule's column or, if it names none, to every column.

    One match is enough.
    """
    findings = [test(name, c) for name, c in diff.columns.items() if _named(when, name)]
    if when.column and not findings and when.column.lower() in facts.columns:
        if _schema_changes(diff, when, lambda change: change.kind == "column_added").matched:
            return NO
        return Finding(None, f"{when.column} is nested, removed or ignored, so it has no figures")
    if reasons := [finding.reason for finding in findings if finding.matched]:
        return Finding(True, listing(reasons, 3))
    return next((finding for finding in findings if finding.matched is None), NO)


def _named(when: When, column: str | None) -> bool:
    """Whether the rule applies to a column.

    A rule that names a struct applies to its fields too.
    """
    return not when.column or f"{column}.".lower().startswith(f"{when.column}.".lower())


def total_moved_pct(totals: Totals) -> float:
    """Return the signed percentage by which a total changed.

    A change from zero, or involving NaN or infinity, is infinite.
    """
    before, after = (Decimal(total or 0) for total in (totals.base, totals.candidate))
    if before == after or (before.is_nan() and after.is_nan()):
        return 0.0
    if not (before.is_finite() and after.is_finite() and before):
        return math.inf
    moved = 100 * (Fraction(after) - Fraction(before)) / abs(Fraction(before))
    return float(moved) if abs(moved) < sys.float_info.max else math.inf


def describe_total(name: str, totals: Totals) -> str:
    moved = total_moved_pct(totals)
    if moved == math.inf:
        return f"the total of {name} went from {totals.base or 0} to {totals.candidate or 0}"
    size = percent(moved)
    return f"the total of {name} {'rose' if moved > 0 else 'fell'} by {size}"


@_on_rows
def sum_change_pct_gt(rows: RowCounts, diff: Diff, facts: Facts, when: When) -> Finding:
    def test(name: str, column: ColumnDiff) -> Finding:
        # The total of an id says nothing, so it counts only for a rule that names the column.
        if not when.column and (column.sum is None or name.lower().endswith("_id")):
            return NO
        if column.sum is None:
            return Finding(None, f"{name} has no total, as it is a key or not a number")
        over = abs(total_moved_pct(column.sum)) > (when.sum_change_pct_gt or 0)
        limit = percent(when.sum_change_pct_gt or 0)
        return Finding(over, f"{describe_total(name, column.sum)} (the limit is {limit})")

    return _per_column(diff, facts, when, test)


@_on_rows
def null_increase_gt(rows: RowCounts, diff: Diff, facts: Facts, when: When) -> Finding:
    def test(name: str, column: ColumnDiff) -> Finding:
        more = column.nulls.candidate - column.nulls.base
        return Finding(
            more > (when.null_increase_gt or 0), f"{name} has {count(more, 'more NULL')}"
        )

    return _per_column(diff, facts, when, test)


def edited_columns(diff: Diff) -> set[str]:
    """Return the lower-case names of the columns that changed in schema or in values, or could not
    be compared.

    Values count only in rows that both sides have.
    """
    edited = [name for name, column in diff.columns.items() if column.changed]
    reshaped = [
        part for c in diff.schema if c.column for part in (c.column, c.column.split(".")[0])
    ]
    return {name.lower() for name in (*edited, *reshaped, *diff.not_compared)}


def edits_are_known(diff: Diff) -> bool:
    """Whether `edited_columns` is complete.

    It may not be after a sampled, profile-only or keyless diff.
    """
    if diff.rows is None or not diff.moved:
        return True
    if diff.sample_pct or diff.method == "profile":
        return False
    return diff.method == "keyed" or not (diff.rows.added and diff.rows.removed)


@_on_diff
def any_change(diff: Diff, facts: Facts, when: When) -> Finding:
    if diff.rows is None and not diff.schema and not when.column:
        return _NO_ROWS
    if diff.base is None and not diff.schema:
        return Finding(False, net=True)
    if when.column:
        return _edited(
            diff, {when.column.lower(): ""} if when.column.lower() in facts.columns else {}
        )
    rows = diff.rows
    if diff.schema and not (rows and (rows.added or rows.removed or rows.changed)):
        return Finding(True, "the schema changed", "schema")
    return Finding(diff.moved, "the data changed", "rows")


@_on_diff
def column_tag(diff: Diff, facts: Facts, when: When) -> Finding:
    tagged = {
        name.lower(): f" (tagged {found})"
        for name, tags in facts.radius.entity.column_tags.items()
        if _named(when, name) and (found := matching_tag(tags, when.column_tag))
    }
    finding = _edited(diff, tagged) if diff.base else NO
    if (finding.matched is False or finding.schema_only) and facts.radius.tags_unknown:
        return Finding(None, "the columns' tags are unknown")
    return finding


def _edited(diff: Diff, labels: dict[str, str]) -> Finding:
    if found := sorted(edited_columns(diff) & set(labels)):
        return Finding(True, f"{listing([name + labels[name] for name in found])} changed", "rows")
    if inside := [name for name in labels if name.split(".")[0] in edited_columns(diff)]:
        return Finding(None, f"the struct around {inside[0]} changed, and is compared as a whole")
    if labels and diff.rows is None:
        return _NO_ROWS
    if labels and not edits_are_known(diff):
        return Finding(None, "it needs a keyed diff of every row")
    return NO


def _schema_changes(diff: Diff, when: When, test: Callable[[SchemaChange], bool]) -> Finding:
    found = [change for change in diff.schema if test(change) and _named(when, change.column)]
    said = [c.description.rstrip(".") or f"{c.kind.replace('_', ' ')}: {c.column}" for c in found]
    return Finding(bool(found), listing(said, 3), "schema")


def _schema_kind(kind: str) -> Condition:
    return _on_diff(lambda diff, _, when: _schema_changes(diff, when, lambda c: c.kind == kind))


column_removed = _schema_kind("column_removed")
column_added = _schema_kind("column_added")
column_type_changed = _schema_kind("type_changed")


@_on_diff
def schema_severity(diff: Diff, facts: Facts, when: When) -> Finding:
    least = when.schema_severity or Severity.SAFE
    return _schema_changes(diff, when, lambda change: change.severity.rank >= least.rank)


def _new_duplicates(diff: Diff, found: Duplicates, noun: str) -> Finding:
    """Match if the candidate has duplicates that the base did not.

    A profile has only counts, which stay equal if one duplicate is fixed and another appears, so an
    answer from profiles is marked `net`.
    """
    if diff.rows is None:
        return _NO_ROWS
    net = diff.method == "profile" and diff.moved and found.candidate > 0
    return Finding(found.new > 0, count(found.new, f"new duplicate {noun}"), "keys", net)


@_on_diff
def duplicate_keys(diff: Diff, facts: Facts, when: When) -> Finding:
    return _new_duplicates(diff, diff.keys.duplicate, "key")


@_on_diff
def duplicate_rows(diff: Diff, facts: Facts, when: When) -> Finding:
    found = _new_duplicates(diff, diff.duplicate_rows or Duplicates(), "row")
    return replace(found, subject="rows")


@_on_diff
def null_keys(diff: Diff, facts: Facts, when: When) -> Finding:
    if diff.rows is None:
        return _NO_ROWS
    more = diff.keys.null.candidate - diff.keys.null.base
    return Finding(more > 0, f"{count(more, 'new row')} with a NULL key", "rows")


def expectation_failures_gt(facts: Facts, when: When) -> Finding:
    failed = facts.expectation_failures
    if failed is None:
        return Finding(None, "the pipeline's event log could not be read")
    over = failed > (when.expectation_failures_gt or 0)
    return Finding(over, f"{count(failed, 'row')} failed an expectation", "rows")
