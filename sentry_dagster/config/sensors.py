"""The `sensors:` section."""

from sentry_dagster.config.base import Settings


class SensorSettings(Settings):
    pass
