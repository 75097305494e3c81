"""The `gate:` section."""

from fnmatch import fnmatchcase
from typing import Annotated

from pydantic import BeforeValidator, Field

from sentry_dagster.config.base import Names, Settings, as_list


def _from_every_table(value: object) -> object:
    if isinstance(value, dict):
        return {asset: "*" if tables is None else tables for asset, tables in value.items()}
    items = as_list(value)
    if isinstance(items, list) and all(isinstance(item, str) for item in items):
        return dict.fromkeys(items, "*")
    return value


class GateSettings(Settings):
    """How the gate treats Dagster's assets."""

    exempt: Annotated[
        dict[str, Names],
        BeforeValidator(
            _from_every_table, json_schema_input_type=str | list[str] | dict[str, str | list[str]]
        ),
    ] = Field(
        {},
        description="Assets that run while a table is held: a list of asset keys, or each key "
        "with the tables it is exempt from. Both take globs.",
    )

    reads: dict[str, dict[str, Annotated[Names, Field(min_length=1)]]] = Field(
        {},
        description="For `hold: affected`: each asset key, with all the columns that it uses of "
        "each table that it reads directly. Assets and tables take globs.",
    )

    def columns_read(self, asset: str, table: str) -> list[str] | None:
        """The columns that the asset is declared to read of the table, or None if none are."""
        return [
            column
            for assets, tables in self.reads.items()
            for glob, columns in tables.items()
            if fnmatchcase(asset, assets) and fnmatchcase(table, glob.lower())
            for column in columns
        ] or None

    def exempts(self, asset: str, table: str) -> bool:
        """Whether the asset, written `a/b/c`, may run while the table is held."""
        return any(
            fnmatchcase(asset, assets) and any(fnmatchcase(table, glob.lower()) for glob in tables)
            for assets, tables in self.exempt.items()
        )
