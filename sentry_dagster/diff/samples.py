"""One affected row, as a report shows it."""

from collections.abc import Mapping, Sequence

from sentry_dagster.diff.assemble import Kind
from sentry_dagster.diff.plan import DiffPlan
from sentry_dagster.model.diff import Sample

Cells = Mapping[str, str | None]


def to_sample(
    plan: DiffPlan, kind: Kind, before: Cells | None, after: Cells | None, changed: Sequence[str]
) -> Sample:
    """Build the sample for one row from its cells before and after the change.

    Renamed columns take the candidate's name. A changed row shows only its `changed` columns.
    """
    names = {was.name: now.name for was, now in plan.common}
    before = before and {names.get(name, name): text for name, text in before.items()}
    row = after or before or {}
    key = {pair.name: row[pair.name] for pair in plan.keys}
    shown = [name for name in (changed if kind == "changed" else row) if name not in key]
    before, after = (side and {name: side[name] for name in shown} for side in (before, after))
    return Sample(kind, key, before, after)
