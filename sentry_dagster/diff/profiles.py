"""Comparing two versions by their profiles, when the rows of one cannot be read."""

import math
from dataclasses import replace

from sentry_dagster.diff.assemble import Changes, assemble, schema_changes
from sentry_dagster.diff.key_sample import lost_keys
from sentry_dagster.diff.plan import plan_diff
from sentry_dagster.model.diff import Diff, DiffOptions, Profile
from sentry_dagster.model.snapshot import Snapshot


def compare_profiles(
    base: Snapshot,
    base_profile: Profile,
    candidate: Snapshot,
    candidate_profile: Profile,
    options: DiffOptions,
) -> Diff:
    """Diff two versions using only their profiles.

    The rows removed are estimated from the samples of keys, and are at least the net loss. The rows
    added follow from that. If a profile has no row count, only the schemas are compared.
    """
    old, new = base_profile, candidate_profile
    if old.rows is None or new.rows is None:
        plan = plan_diff(old.schema, new.schema, DiffOptions(renames=options.renames))
        changes = schema_changes(plan)
        return Diff("schema", base, candidate, None, bool(changes), schema=changes)
    plan = plan_diff(old.schema, new.schema, replace(options, where=None, sample_pct=None))
    removed, notes = _removed(old, new, net_loss=max(old.rows - new.rows, 0))
    net = Changes(
        added=new.rows - old.rows + removed,
        removed=removed,
        changed=None,
        unchanged=None,
        new_duplicates=_new_duplicates(old, new),
    )
    diff = assemble(plan, base, old, candidate, new, net)
    moved = diff.moved or old.digest != new.digest
    return replace(diff, method="profile", moved=moved, notes=notes)


def _removed(old: Profile, new: Profile, net_loss: int) -> tuple[int, tuple[str, ...]]:
    """Estimate the rows whose keys are gone, with a note if the number is not exact.

    The net loss stands if it explains the sample within two standard deviations.
    """
    lost, sampled = lost_keys(old.key_sample, new.key_sample) or (0, 0)
    keyed_rows = (old.rows or 0) - old.null_keys
    if not lost or sampled == keyed_rows:
        return max(lost, net_loss), ()
    expected = sampled * net_loss / keyed_rows
    if lost <= expected + 2 * math.sqrt(expected):
        return net_loss, ()
    note = f"Removed and added rows are estimated: {lost:,} of {sampled:,} sampled keys are gone."
    return round(keyed_rows * lost / sampled), (note,)


def _new_duplicates(old: Profile, new: Profile) -> int:
    """Return the smallest number of new duplicates that the two profiles allow.

    If the number of repeated keys did not rise but they have more rows, at least one is new.
    """
    more_rows = max(new.duplicate_rows - old.duplicate_rows, 0)
    if not new.key_columns:
        return more_rows
    return max(new.duplicate_keys - old.duplicate_keys, min(more_rows, 1))
