"""Recovers the lengths of CHAR and VARCHAR columns, which Spark omits when describing a version."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from sentry_dagster.diff.types import walk
from sentry_dagster.model.schema import Column, DataType, TableSchema

Lengths = Mapping[str, Sequence[DataType | None]]
"""For each column, the declared type of every string inside it, in order of appearance."""

_TEXT = re.compile(r"(?:^|[<,:])\s*(string|char|varchar)(?:\((\d+)\))?(?=$|[>,]| +[a-z])")


def has_text(schema: TableSchema) -> bool:
    return any(lengths_of(schema).values())


def lengths_of(schema: TableSchema) -> Lengths:
    return {column.name: list(_texts(column.type)) for column in schema.columns}


def parse_lengths(spelled: Mapping[str, str]) -> Lengths:
    """From types spelled like `map<varchar(3),string>`."""
    return {
        column: [DataType(name, int(n) if n else None) for name, n in _TEXT.findall(text.lower())]
        for column, text in spelled.items()
    }


def with_lengths(schema: TableSchema, lengths: Lengths) -> TableSchema:
    """Add declared lengths to a schema's strings.

    A column is left as it is if the number of strings does not match, as when DESCRIBE cut a long
    type short.
    """

    def declared(column: Column) -> Column:
        known = lengths.get(column.name, ())
        fits = len(known) == len(list(_texts(column.type)))
        return replace(column, type=_declare(column.type, iter(known))) if fits else column

    return replace(schema, columns=tuple(map(declared, schema.columns)))


def _texts(kind: DataType) -> Iterator[DataType | None]:
    return (part.declared for _, part in walk("", kind) if part.name == "string")


def _declare(kind: DataType, known: Iterator[DataType | None]) -> DataType:
    if kind.name == "string":
        return replace(kind, declared=next(known) or kind.declared)
    return replace(
        kind,
        element=kind.element and _declare(kind.element, known),
        key=kind.key and _declare(kind.key, known),
        value=kind.value and _declare(kind.value, known),
        fields=tuple(replace(field, type=_declare(field.type, known)) for field in kind.fields),
    )
