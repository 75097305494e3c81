"""The `gate:` section."""

from sentry_dagster.config.base import Settings


class GateSettings(Settings):
    pass
