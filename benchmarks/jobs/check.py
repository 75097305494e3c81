"""`check` of version 1, with a ledger that has accepted version 0."""

from lake import project

from sentry_dagster import Sentry


def prepare(path, learn="on"):
    config = project(path, accepted=True, settings={"learn": learn == "on"})

    def work():
        with Sentry(config) as sentry:
            (table,) = sentry.check().tables
            return [table.verdict, table.diff.rows.added]

    return work
