"""The `agents:` section."""

from datetime import timedelta

from pydantic import Field

from sentry_dagster.config.base import Duration, Names, Settings, Size


class AgentSettings(Settings):
    """What agents are shown and may do, and the limits of a preview, whoever asks for it."""

    cell_values: bool = Field(False, description="Show agents samples, segments and totals.")
    write_back: bool = Field(False, description="Offer agents the `write_back` tool.")
    max_reply_size: Size = Field(24_000, ge=4_000)
    allow_functions: Names = Field((), description="Your own functions that a preview may call.")
    max_copy_size: Size = Field(10**10, description="A preview copies no table larger than this.")
    preview_timeout: Duration = Field(
        timedelta(minutes=5), gt=timedelta(0), description="For a write on the embedded engine."
    )
