"""The fields of a schema at every depth, each under its path."""

from collections.abc import Iterator, Sequence

from sentry_dagster.model.schema import Column

Path = tuple[str, ...]


def walk(columns: Sequence[Column], above: Path = ()) -> Iterator[tuple[Path, Column]]:
    """Yield each column with its path, followed by its nested fields.

    The fields of an array or a map are called `element`, `key` and `value`.
    """
    for column in columns:
        path, kind = (*above, column.name), column.type
        yield path, column
        parts = {"element": kind.element, "key": kind.key, "value": kind.value}
        inner = [Column(name, part) for name, part in parts.items() if part]
        yield from walk([*kind.fields, *inner], path)


def dotted(path: Path) -> str:
    return ".".join(path)


def by_path(columns: Sequence[Column]) -> dict[str, tuple[Path, Column]]:
    """Every field, by its dotted path in lower case."""
    return {dotted(path).lower(): (path, column) for path, column in walk(columns)}
