"""Default warnings that a table's history shows to be usual."""

from collections.abc import Sequence

from sentry_dagster.model.diff import Diff
from sentry_dagster.model.load import PastLoad

_LATEST, _LEAST = 10, 3
_MOST_GROWTH = 2.5


def warning_sizes(diff: Diff) -> dict[str, float]:
    """How much the change has of what each of these default rules warns about."""
    if (rows := diff.rows) is None:
        return {}
    changed = min(rows.added, rows.removed) if diff.method == "keyless" else rows.changed or 0
    compared = rows.removed + (rows.changed or 0) + (rows.unchanged or 0)
    if rows.changed is None:  # Profiles cannot tell, so each load warns that the rule was skipped.
        changed = compared = 1
    sizes = {
        "rows-changed": round(changed / max(compared, 1), 4),
        "null-keys": diff.keys.null.candidate - diff.keys.null.base,
        "duplicate-rows": diff.duplicate_rows.new if diff.duplicate_rows else 0,
    }
    return {name: size for name, size in sizes.items() if size > 0}


def usual_warnings(diff: Diff, history: Sequence[PastLoad]) -> set[str]:
    """The rules whose cause most recent loads had too, at about this size or more."""
    latest = [load for load in history if load.source in ("check", "version")][-_LATEST:]
    usual = set()
    for name, size in warning_sizes(diff).items():
        past = sorted(load.warnings[name] for load in latest if name in load.warnings)
        # The largest may be one approved oddity, so the second largest sets the limit.
        if len(past) >= max(_LEAST, len(latest) / 2) and size <= _MOST_GROWTH * past[-2]:
            usual.add(name)
    return usual
