"""The whole diff of the table `lineitem` in PostgreSQL and a Delta folder."""

import diff

import sentry_dagster.backends.delta.version
import sentry_dagster.backends.postgres.with_rows  # noqa: F401


def prepare(url, candidate, export=None):
    return diff.prepare(f"{url}#lineitem", candidate, export)
