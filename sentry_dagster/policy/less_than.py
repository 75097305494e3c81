"""The conditions that end in `_lt`, each made from its twin that ends in `_gt`."""

from dataclasses import replace

from sentry_dagster.config.policy import When
from sentry_dagster.policy.data_conditions import Condition
from sentry_dagster.policy.facts import NO, Facts, Finding

_JUST_BELOW = 1 - 1e-12
"""A figure is less than a limit unless it is greater than this share of it."""
_NEED_NO_BASE = ("downstream_count", "expectation_failures")


def less_than(figure: str, greater: Condition) -> Condition:
    """Make the condition `FIGURE_lt` from the function of `FIGURE_gt`."""

    def condition(facts: Facts, when: When) -> Finding:
        limit: float = getattr(when, f"{figure}_lt")
        if not limit or (figure not in _NEED_NO_BASE and _has_no_figure(facts, when)):
            return NO
        found = greater(facts, when.model_copy(update={f"{figure}_gt": limit * _JUST_BELOW}))
        if found.matched is None:
            return found
        reason = found.reason or f"{figure} is less than {limit:g}"
        subject = found.subject or (None if figure in _NEED_NO_BASE else "rows")
        return replace(found, matched=not found.matched, reason=reason, subject=subject)

    return condition


def _has_no_figure(facts: Facts, when: When) -> bool:
    """Whether there is no change to measure, which is not the same as a change of nothing.

    That is so for a new table, a column that the table lacks, and a held table that was put back as
    it was accepted. Without the last, no rollback could end a hold.
    """
    if facts.diff is None:
        return False
    lacks_column = bool(when.column and when.column.lower() not in facts.columns)
    return facts.diff.base is None or lacks_column or (facts.undoing and not facts.diff.moved)
