"""Deletion vectors: the rows of a file that no longer count."""

import base64
import uuid
from collections.abc import Sequence
from typing import TYPE_CHECKING
from urllib.parse import unquote

from sentry_dagster.backends.delta.files import DataFile
from sentry_dagster.backends.local.session import Session
from sentry_dagster.errors import ReadError

if TYPE_CHECKING:
    from sentry_dagster.backends.delta.version import DeltaVersion

_Z85 = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"
_B85 = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~"
_UUID_LENGTH = 20


def vector_path(file: DataFile) -> str | None:
    """The file that holds a deletion vector, unless the log holds it."""
    storage, text, _ = file.deleted or ("i", "", None)
    if storage != "u":
        return unquote(text) if storage == "p" else None
    prefix, encoded = text[:-_UUID_LENGTH], text[-_UUID_LENGTH:]
    name = uuid.UUID(bytes=base64.b85decode(encoded.translate(str.maketrans(_Z85, _B85))))
    return f"{prefix}/deletion_vector_{name}.bin".lstrip("/")


def deleted_rows(session: Session, version: "DeltaVersion", files: Sequence[DataFile]) -> str:
    """A table of deleted rows: `file` is the place in `files`, and `position` the row in it."""
    import pyarrow as pa
    import pyarrow.compute as pc

    places = {file.path: i for i, file in enumerate(files) if file.deleted}
    paths = {_parts(file.path): file.path for file in version.files if file.deleted}
    parts = []
    try:
        with version.folder.translating(f"read the deletion vectors of {version.snapshot.label}"):
            for batch in pa.RecordBatchReader.from_stream(version.table.deletion_vectors()):
                for uri, kept in zip(batch["filepath"], batch["selection_vector"], strict=True):
                    # Partitions may name their files alike, so the longest match is the file.
                    whole = _parts(unquote(uri.as_py()))
                    ends = (paths.get(whole[start:]) for start in range(len(whole)))
                    if (place := places.get(next(filter(None, ends), ""))) is not None:
                        rows = pc.indices_nonzero(pc.invert(kept.values))
                        parts.append(
                            pa.table({"file": pa.repeat(place, len(rows)), "position": rows})
                        )
    except ReadError:
        version.verify()
        raise
    if len(parts) != len(places):
        raise ReadError(f"Cannot match the deletion vectors of {version.snapshot.label} to files.")
    return session.keep(pa.concat_tables(parts))


def _parts(path: str) -> tuple[str, ...]:
    return tuple(filter(None, path.removeprefix("file:").split("/")))
