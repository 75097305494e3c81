"""Keeping the values of columns tagged `pii` out of every diff."""

from collections.abc import Sequence
from dataclasses import replace

from sentry_dagster.diff.key_sample import salted
from sentry_dagster.model.diff import DiffOptions, Profile
from sentry_dagster.model.lineage import BlastRadius, has_tag


def masked(
    options: DiffOptions, tables: Sequence[BlastRadius]
) -> tuple[DiffOptions, tuple[str, ...]]:
    """Return diff options that mask the tables' `pii` columns, and any notes for the report.

    If the tags could not be read, any column may be sensitive, so the options show no values at
    all.
    """
    columns = (column for table in tables for column in table.entity.column_tags.items())
    pii = (name for name, tags in columns if has_tag(tags, "pii"))
    options = replace(options, masked=(*options.masked, *pii))
    if options.max_samples and any(table.tags_unknown for table in tables):
        note = "No values are shown, because the columns' tags could not be read."
        return replace(options, max_samples=0), (note,)
    return options, ()


def with_key_salt(options: DiffOptions, *profiles: Profile | None) -> DiffOptions:
    """Return options under which the sample of keys gives no masked value away.

    A key that the settings do not name comes from the schema, so it may be any masked column. So
    may a renamed one.
    """
    hidden = {name.lower().partition(".")[0] for name in options.masked}
    if options.keys and not options.renames:
        hidden &= {key.lower().partition(".")[0] for key in options.keys}
    return salted(options, *profiles, secret=bool(hidden) or not options.max_samples)
