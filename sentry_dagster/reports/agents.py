"""Results as agents get them: without cell values unless allowed, and bounded in size."""

import json
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from sentry_dagster.model.assertions import AssertionResult
from sentry_dagster.model.assessment import STATEMENT_NOTE, TableAssessment
from sentry_dagster.model.codec import dump
from sentry_dagster.model.diff import ColumnDiff, Diff, KeyChecks
from sentry_dagster.model.lineage import BlastRadius, Downstream
from sentry_dagster.model.load import Load, LoadFinding
from sentry_dagster.model.verdict import FiredRule
from sentry_dagster.policy.summary import summarise

Reply = dict[str, Any]

WITHHELD = "the cause is withheld, since it may quote a cell value"
_TABLE_FIELDS = (
    *("id", "table", "context", "verdict", "summary", "rules", "not_evaluated", "error"),
    *("diff_error", "lineage_error", "lineage_note", "owner", "tags", "notify", "rollback"),
    *("reverts", "causes", "cause_note"),
    *("preview", "notes", "assertions"),
)
_DIFF_FIELDS = (
    *("method", "base", "candidate", "rows", "moved", "sample_pct", "keys", "duplicate_rows"),
    *("schema", "segments", "partitions", "partition_count", "samples", "not_compared", "notes"),
)
"""The fields that agents get are listed by name, so that a new field is withheld until it is known
to be safe.
"""
_TOTALS = re.compile(r"went from \S+ to [^\s,;]*[^\s,;.]|rose by \d+,[\d,.]+%")
"""Matches text that gives a column total, or a percentage so long that its digits reveal the total.
"""
_BY_NAME = ("columns", "tags", "not_compared", "key", "before", "after", "values")
_BOUNDS = ((200, 4000), (50, 2000), (20, 1000), (10, 500), (5, 400), (2, 300), (1, 200), (0, 200))
"""Pairs of the most items in a list and the most characters in a text.

They are tried in order until the reply fits.
"""


def without_values(table: TableAssessment) -> TableAssessment:
    """Remove every cell value from an assessment.

    Column totals are removed too, because the total of very few rows reveals their values.
    """
    diff = table.diff and _diff_without_values(table.diff)
    absent = (table.error or "").startswith("the candidate ") and table.candidate is None
    error = table.error if absent or not table.error else WITHHELD
    summary = table.summary
    load = table.load and _load_without_values(table.load)
    if error != table.error or (table.diff and _segmented(table.diff)) or (load and load.findings):
        unknown = table.lineage_note if table.lineage_error else None
        radius = BlastRadius(table.table, downstream=table.downstream, error=unknown)
        summary = summarise(diff, error, radius, load)
    # Notes can quote an engine's error, which can contain cell values. Only a preview's notes are
    # kept, without the one that quotes its statement.
    notes = [n for n in table.notes if table.preview and not n.startswith(STATEMENT_NOTE)]
    return replace(
        table,
        diff=diff,
        load=load,
        error=error,
        summary=_TOTALS.sub("changed", summary),
        rules=tuple(_rule_without_values(rule, absent) for rule in table.rules),
        assertions=tuple(map(_assertion_without_values, table.assertions)),
        notes=tuple(notes),
        approval=table.approval and replace(table.approval, reason=""),
    )


def table_reply(table: TableAssessment) -> Reply:
    reply = {name: dump(getattr(table, name)) for name in _TABLE_FIELDS}
    return {
        **reply,
        "held": table.held,
        "approved_by": table.approval and table.approval.who,
        "downstream": consumers_reply(table.downstream),
        "diff": table.diff and _diff_reply(table.diff),
    }


def consumers_reply(consumers: Iterable[Downstream]) -> list[Reply]:
    """List consumers with the worst affected first, because a long list is cut from the end."""
    order = ("breaking", "at_risk", "unaffected")
    ranked = sorted(consumers, key=lambda consumer: (order.index(consumer.impact), consumer.depth))
    fields = ("name", "kind", "depth", "owner", "tags", "impact", "path")
    return [{name: dump(getattr(consumer, name)) for name in fields} for consumer in ranked]


def bounded(reply: Reply, max_bytes: int) -> Reply:
    """The reply, cut until it fits. `omitted` counts the items left out, by field."""
    for items, characters in _BOUNDS:
        omitted: dict[str, int] = {}
        cut: Reply = _cut(reply, "", items, characters, omitted)
        cut |= {"omitted": omitted} if omitted else {}
        if len(json.dumps(cut)) <= max_bytes:
            break
    return cut


def _cut(value: Any, field: str, items: int, characters: int, omitted: dict[str, int]) -> Any:
    if isinstance(value, str):
        whole = len(value) <= characters or field in ("sql", "next_step")
        return value if whole else f"{value[:characters]}…"
    if not isinstance(value, dict | list):
        return value
    entries = list(value.items()) if isinstance(value, dict) else [(field, v) for v in value]
    if len(entries) > items and (isinstance(value, list) or field in _BY_NAME):
        omitted[field] = omitted.get(field, 0) + len(entries) - items
        entries = entries[:items]
    cut = [(key, _cut(inner, key, items, characters, omitted)) for key, inner in entries]
    return dict(cut) if isinstance(value, dict) else [inner for _, inner in cut]


def _diff_reply(diff: Diff) -> Reply:
    """Turn a diff into a reply that lists only the columns whose values, NULL count or total
    changed.
    """
    moved = {
        name: column
        for name, column in diff.columns.items()
        if column.changed
        or column.nulls.base != column.nulls.candidate
        or (column.sum and column.sum.base != column.sum.candidate)
    }
    return {name: dump(getattr(diff, name)) for name in _DIFF_FIELDS} | {"columns": dump(moved)}


def _segmented(diff: Diff) -> bool:
    return bool(diff.segments or diff.keys.segments)


def _diff_without_values(diff: Diff) -> Diff:
    """Remove every cell value from a diff.

    The notes of a profile diff go too: they can name a missing file, whose path contains a
    partition's value.
    """
    return replace(
        diff,
        keys=KeyChecks(diff.keys.columns, diff.keys.duplicate, diff.keys.null),
        columns={name: ColumnDiff(c.changed, c.nulls) for name, c in diff.columns.items()},
        segments=(),
        partitions=(),
        samples=(),
        notes=() if diff.method == "profile" else diff.notes,
    )


def _assertion_without_values(result: AssertionResult) -> AssertionResult:
    if result.error:
        return replace(result, error=WITHHELD, reason=f"could not be evaluated, and {WITHHELD}")
    return replace(result, examples=(), segments=())


def _load_without_values(load: Load) -> Load:
    """A finding quotes typical values and categories, so only its kind and column are kept."""

    def bare(finding: LoadFinding) -> LoadFinding:
        where = f" in `{finding.column}`" if finding.column else ""
        said = f"The load has an {finding.severity} finding on {finding.aspect}{where}."
        return LoadFinding(finding.aspect, finding.column, None, finding.severity, "", "", said)

    return replace(load, findings=tuple(map(bare, load.findings)), removed_periods=None)


def _rule_without_values(rule: FiredRule, absent: bool) -> FiredRule:
    if "load" in rule.subjects:
        return replace(rule, reason=f"the load is unlike the table's earlier ones, and {WITHHELD}")
    quotes_engine = "error" in rule.subjects or rule.name == "base-unreadable"
    if quotes_engine and not absent:
        what = (
            "it could not be evaluated"
            if "assertions" in rule.subjects
            else "a table could not be compared"
        )
        return replace(rule, reason=f"{what}, and {WITHHELD}")
    return replace(rule, reason=_TOTALS.sub("changed", rule.reason))
