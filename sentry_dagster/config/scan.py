"""The `scan:` section."""

from sentry_dagster.config.base import Settings


class ScanSettings(Settings):
    pass
