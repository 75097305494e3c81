"""An upstream PostgreSQL database. Only its schemas are read, unless rows are asked for."""

from sentry_dagster.backends.postgres.backend import PostgresBackend
from sentry_dagster.config.backends import PostgresSettings

__all__ = ["PostgresBackend", "from_settings"]


def from_settings(settings: PostgresSettings) -> PostgresBackend:
    if not settings.rows:
        return PostgresBackend(settings.database_url())
    from sentry_dagster.backends.postgres.with_rows import PostgresWithRows

    return PostgresWithRows(settings.database_url())
