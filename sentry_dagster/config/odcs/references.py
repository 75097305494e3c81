"""Finds the table and the column that one end of a contract's relationship names."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sentry_dagster.config.odcs.file import ContractFile, aliases, physical_name, read_contract
from sentry_dagster.config.odcs.quality import UnsupportedError
from sentry_dagster.errors import ConfigError, suggest
from sentry_dagster.model.names import TableName

if TYPE_CHECKING:
    from open_data_contract_standard.model import SchemaObject

_QUALIFIED = re.compile(r"/?schema/([^/]+)/properties/(.+)")
_NESTED = "it names a part of a struct."


@dataclass(frozen=True)
class Target:
    """A column. `described` is its table's object, if a contract has one."""

    table: TableName
    column: str
    described: "SchemaObject | None"


def resolve(file: ContractFile, table: TableName, reference: str) -> Target:
    """Resolve `OBJECT.PROPERTY` or `[FILE#]schema/ID/properties/ID`.

    A table whose name lacks its catalog or schema is taken to be beside `table`.
    """
    elsewhere, _, path = reference.rpartition("#")
    if "://" in elsewhere:
        raise UnsupportedError("a contract at a URL is not fetched. Refer to it by its path.")
    if elsewhere:
        if not (other := read_contract(file.path.parent / elsewhere)):
            raise UnsupportedError(f"there is no contract at {elsewhere}.")
        file = other
    if qualified := _QUALIFIED.fullmatch(path):
        owner, column = qualified.groups()
    else:
        owner, _, column = path.rpartition(".")
    if not (owner and column):
        raise ConfigError(f"'{reference}' names no property. Write it like customers.id.")
    described = _object(file, owner)
    if "/" in column or (not described and _object(file, owner.partition(".")[0])):
        raise UnsupportedError(_NESTED)
    if not described:
        if qualified:
            raise ConfigError(f"{file.path.name} has no object with the id '{owner}'.")
        return Target(_beside(table, owner), column, None)
    properties = described.properties or []
    found = next((each for each in properties if column.lower() in aliases(each)), None)
    if not found and qualified:
        ids = [each.id for each in properties if each.id]
        raise ConfigError(f"{owner} has no property '{column}'. {suggest(column, ids)}")
    name = physical_name(found) if found else column
    return Target(_beside(table, physical_name(described)), name, described)


def _object(file: ContractFile, name: str) -> "SchemaObject | None":
    return next((each for each in file.objects if name.lower() in aliases(each)), None)


def _beside(table: TableName, name: str) -> TableName:
    parts = TableName(name).parts
    return TableName.of(*table.parts[: -len(parts)], *parts)
