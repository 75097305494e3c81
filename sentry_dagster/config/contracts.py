"""The `contracts:` section."""

from sentry_dagster.config.base import Settings


class ContractSettings(Settings):
    pass
