"""Reads deletion vectors, which mark rows of a data file as deleted without rewriting it."""

import base64
import uuid
import zlib
from array import array
from collections.abc import Callable, Sequence
from functools import cache
from urllib.parse import unquote

from sentry_dagster.backends.delta.files import DataFile

_Z85 = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"
_B85 = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~"
_UUID_LENGTH = 20
_MAGIC = (1681511377).to_bytes(4, "little")


def vector_path(file: DataFile) -> str | None:
    """Return the path of a data file's deletion vector, or None if it is absent or in the log.

    The log's storage type is `i` for inline, `p` for a full path, and `u` for a relative path
    encoded as a UUID.
    """
    storage, text, _ = file.deleted or ("i", "", None)
    if storage != "u":
        return unquote(text) if storage == "p" else None
    prefix, encoded = text[:-_UUID_LENGTH], text[-_UUID_LENGTH:]
    name = uuid.UUID(bytes=_from_z85(encoded))
    return f"{prefix}/deletion_vector_{name}.bin".lstrip("/")


def deleted_rows(files: Sequence[DataFile], read: Callable[[str], bytes]) -> object:
    """Return an Arrow table of the rows that are deleted from `files`. `read` fetches a path.

    Its column `file` is an index into `files`, and `position` is the row's number in that file.
    deltalake is not asked, because it refuses tables with features such as type widening.
    """
    import numpy as np
    import pyarrow as pa

    read, parts = cache(read), []  # One file often has the vectors of many data files.
    for place, file in enumerate(files):
        if file.deleted:
            rows = np.asarray(_positions(file, file.deleted, read), np.uint64)
            parts.append(pa.table({"file": pa.repeat(place, len(rows)), "position": rows}))
    return pa.concat_tables(parts)


def checkpointed_vectors(checkpoint: bytes) -> set[str]:
    """Return the paths of the data files that have a deletion vector in a Parquet checkpoint."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    file, size = pq.ParquetFile(pa.BufferReader(checkpoint)), "add.deletionVector.cardinality"
    if not any(column.path == size for column in file.schema):
        return set()
    adds = file.read(["add.path", size]).flatten().flatten()
    return set(map(unquote, adds["add.path"].filter(adds[size].is_valid()).to_pylist()))


def _positions(
    file: DataFile, vector: tuple[str, str, int | None], read: Callable[[str], bytes]
) -> "array[int]":
    """Decode a vector: a magic number and a roaring bitmap, in the log or at an offset in a file.

    In a file it comes between its length and its checksum.
    """
    from pyroaring import BitMap64

    _, text, offset = vector
    if path := vector_path(file):
        stored, start = read(path), (offset or 1) + 4
        end = start + int.from_bytes(stored[start - 4 : start], "big")
        data = stored[start:end]
        if stored[end : end + 4] != zlib.crc32(data).to_bytes(4, "big"):
            raise ValueError(f"{path} is damaged")
    else:
        data = _from_z85(text)
    if data[:4] != _MAGIC:
        raise ValueError(f"the vector of {file.path} is in an unknown format")
    rows = BitMap64.deserialize(data[4:])
    if len(rows) != file.deleted_rows:
        raise ValueError(f"the vector of {file.path} does not have the size that the log gives")
    return rows.to_array()


def _from_z85(text: str) -> bytes:
    return base64.b85decode(text.translate(str.maketrans(_Z85, _B85)))
