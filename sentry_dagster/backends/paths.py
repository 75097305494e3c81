"""Tables named by their place: a Delta folder, a Parquet file, or a folder of Parquet files."""

import glob
from dataclasses import dataclass
from pathlib import Path

import duckdb

from sentry_dagster.backends.local.session import Session, open_session
from sentry_dagster.backends.local.source import Source, describe, positional
from sentry_dagster.diff.duckdb.spelling import literal
from sentry_dagster.errors import ConfigError, ReadError
from sentry_dagster.model.schema import TableSchema
from sentry_dagster.model.snapshot import Snapshot

_MAGIC = b"PAR1"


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
        return _parquet(path, text)
    except OSError as error:
        raise ReadError(f"Cannot read {text}: {error.strerror}.") from None


def is_table(path: Path) -> bool:
    """Whether something on disk looks like a table, and not like a folder that shares its name."""
    return path.is_file() or any(
        any(path.glob(sign)) for sign in ("_delta_log", "*.parquet", "*=*")
    )


@dataclass
class _Parquet(Source):
    snapshot: Snapshot
    schema: TableSchema
    relation: str

    def select(self, session: Session) -> str:
        if describe(session, self.relation) != self.schema.columns:
            raise ReadError(f"{self.snapshot.table} was replaced while it was read. Try again.")
        return positional(self.relation, self.schema)


def _delta(uri: str, name: str, version: int | None) -> Source:
    from sentry_dagster.backends.delta.log import Log
    from sentry_dagster.backends.delta.store import Folder
    from sentry_dagster.backends.delta.version import DeltaVersion

    if (log := Log.of(Folder(uri), name)) is None:
        raise ConfigError(f"There is no Delta table at {name}.")
    return DeltaVersion(log, version)


def _parquet(path: Path, name: str) -> Source:
    files = _files(path, name)
    for file in files:
        with file.open("rb") as data:
            if data.read(len(_MAGIC)) != _MAGIC:
                raise ConfigError(f"{file} is not a Parquet file. Give one, or a Delta folder.")
    listed = ", ".join(literal(glob.escape(str(file))) for file in files)
    hive = any("=" in part for file in files for part in file.parent.parts[len(path.parts) :])
    relation = (
        f"read_parquet([{listed}], union_by_name = {len(files) > 1}, hive_partitioning = {hive})"
    )
    try:
        with open_session() as session:
            schema = TableSchema(describe(session, relation))
    except duckdb.Error as error:
        raise ReadError(f"Cannot read {name}: {str(error).splitlines()[0]}") from None
    return _Parquet(Snapshot(name, str(path.resolve())), schema, relation)


def _files(path: Path, name: str) -> list[Path]:
    if not path.is_dir():
        return [path]
    if inner := next(path.rglob("_delta_log"), None):
        raise ConfigError(f"{name} is not a table, but holds one. Did you mean {inner.parent}?")
    if any((parent / "_delta_log").is_dir() for parent in path.parents):
        raise ConfigError(f"{name} is part of a Delta table. Give the table's folder, and --where.")
    found = (file for file in sorted(path.rglob("*.parquet")) if file.is_file())
    files = [f for f in found if not any(p[0] in "._" for p in f.relative_to(path).parts)]
    if not files:
        raise ConfigError(f"{name} holds no Delta log and no .parquet file.")
    return files
