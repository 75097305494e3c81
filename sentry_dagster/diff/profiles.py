"""Comparing two versions by their profiles, when the rows of one cannot be read."""

from dataclasses import replace

from sentry_dagster.diff.assemble import Changes, assemble, schema_changes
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

    Only net changes can be seen: a gain in rows counts as added, and a loss as removed. If a
    profile has no row count, only the schemas are compared.
    """
    old, new = base_profile, candidate_profile
    if old.rows is None or new.rows is None:
        plan = plan_diff(old.schema, new.schema, DiffOptions(renames=options.renames))
        changes = schema_changes(plan)
        return Diff("schema", base, candidate, None, bool(changes), schema=changes)
    plan = plan_diff(old.schema, new.schema, replace(options, where=None, sample_pct=None))
    net = Changes(
        added=max(new.rows - old.rows, 0),
        removed=max(old.rows - new.rows, 0),
        changed=None,
        unchanged=None,
        new_duplicates=_new_duplicates(old, new),
    )
    diff = assemble(plan, base, old, candidate, new, net)
    return replace(diff, method="profile", moved=diff.moved or old.digest != new.digest, notes=())


def _new_duplicates(old: Profile, new: Profile) -> int:
    """Return the smallest number of new duplicates that the two profiles allow.

    If the number of repeated keys did not rise but they have more rows, at least one is new.
    """
    more_rows = max(new.duplicate_rows - old.duplicate_rows, 0)
    if not new.key_columns:
        return more_rows
    return max(new.duplicate_keys - old.duplicate_keys, min(more_rows, 1))
