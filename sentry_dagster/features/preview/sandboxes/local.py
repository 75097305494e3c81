"""A sandbox for `delta` and `duckdb`: a DuckDB file in a private folder.

Everything that the write reads is copied in first. The engine is then locked, so the statement
runs where it can open no file at all, production's included.
"""

import shutil
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from pathlib import Path

import duckdb
from sqlglot import exp
from sqlglot.errors import SqlglotError

from sentry_dagster.backends.base import Backend
from sentry_dagster.backends.capabilities import ReadsRowsLocally, StoresOneFile
from sentry_dagster.backends.duckdb import DuckDBBackend
from sentry_dagster.backends.local.backend import LocalBackend, reading
from sentry_dagster.backends.local.session import Session
from sentry_dagster.backends.local.source import Source, positional
from sentry_dagster.backends.local.stamps import Stamps, file_stamps
from sentry_dagster.config.sql_parser import parse_expression
from sentry_dagster.diff.duckdb.spelling import identifier, literal, type_sql
from sentry_dagster.diff.types import walk
from sentry_dagster.errors import ConfigError, ReadError, RefusedError
from sentry_dagster.features.preview.embedded import Statement, translate
from sentry_dagster.features.preview.macros import CAUSES
from sentry_dagster.features.preview.parse import refused
from sentry_dagster.features.preview.sandboxes.base import Sandbox, SandboxRequest, write_failed
from sentry_dagster.features.preview.sandboxes.folders import private_folder
from sentry_dagster.features.preview.semantics import rewrite_for_duckdb
from sentry_dagster.features.preview.write import Read
from sentry_dagster.model.names import TableName
from sentry_dagster.model.schema import PLAIN_COLLATION, Column, DataType, TableSchema
from sentry_dagster.model.snapshot import Snapshot

_BEFORE_ANY_ROW = (duckdb.BinderException, duckdb.CatalogException, duckdb.ParserException)
_CAUSES: dict[type[duckdb.Error], str] = {
    duckdb.ConstraintException: "a row breaks a constraint, such as NOT NULL or a key",
    duckdb.ConversionException: "a value does not fit its type",
    duckdb.OutOfRangeException: "a number is out of range",
    duckdb.OutOfMemoryException: "memory or temporary disk space ran out",
    duckdb.PermissionException: "it reads a file, perhaps through a view, and a sandbox cannot",
    duckdb.InterruptException: "it ran for longer than `agents.preview_timeout`",
}
_TRANSLATED = (
    "DuckDB ran the write in Spark's place. A quotient's last digit, the type of a computed "
    "column, regular expressions and rare letters may differ, and Spark may refuse what passes."
)


@contextmanager
def local_sandbox(backend: Backend, request: SandboxRequest) -> Iterator[Sandbox]:
    if not isinstance(backend, ReadsRowsLocally):
        raise RefusedError(
            f"Only the schema of {request.write.target} is read, so it has no sandbox."
        )
    try:
        with private_folder(request.name.parts[-1]) as folder:
            if isinstance(backend, StoresOneFile):
                copy, notes = _in_copied_file(backend, request, folder), []
            else:
                copy, notes = _in_copied_tables(backend, request, folder), [_TRANSLATED]
            yield Sandbox(_WithCopy(backend, copy), copy.snapshot, tuple(notes))
    except OSError as error:
        raise RefusedError(
            f"Cannot make a sandbox: {error.strerror}. Free some space, or set TMPDIR."
        ) from None


@dataclass
class _Copy(Source):
    snapshot: Snapshot
    schema: TableSchema
    path: Path
    table: TableName
    original: tuple[Path, Stamps] | None = None
    """The original DuckDB file and its size and time when copied. It keeps no versions, so this is
    how a write during the preview is detected.
    """

    def select(self, session: Session) -> str:
        session.rows(f"ATTACH IF NOT EXISTS {literal(self.path)} AS sentry_copy (READ_ONLY)")
        if self.original and _state(self.original[0]) != self.original[1]:
            raise ReadError(f"{self.original[0]} was written during the preview. Try again.")
        return positional(session, f"sentry_copy.{_sql(self.table)}", self.schema)


