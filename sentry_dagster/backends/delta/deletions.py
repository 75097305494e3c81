"""Reads deletion vectors, which mark rows of a data file as deleted without rewriting it."""

import base64
import uuid
from collections.abc import Sequence
from urllib.parse import unquote

from deltalake import DeltaTable

from sentry_dagster.backends.delta.files import DataFile

_Z85 = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"
_B85 = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~"
_UUID_LENGTH = 20


def vector_path(file: DataFile) -> str | None:
    """Return the path of a data file's deletion vector, or None if it is absent or in the log.

    The log's storage type is `i` for inline, `p` for a full path, and `u` for a relative path
    encoded as a UUID.
    """
    storage, text, _ = file.deleted or ("i", "", None)
    if storage != "u":
        return unquote(text) if storage == "p" else None
    prefix, encoded = text[:-_UUID_LENGTH], text[-_UUID_LENGTH:]
    name = uuid.UUID(bytes=base64.b85decode(encoded.translate(str.maketrans(_Z85, _B85))))
    return f"{prefix}/deletion_vector_{name}.bin".lstrip("/")


def deleted_rows(
    table: DeltaTable, all_files: Sequence[DataFile], files: Sequence[DataFile]
) -> object | None:
    """Return an Arrow table of the rows that are deleted from `files`, which are among `all_files`.

    Its column `file` is an index into `files`, and `position` is the row's number in that file.
    The result is None if deltalake did not report exactly one vector for each file that has one.
    """
    import pyarrow as pa
    import pyarrow.compute as pc

    places = {file.path: i for i, file in enumerate(files) if file.deleted}
    paths = {_parts(file.path): file.path for file in all_files if file.deleted}
    parts = []
    for batch in pa.RecordBatchReader.from_stream(table.deletion_vectors()):
        for uri, kept in zip(batch["filepath"], batch["selection_vector"], strict=True):
            # deltalake gives a full URI, and the log a relative path. Files in two partitions may
            # have the same name, so the longest path that ends the URI identifies the file.
            whole = _parts(unquote(uri.as_py()))
            ends = (paths.get(whole[start:]) for start in range(len(whole)))
            if (place := places.get(next(filter(None, ends), ""))) is not None:
                rows = pc.indices_nonzero(pc.invert(kept.values))
                parts.append(pa.table({"file": pa.repeat(place, len(rows)), "position": rows}))
    return pa.concat_tables(parts) if len(parts) == len(places) else None


def _parts(path: str) -> tuple[str, ...]:
    return tuple(filter(None, path.removeprefix("file:").split("/")))
