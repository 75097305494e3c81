"""The `write_back:` section."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from sentry_dagster.config.base import Settings, as_list

OutletName = Literal["datahub", "unity_catalog", "dagster"]


class WriteBackSettings(Settings):
    """Where the consumers of a held table are marked with a warning."""

    to: Annotated[
        tuple[OutletName, ...],
        BeforeValidator(as_list, json_schema_input_type=OutletName | list[OutletName]),
    ] = Field((), description="Default: nowhere.")
