"""The condition on how a load compares with the table's history."""

from sentry_dagster.config.policy import When
from sentry_dagster.model.text import count
from sentry_dagster.policy.facts import NO, Facts, Finding

_MOST_SAID = 2


def load_anomaly(facts: Facts, when: When) -> Finding:
    """Whether the load has a finding of at least this severity, in the rule's aspect and column."""
    if facts.diff is None:
        return Finding(None, "the diff failed")
    if facts.load is None:
        return NO
    found = [
        finding.description.replace("`", "").rstrip(".")
        for finding in facts.load.findings
        if when.load_anomaly in ("unusual", finding.severity)
        and (not when.aspect or finding.aspect in when.aspect)
        and (not when.column or (finding.column or "").lower() == when.column.lower())
    ]
    more = len(found) - _MOST_SAID
    said = [
        *found[:_MOST_SAID],
        *([f"There {_is(more)} {count(more, 'more finding')}"] * (more > 0)),
    ]
    return Finding(bool(found), ". ".join(said), "load", net=facts.diff.method == "profile")


def _is(number: int) -> str:
    return "is" if number == 1 else "are"
