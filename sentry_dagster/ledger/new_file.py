"""Creates a file so that other processes see all of it or none."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def appearing_whole(file: Path) -> Iterator[Path]:
    """Provide a draft's path, and then move it to `file` unless another process was first."""
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(f".{file.name}.{uuid.uuid4().hex}")
    try:
        yield draft
        try:
            file.hardlink_to(draft)  # Unlike a rename, a link never replaces a file.
        except OSError:
            if not file.exists():  # This file system has no hard links.
                draft.rename(file)
    finally:
        draft.unlink(missing_ok=True)
