"""One schema model for diffs, contracts and plans, and the changes between two schemas."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal

INTEGERS = ("tinyint", "smallint", "int", "bigint")
PLAIN_COLLATION = "UTF8_BINARY"
FLOATS = ("float", "double")

Dialect = Literal["delta", "postgresql"]
"""Whose type names and grades apply. Every engine but PostgreSQL uses Delta's."""


@dataclass(frozen=True)
class DataType:
    """A column's type, under Spark SQL's lower-case name for it.

    The names are those in `INTEGERS` and `FLOATS`, `decimal`, `boolean`, `string`, `binary`,
    `date`, `timestamp` (an instant), `timestamp_ntz`, `array`, `map`, `struct`, `variant` and
    `void`. A type that Spark lacks keeps its engine's own name, as do all of PostgreSQL's.
    """

    name: str
    precision: int | None = None
    scale: int | None = None
    element: "DataType | None" = None
    key: "DataType | None" = None
    value: "DataType | None" = None
    fields: "tuple[Column, ...]" = ()
    labels: tuple[str, ...] = ()
    """An enum's values, in order."""
    declared: "DataType | None" = field(default=None, compare=False)
    """For a `string`: the `string`, `char(n)` or `varchar(n)` that it was declared as, if known."""
    collation: str | None = field(default=None, compare=False)
    """For a `string`, its collation if known. Diffs compare bytes, whatever the collation."""

    def __str__(self) -> str:
        if self.name == "array":
            return f"array<{self.element}>"
        if self.name == "map":
            return f"map<{self.key},{self.value}>"
        if self.name == "struct":
            return f"struct<{','.join(f'{part.name}:{part.type}' for part in self.fields)}>"
        sizes = ",".join(str(size) for size in (self.precision, self.scale) if size is not None)
        return f"{self.name}({sizes})" if sizes else self.name


@dataclass(frozen=True)
class Column:
    """A column, or a field of a struct."""

    name: str
    type: DataType
    nullable: bool = True
    default: str | None = None
    comment: str | None = None


@dataclass(frozen=True)
class ForeignKey:
    """`columns` refer to `parent_columns` of the table `parent`."""

    columns: tuple[str, ...]
    parent: str
    parent_columns: tuple[str, ...]
    name: str | None = None


@dataclass(frozen=True)
class Index:
    """An index. Each item of `columns` is a column name or an expression."""

    name: str
    columns: tuple[str, ...] = ()
    unique: bool = False
    method: str = "btree"
    predicate: str | None = None


@dataclass(frozen=True)
class TableSchema:
    """A table's columns, in order, and what it declares about them."""

    columns: tuple[Column, ...]
    primary_key: tuple[str, ...] = ()
    partition_by: tuple[str, ...] = ()
    foreign_keys: tuple[ForeignKey, ...] = ()
    unique: tuple[tuple[str, ...], ...] = ()
    indexes: tuple[Index, ...] = ()
    checks: tuple[str, ...] = ()
    """The expressions of its check constraints."""
    dialect: Dialect = "delta"

    def column(self, name: str) -> Column | None:
        """The column of that name, ignoring case."""
        return next((c for c in self.columns if c.name.lower() == name.lower()), None)


class Severity(StrEnum):
    """What a schema change does to the table's readers."""

    SAFE = "SAFE"
    WARNING = "WARNING"
    BREAKING = "BREAKING"

    @property
    def rank(self) -> int:
        return list(Severity).index(self)


@dataclass(frozen=True)
class SchemaChange:
    """One difference between two schemas. `column` is a dotted path for a nested field.

    Policy conditions read the kinds `column_added`, `column_removed` and `type_changed`.
    """

    kind: str
    column: str | None
    severity: Severity
    before: str | None = None
    after: str | None = None
    description: str = ""
    confidence: Literal["high", "medium", "low"] | None = None
    """For a `possible_rename` only."""
