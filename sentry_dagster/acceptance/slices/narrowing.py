"""Reduces an assessment's findings to those that bear on one slice."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from sentry_dagster.assertions.claim import Claim
from sentry_dagster.assessment.rule_columns import column_paths
from sentry_dagster.config.policy import Policy
from sentry_dagster.model.assessment import TableAssessment
from sentry_dagster.model.diff import Diff
from sentry_dagster.model.lineage import BlastRadius
from sentry_dagster.model.load import Load, LoadFinding
from sentry_dagster.model.schema import SchemaChange, TableSchema
from sentry_dagster.model.verdict import FiredRule
from sentry_dagster.policy.facts import Facts

_ABOUT_CELLS = ("nulls", "values")
"""The aspects whose findings hurt only the readers of their column. The others are about rows."""
_ABOUT_ALL_ROWS = ("volume", "categories", "erosion")
"""The aspects in which any part of an ordinary load may look odd, as it has only some rows."""
_RENAMES = ("possible_rename", "column_renamed")


@dataclass(frozen=True)
class Narrowing:
    """What a slice leaves out of the `held` assessment. Column names are in lower case.

    The methods take `own`, the assessment of the slice's rows in all their columns. For a slice
    that has every row, that is `held` itself.
    """

    held: TableAssessment
    schemas: Sequence[TableSchema]
    unread: Collection[str]
    partition_columns: Collection[str]
    policy: Policy
    claims: Sequence[Claim]

    def reads(self, path: str | None) -> bool:
        """Whether a column or nested field may be read. Only a known, unread column is not."""
        owners = {
            column.name.lower()
            for schema in self.schemas
            for column in schema.columns
            if f"{path}.".lower().startswith(f"{column.name}.".lower())
        }
        return not (path and owners and all(name in self.unread for name in owners))

    def schema(self, changes: Iterable[SchemaChange]) -> tuple[SchemaChange, ...]:
        def names(change: SchemaChange) -> list[str | None]:
            return [change.before, change.after] if change.kind in _RENAMES else [change.column]

        return tuple(change for change in changes if any(map(self.reads, names(change))))

    def facts(self, own: TableAssessment, radius: BlastRadius, full_refresh: bool) -> Facts:
        """Return what the policy is to judge. Expectations cannot be traced to rows."""
        assert own.diff
        return Facts(
            table=own.table,
            context="run",
            diff=self._diff(own.diff),
            radius=radius,
            columns={p for schema in self.schemas for p in column_paths(schema) if self.reads(p)},
            full_refresh=full_refresh,
            expectation_failures=None,
            load=self._load(own),
            purged=own.load.purged if own.load else 0,
        )

    def standing_rules(self, own: TableAssessment) -> list[FiredRule]:
        """Return the rules from outside the policy, such as assertions, that hold the slice."""
        in_policy = {rule.name for rule in self.policy.rules}
        rules = [rule for rule in own.rules if not self._counts_the_table(rule)]
        rules += [rule for rule in self.held.rules if not self._lies_elsewhere(rule, own)]
        standing: dict[str, FiredRule] = {}
        for rule in rules:
            outside = "assertions" in rule.subjects or rule.name not in in_policy
            if outside and rule.verdict.holds and not self._is_about_unread_cells(rule):
                standing.setdefault(rule.name, rule)
        return list(standing.values())

    def _diff(self, diff: Diff) -> Diff:
        columns = {name: found for name, found in diff.columns.items() if self.reads(name)}
        rows, edits = diff.rows, [column.changed for column in columns.values()]
        if rows and rows.changed and None not in edits:
            # No more rows changed in the slice than cells did.
            changed = min(rows.changed, sum(filter(None, edits)))
            unchanged = (rows.unchanged or 0) + rows.changed - changed
            rows = replace(rows, changed=changed, unchanged=unchanged)
        not_compared = {name: why for name, why in diff.not_compared.items() if self.reads(name)}
        schema = self.schema(diff.schema)
        return replace(diff, rows=rows, columns=columns, schema=schema, not_compared=not_compared)

    def _load(self, own: TableAssessment) -> Load | None:
        if self.held.load is None:
            return own.load
        findings = (
            finding
            for finding in self._load_findings(own, self.held.load)
            if finding.aspect not in _ABOUT_CELLS or self.reads(finding.column)
        )
        return replace(own.load or self.held.load, findings=tuple(dict.fromkeys(findings)))

    def _load_findings(self, own: TableAssessment, whole: Load) -> Iterator[LoadFinding]:
        """Yield the slice's own findings, and those of the table that may lie in the slice.

        A few rows can be too few to show a fault, and several loads can dilute one. So only a slice
        that gained exactly one ordinary load can show that a fault of the table is not in it.
        """
        found = own.load.findings if own.load else ()
        in_table, in_slice = (
            {(f.aspect, f.column) for f in side} for side in (whole.findings, found)
        )
        for finding in found:
            from_slicing = (
                finding.aspect in _ABOUT_ALL_ROWS
                or (finding.column or "").lower() in self.partition_columns
            )
            if not from_slicing or (finding.aspect, finding.column) in in_table:
                yield finding
        for finding in whole.findings:
            if (finding.aspect, finding.column) in in_slice or not _is_one_load(own):
                yield finding

    def _lies_elsewhere(self, rule: FiredRule, own: TableAssessment) -> bool:
        """Whether the table's failed assertion is shown to have no failed row in the slice.

        A repeated value may have its other copy outside the slice, so `unique` cannot be shown to,
        unless it includes the partition columns.
        """
        claim = self._claim(rule)
        result = next((found for found in own.assertions if found.name == rule.name), None)
        if not (claim and result and result.passed and not result.failed_rows):
            return False
        if self._counts_the_table(rule):
            return False
        within = {name.lower() for name in claim.operands} >= set(self.partition_columns)
        return claim.kind != "unique" or within

    def _counts_the_table(self, rule: FiredRule) -> bool:
        """Whether the rule is from `row_count` or `query`, which say nothing about a slice."""
        claim = self._claim(rule)
        return claim is not None and claim.assertion.kind in ("row_count", "query")

    def _is_about_unread_cells(self, rule: FiredRule) -> bool:
        claim = self._claim(rule)
        if not (claim and claim.kind == "row" and claim.columns):
            return False
        return not any(map(self.reads, claim.columns))

    def _claim(self, rule: FiredRule) -> Claim | None:
        claims = self.claims if "assertions" in rule.subjects else ()
        return next((claim for claim in claims if claim.name == rule.name), None)


def _is_one_load(own: TableAssessment) -> bool:
    """Whether rows were only added, and as many as one load usually brings."""
    rows, usual = own.diff.rows if own.diff else None, own.load.volume if own.load else None
    if not (rows and usual) or rows.changed or rows.removed:
        return False
    return (
        usual.low is not None and usual.high is not None and usual.low <= rows.added <= usual.high
    )