class _WithCopy(LocalBackend):
    """A backend that reads the sandbox's copy as well as production's tables, so they can be
    compared.
    """

    def __init__(self, production: ReadsRowsLocally, copy: _Copy) -> None:
        self._production, self._copy = production, copy
        self.memory_limit = production.memory_limit

    def source(self, snapshot: Snapshot) -> Source:
        mine = snapshot.table == self._copy.snapshot.table
        return self._copy if mine else self._production.source(snapshot)

    def snapshot(self, table: TableName, version: int | None = None) -> Snapshot | None:
        return self._production.snapshot(table, version)

    def tables(self, schema: TableName) -> list[TableName]:
        return self._production.tables(schema)

    def verify_restorable(self, snapshot: Snapshot) -> datetime | None:
        return self._production.verify_restorable(snapshot)


def _in_copied_tables(backend: ReadsRowsLocally, request: SandboxRequest, folder: Path) -> _Copy:
    write, path, table = request.write, folder / "sandbox.duckdb", TableName("main.target")
    wanted = [*([] if write.replaces else [Read(write.target)]), *write.reads]
    sources = {read: _source(backend, request, read) for read in dict.fromkeys(wanted)}
    request.check_copy_size(sum(backend.size(source.snapshot) or 0 for source in sources.values()))
    names = {read: TableName(f"main.read_{number}") for number, read in enumerate(sources)}
    names[Read(write.target)] = table
    before = None if write.replaces else sources[Read(write.target)].schema
    for source in sources.values():
        for column in source.schema.columns:
            for path_and_type in walk(column.name, column.type):
                _refuse_loose_text(*path_and_type)
    if before and write.moves_values:
        _refuse_generated(sources[Read(write.target)])
    steps = translate(_for_duckdb(request, table, lambda read: Read(names[read])), before)
    with reading(list(sources.values()), backend.memory_limit) as session:
        _enter(session, path, "sandbox")
        for read, source in sources.items():
            columns = ", ".join(map(_definition, source.schema.columns))
            session.rows(f"CREATE TABLE {_sql(names[read])} ({columns})")
            session.rows(f"INSERT INTO {_sql(names[read])} {source.select(session)}")
        for protocol in session.connection.list_filesystems():
            if protocol.startswith("lake"):
                session.connection.unregister_filesystem(protocol)
        run_locked(session, steps, request.limits.preview_timeout)
    schema = before or replace(_schema(path, table), partition_by=write.partition_by)
    return _Copy(Snapshot(str(request.name), "sandbox"), schema, path, table)


def _in_copied_file(backend: StoresOneFile, request: SandboxRequest, folder: Path) -> _Copy:
    """Run the write on a copy of the whole DuckDB file, so its views, defaults and constraints
    apply.
    """
    write, original, path = request.write, backend.path, folder / "sandbox.duckdb"
    if any(read.version is not None for read in write.reads):
        raise ConfigError(f"{original} keeps no versions. Leave out VERSION AS OF.")
    table = _in_file(write.target)
    steps = translate(_for_duckdb(request, table, lambda read: Read(_in_file(read.table))))
    name = original.name.partition(".")[0]
    with reading([], backend.memory_limit) as session:
        state = _state(original)
        if original.exists():
            request.check_copy_size(original.stat().st_size)
            # Attaching the file locks out writers while it is copied.
            session.rows(f"ATTACH {literal(original)} AS original (TYPE duckdb, READ_ONLY)")
            for suffix in (".wal", ""):
                with suppress(FileNotFoundError):
                    shutil.copyfile(f"{original}{suffix}", f"{path}{suffix}")
            session.rows("DETACH original")
        taken = name.lower() in ("", "main", "memory", "system", "temp")
        _enter(session, path, "sandbox" if taken else name)
        run_locked(session, steps, request.limits.preview_timeout)
    snapshot = Snapshot(str(request.name), "sandbox")
    return _Copy(snapshot, _schema(path, table), path, table, (original, state))


