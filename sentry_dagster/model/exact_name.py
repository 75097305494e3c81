"""A table's schema and name, in their own letter case."""

from typing import NamedTuple


class ExactName(NamedTuple):
    """A table's schema and name. Unlike a `TableName` it keeps letter case, as PostgreSQL does."""

    schema: str
    table: str

    def __str__(self) -> str:
        return f"{self.schema}.{self.table}" if self.schema else self.table
