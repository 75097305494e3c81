"""The `ci:` section."""

from sentry_dagster.config.base import Settings


class CISettings(Settings):
    pass
