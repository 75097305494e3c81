"""The `agents:` section."""

from sentry_dagster.config.base import Settings


class AgentSettings(Settings):
    pass
