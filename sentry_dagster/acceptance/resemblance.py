"""Weighs an upstream change as the cause of a hold: by its findings, and by what the two share.

The text names rules and columns, and never a cell's value.
"""

from dataclasses import dataclass

from sentry_dagster.model.assessment import TableAssessment
from sentry_dagster.model.diff import Diff
from sentry_dagster.model.text import count, listing
from sentry_dagster.model.verdict import Verdict
from sentry_dagster.policy.data_conditions import edited_columns
from sentry_dagster.project import Project

_CHANGED, _WARNED, _HELD, _MATCH, _FAN_OUT = 5, 20, 100, 25, 50
_PASSED_ON = 75
"""Taken off for a held table with a likely cause of its own, so that the first ranks higher."""
_LIKELY = 30
"""A warning alone falls short of this, and one match reaches it."""


@dataclass(frozen=True)
class Evidence:
    weight: int
    text: str

    @property
    def likely(self) -> bool:
        return self.weight >= _LIKELY


def evidence_of(project: Project, upstream: TableAssessment, held: TableAssessment) -> Evidence:
    weight, sentences = _CHANGED, []
    if upstream.verdict > Verdict.PASS:
        weight += _HELD if upstream.verdict.holds else _WARNED
        rules = [rule.name for rule in upstream.rules if rule.verdict == upstream.verdict]
        sentences.append(f"Its verdict was {upstream.verdict}, by {listing(rules)}.")
    if upstream.upstream_cause:
        weight -= _PASSED_ON
    theirs, ours = upstream.diff, held.diff
    if theirs and ours:
        if (repeated := _new_duplicates(theirs)) and _new_duplicates(ours):
            weight += _FAN_OUT
            noun = "key" if theirs.keys.columns else "row"
            sentences.append(f"It has {count(repeated, f'new duplicate {noun}')} too.")
        if columns := sorted(_fed(upstream, theirs, held.table) & _hurt(ours)):
            weight += _MATCH
            sentences.append(f"Both changes touch {listing(columns)}.")
        if shared := _shared_segments(project, upstream, theirs, ours):
            weight += _MATCH
            sentences.append(f"Both changes are concentrated in the same {listing(shared)}.")
    return Evidence(weight, " ".join(sentences) or "It changed, and passed its checks.")


def _new_duplicates(diff: Diff) -> int:
    return diff.duplicate_rows.new if diff.duplicate_rows else diff.keys.duplicate.new


def _hurt(diff: Diff) -> set[str]:
    """Name the columns whose values or schema changed, or whose share of NULLs at least doubled."""
    rows = diff.rows
    emptied = {
        name.lower()
        for name, column in diff.columns.items()
        if rows and column.nulls.candidate * rows.base > 2 * column.nulls.base * rows.candidate
    }
    return edited_columns(diff) | emptied


def _fed(upstream: TableAssessment, diff: Diff, table: str) -> set[str]:
    """Name the columns of `table` that the upstream change can reach, by lineage or by name."""
    traced = (consumer.columns for consumer in upstream.downstream if consumer.id == table)
    return _hurt(diff) | {name.lower() for columns in traced for name in columns}


def _shared_segments(
    project: Project, upstream: TableAssessment, theirs: Diff, ours: Diff
) -> list[str]:
    """Name the columns in which both changes are concentrated in the same value.

    Any two loads of one day share their date, so dates and times are left out.
    """

    def segments(diff: Diff) -> set[tuple[str, str | None]]:
        return {(s.column.lower(), s.value) for s in (*diff.segments, *diff.keys.segments)}

    shared = {column for column, _ in segments(theirs) & segments(ours)}
    if profile := shared and project.ledger.assessments.profile(upstream.id):
        dates = (c for c in profile.schema.columns if c.type.name.startswith(("date", "timestamp")))
        shared -= {column.name.lower() for column in dates}
    return sorted(shared)