def _for_duckdb(
    request: SandboxRequest, table: TableName, source: Callable[[Read], Read]
) -> exp.Expr:
    tree = request.write.redirected(table, source)
    if request.write.language == "databricks":
        rewrite_for_duckdb(tree, request.limits.allow_functions)
    return tree


def _refuse_loose_text(name: str, kind: DataType) -> None:
    """Refuse a CHAR or collated column, for which Spark finds texts equal that DuckDB would not."""
    padded = kind.declared and kind.declared.name == "char"
    if padded or kind.collation not in (None, PLAIN_COLLATION):
        what = kind.declared if padded else f"collated as {kind.collation}"
        raise refused(f"{name} is {what}, which only a warehouse compares as Spark does.")


def _refuse_generated(source: Source) -> None:
    if generated := source.generated_columns():
        raise refused(f"{generated[0]} is a generated column, which only a warehouse fills.")


def run_locked(session: Session, steps: Sequence[Statement], timeout: timedelta) -> None:
    """Cut off the engine's access to files, and run the write within the timeout.

    Errors from planning are shown in full. Those from execution may quote a row's values, so only
    their kind is shown.
    """
    session.lock()
    timer = threading.Timer(timeout.total_seconds(), session.connection.interrupt)
    timer.start()
    try:
        for step in steps:
            if _run(session, step.sql) and step.fault:
                raise write_failed(step.fault)
    except duckdb.Error as error:
        kind = type(error).__name__.removesuffix("Exception")
        cause = _CAUSES.get(type(error), f"DuckDB raised {kind}, whose text may quote a value")
        raise write_failed(next((ours for ours in CAUSES if ours in str(error)), cause)) from None
    finally:
        timer.cancel()
        timer.join()


def _run(session: Session, statement: str) -> object:
    try:
        if len(session.connection.extract_statements(statement)) != 1:
            raise write_failed("DuckDB would run it as several statements")
        session.rows(f"EXPLAIN {statement}")
    except _BEFORE_ANY_ROW as error:
        raise write_failed(" ".join(str(error).partition("\n\nLINE")[0].split())[:600]) from None
    return session.rows(statement)


def _enter(session: Session, path: Path, name: str) -> None:
    """Make the sandbox's file the default database. Spill files go beside it, so cleanup removes
    them.
    """
    session.rows(f"SET temp_directory = {literal(path.with_name('spill'))}")
    session.rows(f"ATTACH {literal(path)} AS {identifier(name)} (TYPE duckdb)")
    session.rows(f"USE {identifier(name)}.main")


def _source(backend: ReadsRowsLocally, request: SandboxRequest, read: Read) -> Source:
    own = read == Read(request.write.target)
    snapshot = request.base if own else backend.snapshot(read.table, read.version)
    if snapshot is None:
        raise ConfigError(f"The write reads {read.table}, which does not exist. Correct the name.")
    return backend.source(snapshot)


def _definition(column: Column) -> str:
    """Return a column's DuckDB definition.

    A default that cannot be translated becomes an error that is raised only if the write uses it.
    """
    text = f"{identifier(column.name)} {type_sql(column.type)}"
    if column.default:
        try:
            default = parse_expression(column.default, "databricks").sql("duckdb")
        except SqlglotError:
            default = "error('default')"
        text += f" DEFAULT ({default})"
    return text if column.nullable else f"{text} NOT NULL"


def _schema(path: Path, table: TableName) -> TableSchema:
    return DuckDBBackend(path).schema(Snapshot(table, "sandbox"))


def _in_file(table: TableName) -> TableName:
    return TableName.of(*("main", *table.parts)[-2:])


def _sql(table: TableName) -> str:
    return ".".join(map(identifier, table.parts))


def _state(path: Path) -> Stamps:
    """Stamp a DuckDB file and its write-ahead log, since a write may reach only the log."""
    return file_stamps([path, Path(f"{path}.wal")])
