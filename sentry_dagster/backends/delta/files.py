"""The data files of one version, as its log lists them."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from urllib.parse import unquote

from arro3.core import Array, struct_field
from deltalake import DeltaTable


@dataclass(frozen=True)
class DataFile:
    """One Parquet file of a version.

    Its deletion vector is a field too, so two equal values always stand for the same rows.
    """

    path: str
    size: int
    partition: tuple[Any, ...]
    deleted: tuple[str, str, int | None] | None
    rows: int | None = field(default=None, compare=False)
    """The number of rows in the file, deleted or not, if the log's statistics give it."""
    deleted_rows: int = field(default=0, compare=False)


class Files:
    """A version's add actions. Statistics are decoded only for the columns that are asked for."""

    def __init__(self, table: DeltaTable) -> None:
        self._actions = table.get_add_actions()
        self._partition_by = table.metadata().partition_columns

    @cached_property
    def all(self) -> list[DataFile]:
        if not self._actions.num_rows:
            return []
        facts = [self._actions[name].to_pylist() for name in ("path", "size_bytes", "num_records")]
        partitions = [self.field("partition", name) for name in self._partition_by]
        vectors: Any = [None] * self._actions.num_rows
        if "deletion_vector" in self._actions.column_names:
            vectors = self._actions["deletion_vector"].to_pylist()
        return [
            DataFile(unquote(path), size, tuple(values), _vector(vector), rows, _deleted(vector))
            for path, size, rows, vector, *values in zip(*facts, vectors, *partitions, strict=True)
        ]

    def field(self, group: str, name: str) -> list[Any]:
        """Return one column's value in a `group` for each file.

        The group is `partition`, `min`, `max` or `null_count`. A missing statistic is None, but a
        missing partition value is an error.
        """
        if group in self._actions.column_names:
            column = self._actions[group]
            names = [part.name for part in column.type.fields]
            if name in names:
                chunks: list[Array] = [struct_field(c, [names.index(name)]) for c in column.chunks]
                try:
                    return [value for chunk in chunks for value in chunk.to_pylist()]
                except (ValueError, OverflowError):  # A date beyond Python's years.
                    if group == "partition":
                        raise
        if group == "partition":
            raise ValueError(f"its files have no values for the partition column {name}")
        return [None] * self._actions.num_rows


def _deleted(vector: dict[str, Any] | None) -> int:
    return (vector or {}).get("cardinality") or 0


def _vector(vector: dict[str, Any] | None) -> tuple[str, str, int | None] | None:
    if not vector or not vector["storageType"]:
        return None
    return vector["storageType"], vector["pathOrInlineDv"], vector["offset"]
