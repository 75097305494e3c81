"""Keeping the values of columns tagged `pii` out of every diff."""

from collections.abc import Sequence
from dataclasses import replace

from sentry_dagster.model.diff import DiffOptions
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
