"""What assertions need from an engine: the rows of a change, and a way to query them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from sentry_dagster.assertions.dialects import Dialect
from sentry_dagster.model.schema import TableSchema

Sections = Mapping[str, list[dict[str, Any]]]
"""The rows of each section of a statement."""


@dataclass(frozen=True)
class Rows:
    """One version of a table. Its queries give the columns as `column_0`, `column_1`, ..."""

    schema: TableSchema
    whole: str
    unshared: str | None = None
    """The same, less some rows that the other version has too, if the engine can leave them out.

    Rows that neither version has may be added, as long as both sides get them.
    """


@dataclass(frozen=True)
class Statement:
    """Named queries. Each may read the views, and the tables that come before it."""

    views: Mapping[str, str]
    tables: Mapping[str, str]
    """Intermediate results that are worth keeping, because they are small or are read again."""
    sections: Mapping[str, str]
    """The queries whose rows are returned."""
    parameters: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class OpenChange:
    """A change, open for queries. `base` is None if there is none, or if its rows are gone."""

    dialect: Dialect
    hasher: str
    """Identifies the engine's hash function, since hashes are stored."""
    base: Rows | None
    candidate: Rows
    related: Mapping[str, Rows]
    """The other tables that were asked for, by name."""
    run: Callable[[Statement], Sections]
    """Raises `MisfitError` if the SQL fails on a value, and `ConfigError` if it does not fit the
    schema. No error quotes a value.
    """
