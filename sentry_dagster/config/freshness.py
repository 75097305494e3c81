"""A table's `fresh_within` setting."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from sentry_dagster.config.base import Duration, Settings, problem
from sentry_dagster.config.sensors import Interval


class FreshnessSettings(Settings):
    """How long a table may go without new rows."""

    age: Interval = Field(description="Like 26h or 3d.")
    hold: bool = Field(False, description="Halt the table's readers while it is late.")


def _spelled_out(value: object) -> object:
    word = str(value).lower()
    if word in ("true", "yes", "on"):
        raise problem("should be a duration like 26h, or false. Leave it out to have it learned.")
    if word in ("false", "no", "off") or value is None:
        return None
    return value if isinstance(value, dict | FreshnessSettings) else {"age": value}


FreshWithin = Annotated[
    FreshnessSettings | None,
    BeforeValidator(
        _spelled_out, json_schema_input_type=FreshnessSettings | Duration | Literal[False] | None
    ),
]
"""`fresh_within: false` is read as None. `TableSettings.watches_freshness` tells it from unset."""
