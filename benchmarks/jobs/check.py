"""`check` of version 1, with a ledger that has accepted version 0."""

import sys


def prepare(path, package=None):
    """`package` is a folder with another release to time."""
    sys.path[:0] = [package] if package else []
    from lake import project

    from sentry_dagster import Sentry

    config = project(path, accepted=True)

    def work():
        with Sentry(config) as sentry:
            (table,) = sentry.check().tables
            return [table.verdict, table.diff.rows.added]

    return work
