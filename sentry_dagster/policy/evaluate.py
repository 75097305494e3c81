"""Applying a policy's rules to the facts of one change."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from sentry_dagster.config.policy import Policy, When
from sentry_dagster.model.text import listing
from sentry_dagster.model.verdict import FiredRule, SkippedRule, Verdict
from sentry_dagster.policy import data_conditions as data
from sentry_dagster.policy import scope_conditions as scope
from sentry_dagster.policy.facts import Facts, Finding, Hold
from sentry_dagster.policy.less_than import less_than
from sentry_dagster.policy.load_conditions import load_anomaly

CONDITIONS: dict[str, data.Condition] = {
    "context": scope.context,
    "table": scope.table,
    "diff_error": scope.diff_error,
    "duplicate_keys": data.duplicate_keys,
    "null_keys": data.null_keys,
    "duplicate_rows": data.duplicate_rows,
    "any_change": data.any_change,
    "removed_pct_gt": data.removed_pct_gt,
    "added_pct_gt": data.added_pct_gt,
    "changed_pct_gt": data.changed_pct_gt,
    "row_count_change_pct_gt": data.row_count_change_pct_gt,
    "row_count_drop_pct_gt": data.row_count_drop_pct_gt,
    "sum_change_pct_gt": data.sum_change_pct_gt,
    "null_increase_gt": data.null_increase_gt,
    "column_removed": data.column_removed,
    "column_added": data.column_added,
    "column_type_changed": data.column_type_changed,
    "schema_severity": data.schema_severity,
    "column_tag": data.column_tag,
    "expectation_failures_gt": data.expectation_failures_gt,
    "load_anomaly": load_anomaly,
    "tag": scope.tag,
    "downstream_tag": scope.downstream_tag,
    "downstream_kind": scope.downstream_kind,
    "downstream_count_gt": scope.downstream_count_gt,
    "lineage_error": scope.lineage_error,
}
"""The function for each condition of `When`. A rule's reasons are listed in this order."""
CONDITIONS |= {
    f"{figure}_lt": less_than(figure, condition)
    for name, condition in CONDITIONS.items()
    if (figure := name.removesuffix("_gt")) != name
}


@dataclass(frozen=True)
class Judgement:
    """The rules that fired, worst first, and those that could not be evaluated."""

    rules: tuple[FiredRule, ...]
    not_evaluated: tuple[SkippedRule, ...]

    @property
    def verdict(self) -> Verdict:
        return max((rule.verdict for rule in self.rules), default=Verdict.PASS)


def evaluate(
    policy: Policy,
    facts: Facts,
    *,
    hold: Hold | None = None,
    unusable: Sequence[SkippedRule] = (),
    built_in: Sequence[FiredRule] = (),
) -> Judgement:
    """Apply the policy's rules to one change. What is unknown never counts as safe.

    `hold` is the table's current hold: its rules keep firing until they are shown not to match.
    `unusable` are rules that name a column which no table has, and are reported as not evaluated.
    `built_in` are rules that have already fired and that no policy can switch off.
    """
    fired: list[FiredRule] = []
    carried: list[FiredRule] = []
    skipped = list(unusable)
    # These are listed, but raise no warning: they would raise it at every change of the table.
    need_rows: list[SkippedRule] = []
    held_by = {rule.name: rule for rule in hold.rules} if hold else {}
    for rule in policy.rules:
        findings = list(_findings(rule.when, facts))
        # Totals and estimates must not replace the stronger finding that rows gave.
        earlier = held_by.get(rule.name)
        weaker = hold and earlier and _by_rows(hold, earlier) and any(f.net for f in findings)
        if all(finding.matched for finding in findings) and not weaker:
            reason = "; ".join(f.reason for f in findings if f.reason) or "the rule covers it"
            subjects = tuple(dict.fromkeys(f.subject for f in findings if f.subject))
            fired.append(FiredRule(rule.name, rule.then, reason, subjects))
        elif hold and rule.name in held_by and not _lifted(hold, held_by[rule.name], findings):
            carried.append(replace(held_by[rule.name], verdict=rule.then, carried=True))
        elif facts.diff and all(finding.matched is not False for finding in findings):
            unknown = [finding for finding in findings if finding.matched is None]
            on_rows = [finding for finding in unknown if finding.schema_only]
            listed = need_rows if on_rows else skipped
            listed.append(SkippedRule(rule.name, (on_rows or unknown)[0].reason))
    if not fired and policy.default != Verdict.PASS:
        fired.append(FiredRule("default", policy.default, "no rule matched"))
    fired += [*carried, *built_in, *_unknowns(policy, facts, fired, skipped)]
    worst_first = sorted(fired, key=lambda rule: -rule.verdict.rank)
    return Judgement(tuple(worst_first), (*skipped, *need_rows))


def _lifted(hold: Hold, rule: FiredRule, findings: list[Finding]) -> bool:
    """Whether a rule that caused the current hold is now known not to match.

    An answer from totals alone (`Finding.net`) is enough only if the hold was also based on totals.
    """
    if any(finding.schema_only for finding in findings):
        return True  # With no rows to read, only the schema can have caused the hold.
    totals_suffice = not _by_rows(hold, rule)
    return any(f.matched is False and (totals_suffice or not f.net) for f in findings)


def _by_rows(hold: Hold, rule: FiredRule) -> bool:
    return hold.by_rows or rule.carried


def _findings(when: When, facts: Facts) -> Iterator[Finding]:
    for name, condition in CONDITIONS.items():
        if (wanted := getattr(when, name)) is not None:
            finding = condition(facts, when)
            if wanted is False and finding.matched is not None:
                finding = replace(finding, matched=not finding.matched, reason=f"{name} is false")
            yield finding


def _unknowns(
    policy: Policy, facts: Facts, fired: list[FiredRule], skipped: list[SkippedRule]
) -> Iterator[FiredRule]:
    """Yield the built-in rules for what could not be judged: a failed diff, uncompared columns and
    skipped rules.
    """
    if facts.diff is None:
        on_error = {rule.name for rule in policy.rules if rule.when.diff_error}
        if not any(rule.name in on_error for rule in fired):
            reason = f"the diff failed: {facts.error}"
            yield FiredRule("diff-failed", Verdict.NEEDS_HUMAN, reason, ("error",))
        return
    if facts.diff.not_compared:
        reason = f"could not compare {listing(list(facts.diff.not_compared))}"
        yield FiredRule("not-compared", Verdict.WARN, reason, ("rows",))
    if skipped and facts.diff.moved:
        reason = f"could not evaluate {listing([rule.name for rule in skipped])}"
        yield FiredRule("not-evaluated", Verdict.WARN, reason)
