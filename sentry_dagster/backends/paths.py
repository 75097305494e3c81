"""Opens a table that is given by path: a Delta folder, a Parquet file or a folder of them."""

from pathlib import Path

from sentry_dagster.backends.local.parquet import ParquetFiles
from sentry_dagster.backends.local.source import Source
from sentry_dagster.errors import ConfigError, ReadError


def open_path(text: str, version: int | None = None) -> Source:
    """The table at a path or URL. An object store takes its credentials from the environment."""
    if "://" in text and not text.startswith("file://"):
        return _delta(text.rstrip("/"), text, version)
    path = Path(text.removeprefix("file://")).expanduser().absolute()
    try:
        if not path.exists():
            raise ConfigError(f"There is no file or folder {text}.")
        if (path / "_delta_log").exists():
            return _delta(str(path), text, version)
        if version is not None:
            raise ConfigError(f"{text} is not a Delta table, so it has no versions. Drop the @v.")
        return ParquetFiles(path, text)
    except OSError as error:
        raise ReadError(f"Cannot read {text}: {error.strerror}.") from None


def is_table(path: Path) -> bool:
    """Say whether a path looks like a table, rather than a folder that happens to have its name."""
    return path.is_file() or any(
        any(path.glob(sign)) for sign in ("_delta_log", "*.parquet", "*=*")
    )


def _delta(uri: str, name: str, version: int | None) -> Source:
    from sentry_dagster.backends.delta.log import Log
    from sentry_dagster.backends.delta.store import Folder
    from sentry_dagster.backends.delta.version import DeltaVersion

    if (log := Log.of(Folder(uri), name)) is None:
        raise ConfigError(f"There is no Delta table at {name}.")
    return DeltaVersion(log, version)
