"""One affected row, as a report shows it."""

from collections.abc import Mapping, Sequence

from sentry_dagster.diff.assemble import Kind
from sentry_dagster.diff.plan import DiffPlan
from sentry_dagster.model.diff import Sample
from sentry_dagster.model.excerpt import LONGEST, Excerpt, differing

Cells = Mapping[str, Excerpt | None]


def to_sample(
    plan: DiffPlan, kind: Kind, before: Cells | None, after: Cells | None, changed: Sequence[str]
) -> Sample:
    """Build the sample for one row from its cells before and after the change.

    Renamed columns take the candidate's name. A changed row shows only its `changed` columns, and
    of a long value the part that differs.
    """
    names = {was.name: now.name for was, now in plan.common}
    before = before and {names.get(name, name): text for name, text in before.items()}
    row = after or before or {}
    key = {pair.name: _start(row[pair.name]) for pair in plan.keys}
    shown = [name for name in (changed if kind == "changed" else row) if name not in key]
    old, new = ({name: _start(s[name]) for name in shown} if s else {} for s in (before, after))
    for name in shown:
        if before and after and (was := before[name]) and (now := after[name]):
            old[name], new[name] = differing(was, now, LONGEST)
    return Sample(kind, key, None if before is None else old, None if after is None else new)


def _start(cell: Excerpt | None) -> str | None:
    return str(cell.cut(LONGEST)) if cell else None
