"""Turns what was found for a claim into its result, and into the rule that fires if it failed."""

from fractions import Fraction
from typing import Any

from sentry_dagster.assertions.claim import Claim
from sentry_dagster.assertions.evaluate import Found
from sentry_dagster.model.assertions import AssertionResult
from sentry_dagster.model.diff import Diff, RowCounts
from sentry_dagster.model.text import count, percent
from sentry_dagster.model.verdict import FiredRule, Verdict


def not_evaluated(claim: Claim, cause: str) -> AssertionResult:
    origin = claim.assertion.origin
    error = f"{origin}: {cause}" if origin else cause
    return _result(claim, False, f"could not be evaluated: {error}", error=error)


def of_rows(claim: Claim, found: Found, diff: Diff) -> AssertionResult:
    """The result of a claim that reads rows."""
    if found.error:
        return not_evaluated(claim, found.error)
    if limits := claim.assertion.result:
        reason = f"the query's result should be {limits.description}"
        if not found.failed:
            reason = (
                f"{reason}, but is no worse than before" if found.old else "its result is allowed"
            )
        return _result(claim, not found.failed, reason, examples=found.examples, old_rows=found.old)
    if claim.child and found.failed:
        return of_orphans(claim, found)
    allowed = claim.assertion.allow_pct
    brought = _added(diff) + _scaled(diff, diff.rows.changed or 0) if diff.rows else 0
    passed = found.failed * 100 <= Fraction(str(allowed)) * brought
    reason = _what_failed(claim, found) if found.failed else "the change brought no violation"
    if found.failed and allowed:
        reason += f" (of {brought:,} added or changed; the limit is {percent(allowed)})"
    if found.failed and (most := claim.assertion.allow_rows):
        total = found.failed + (found.old or 0)
        passed = total <= most
        reason += f" ({total:,} in the table; the limit is {most:,})"
    return _result(
        claim,
        passed,
        reason,
        failed_rows=found.failed,
        examples=found.examples,
        segments=found.segments,
        old_rows=found.old,
    )


def of_orphans(claim: Claim, found: Found) -> AssertionResult:
    """The result of a reference to this table that has failed, or could not be evaluated."""
    if found.error:
        return not_evaluated(claim, found.error)
    values = ("at least " if found.at_least else "") + count(found.failed, "removed value")
    return _result(
        claim,
        False,
        f"{claim.child} still refers to {values} of {', '.join(claim.operands)}",
        failed_rows=found.failed,
        examples=found.examples,
        repair=str(claim.child) if found.undone else None,
    )


def of_count(claim: Claim, diff: Diff, is_load: bool) -> AssertionResult:
    """The result of `rows_added` or `row_count`. A change that is no load need add no row."""
    assert diff.rows
    if limits := claim.assertion.row_count:
        rows, before = diff.rows.candidate, diff.rows.base if diff.base else None
        # A table that was already out of range fails only if the change took it further out.
        low, high = before is None or rows < before, before is None or rows > before
        reason = f"the table has {count(rows, 'row')}"
    else:
        limits, rows = claim.assertion.rows_added, _added(diff)
        # A table's first version may contain its whole history, so it has no upper limit.
        low, high = is_load or rows > 0, diff.base is not None
        reason = f"{count(rows, 'row')} {'gained' if diff.method == 'profile' else 'added'}"
    assert limits
    if low and limits.min is not None and rows < limits.min:
        return _result(claim, False, f"{reason} (the minimum is {limits.min:,})")
    if high and limits.max is not None and rows > limits.max:
        return _result(claim, False, f"{reason} (the maximum is {limits.max:,})")
    return _result(claim, True, reason)


def fired_rule(claim: Claim, result: AssertionResult) -> FiredRule:
    """The rule for a result that did not pass.

    One that could not be evaluated is left to a person: it neither blocks nor passes.
    """
    if not result.error:
        return FiredRule(result.name, claim.assertion.then, result.reason, ("assertions",))
    verdict = max(min(claim.assertion.then, Verdict.NEEDS_HUMAN), Verdict.WARN)
    return FiredRule(result.name, verdict, result.reason, ("assertions", "error"))


def _result(claim: Claim, passed: bool, reason: str, **fields: Any) -> AssertionResult:
    description = claim.assertion.description
    return AssertionResult(claim.name, passed, description=description, reason=reason, **fields)


def _what_failed(claim: Claim, found: Found) -> str:
    least = "at least " if found.at_least else ""
    if claim.kind == "frozen":
        return f"{least}{count(found.failed, 'frozen row')} added, changed or removed"
    named = claim.name != claim.assertion.description
    what = f"'{claim.assertion.description}'" if named else "it"
    return f"{least}{count(found.failed, 'row breaks', 'rows break')} {what}"


def _added(diff: Diff) -> int:
    """The number of rows added. Under sampling, only the removed rows have to be estimated."""
    rows = diff.rows or RowCounts(0, 0, 0, 0, 0, 0)
    if not diff.sample_pct:
        return rows.added
    return max(rows.candidate - rows.base + _scaled(diff, rows.removed), 0)


def _scaled(diff: Diff, rows: int) -> int:
    return round(rows * 100 / (diff.sample_pct or 100))
