"""One entry of `alerts:`."""

from typing import Literal

from pydantic import Field, SecretStr, field_validator

from sentry_dagster.config.base import Names, Settings, problem


class AlertSettings(Settings):
    """A webhook that hears of holds and all-clears."""

    type: Literal["slack", "teams", "webhook"] = "webhook"
    url: SecretStr
    owners: Names = Field((), description="Only holds that concern these owners. Default: all.")

    @field_validator("url")
    @classmethod
    def _is_http(cls, url: SecretStr) -> SecretStr:
        if not url.get_secret_value().startswith(("https://", "http://")):
            raise problem("should start with https://.")
        return url
