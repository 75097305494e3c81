"""The connection to the ledger: transactions, locks, migrations and error translation."""

import json
import threading
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from sentry_dagster.errors import ConfigError, LedgerError, missing_extra, redacted
from sentry_dagster.ledger.new_file import appearing_whole
from sentry_dagster.ledger.tables import metadata
from sentry_dagster.model.codec import load

T = TypeVar("T")

DEFAULT_URL = "sqlite:///.sentry/ledger.db"
_FORM = "Write sqlite:///PATH or postgresql://USER@HOST/DATABASE."
_MIGRATIONS = Path(__file__).with_name("migrations")
_VERSION = sa.Table(
    "sentry_ledger_version",  # Not Alembic's default, which Dagster's own storage uses.
    sa.MetaData(),
    sa.Column("version_num", sa.String(32), primary_key=True),
)
_RESTORE = (
    "Restore it from a backup. Removing it starts a new ledger, which forgets every hold and "
    "every accepted version."
)
_DAMAGE = ("malformed", "not a database", "no such table", "no such column", "already exists")
_migrating = threading.Lock()  # Alembic keeps its context in a module global.


def ledger_url(text: str | None, folder: Path) -> sa.URL:
    """The configured URL, with a SQLite path taken from `folder`."""
    try:
        url = sa.make_url(text or DEFAULT_URL)
    except (sa.exc.ArgumentError, ValueError):
        raise ConfigError(f"`ledger` is not a database URL. {_FORM}") from None
    is_file = url.database and url.database != ":memory:"
    if url.drivername in ("sqlite", "sqlite+pysqlite") and is_file:
        return url.set(database=str((folder / Path(url.database or "").expanduser()).resolve()))
    if url.drivername in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.drivername in ("postgresql+psycopg", "postgresql+psycopg2"):
        return url
    raise ConfigError(f"`ledger` must be a SQLite file or a PostgreSQL database. {_FORM}")


class Database:
    """The connection to the ledger. It connects, and migrates the ledger, on first use.

    `place` maps a table name to the backend location that it is in. Rows are keyed by both, so that
    tables of the same name in different backends have separate histories.
    """

    def __init__(self, url: sa.URL, place: Callable[[str], str]) -> None:
        self.place = place
        self._url = url
        self._file = Path(url.database or "") if url.get_backend_name() == "sqlite" else None
        self._current = threading.local()
        self._migrated = False

    @property
    def label(self) -> str:
        """Where the ledger is, without credentials."""
        url = self._url
        bare = sa.URL.create("postgresql", host=url.host, port=url.port, database=url.database)
        return str(self._file or bare)

    @property
    def is_sqlite(self) -> bool:
        return self._file is not None

    def read(self, query: sa.Executable, parameters: Mapping[str, Any] | None = None) -> list[Any]:
        """The rows of a query. Reading does not create a SQLite file that is not there yet."""
        if connection := getattr(self._current, "connection", None):
            return list(connection.execute(query, parameters))
        with self._translated():
            if self._is_new_file():
                return []
            self._migrate()
            with self._engine.connect() as connection:
                return list(connection.execute(query, parameters))

    @contextmanager
    def write(self, lock: str | None = None) -> Iterator[sa.Connection]:
        """Open a transaction, or join the one that this thread already has open.

        Transactions that name the same `lock` run one after another.
        """
        if connection := getattr(self._current, "connection", None):
            self._lock(connection, lock)
            yield connection
            return
        with self._translated():
            self._migrate()
            with self._begin(lock) as connection:
                self._current.connection = connection
                try:
                    yield connection
                finally:
                    self._current.connection = None

    def decode(self, kind: type[T], body: object) -> T:
        """Turn a stored JSON body into its value."""
        try:
            return load(kind, body)
        except ValueError:
            raise self._damaged(f"a stored {kind.__name__} cannot be read") from None

    def insert(self, table: sa.Table) -> postgresql.Insert | sqlite.Insert:
        """An INSERT that can take an ON CONFLICT clause."""
        return sqlite.insert(table) if self._file else postgresql.insert(table)

    def of(self, rows: sa.Table, table: str) -> sa.ColumnElement[bool]:
        """Return the WHERE condition that selects the rows about one protected table."""
        return sa.and_(rows.c.table_name == str(table), rows.c.place == self.place(table))

    def key(self, table: str) -> dict[str, str]:
        """Return the column values that mark a new row as being about this protected table."""
        return {"table_name": str(table), "place": self.place(table)}

    def close(self) -> None:
        if "_engine" in self.__dict__:
            self._engine.dispose()

    @cached_property
    def _engine(self) -> sa.Engine:
        return self._open(self._url)

    def _open(self, url: sa.URL) -> sa.Engine:
        """The library's own errors quote the address, which may have a secret in it."""
        try:
            if self._file:
                return _sqlite_engine(url)
            timeout = {} if "connect_timeout" in url.query else {"connect_timeout": 10}
            return sa.create_engine(url, pool_pre_ping=True, connect_args=timeout)
        except ImportError:
            raise missing_extra("postgres", "A PostgreSQL ledger") from None
        except (sa.exc.ArgumentError, ValueError):
            raise ConfigError(
                f"`ledger` has a host or an option that is not valid. {_FORM}"
            ) from None

    def _is_new_file(self) -> bool:
        """Whether the ledger is a SQLite file that does not exist yet but could be created."""
        if self._file is None or self._file.exists():
            return False
        return next(folder for folder in self._file.parents if folder.exists()).is_dir()

    @contextmanager
    def _begin(self, lock: str | None) -> Iterator[sa.Connection]:
        with self._engine.begin() as connection:
            if self._file:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            self._lock(connection, lock)
            yield connection

    def _lock(self, connection: sa.Connection, name: str | None) -> None:
        """Take a PostgreSQL advisory lock until the transaction ends.

        SQLite needs none, as it allows one writer at a time.
        """
        if name and not self._file:
            key = sa.cast(zlib.crc32(f"sentry {name}".encode()), sa.BigInteger)
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(key)))

    def _migrate(self) -> None:
        if self._migrated and not self._is_new_file():
            return
        known = sorted(path.name[:4] for path in _MIGRATIONS.glob("versions/[0-9]*.py"))
        if self._file and not self._file.exists():
            self._create_file(self._file, known[-1])
        with self._engine.connect() as connection:
            exists = sa.inspect(connection).has_table(_VERSION.name)
            found = connection.scalar(_VERSION.select()) if exists else None
        if self._file and not exists:
            raise self._damaged("the file exists, but is empty or is not a ledger")
        if found and found not in known:
            raise LedgerError(
                f"The ledger at {self.label} has format {found}, from a newer release. "
                "Upgrade sentry-dagster."
            )
        if found != known[-1]:
            self._upgrade(known[-1])
        self._migrated = True

    def _create_file(self, file: Path, latest: str) -> None:
        """Create a SQLite ledger in one step, so that an empty file can only be a damaged one."""
        with appearing_whole(file) as draft:
            engine = self._open(self._url.set(database=str(draft)))
            with engine.begin() as connection:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
                _create_tables(connection, latest)

    def _upgrade(self, latest: str) -> None:
        """Create a new ledger in the current format, or migrate an old one with Alembic."""
        with _migrating, self._begin("migrations") as connection:
            if not sa.inspect(connection).has_table(_VERSION.name):
                _create_tables(connection, latest)
                return
            from alembic import command
            from alembic.config import Config

            config = Config(attributes={"connection": connection, "version_table": _VERSION.name})
            config.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
            command.upgrade(config, "head")

    def _damaged(self, cause: str) -> LedgerError:
        return LedgerError(f"The ledger at {self.label} is damaged: {cause}. {_RESTORE}")

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except json.JSONDecodeError:
            raise self._damaged("a record is not valid JSON") from None
        except (sa.exc.DBAPIError, sa.exc.TimeoutError, OSError) as error:
            cause = str(getattr(error, "orig", error)).strip().partition("\n")[0]
            cause = redacted(cause, self._url.password)
            if self._file and any(sign in cause for sign in _DAMAGE):
                raise self._damaged(cause) from None
            raise LedgerError(
                f"The ledger at {self.label} cannot be used: {cause}. Nothing can be accepted "
                "until it is back. Check `ledger` in sentry.yml, and that it can be written."
            ) from None


@lru_cache(maxsize=4)
def _sqlite_engine(url: sa.URL) -> sa.Engine:
    """It keeps no connection, so all users of a file can share it, and its compiled statements."""
    return sa.create_engine(url, poolclass=sa.NullPool, connect_args={"timeout": 60})


def _create_tables(connection: sa.Connection, revision: str) -> None:
    metadata.create_all(connection, checkfirst=False)
    _VERSION.create(connection)
    connection.execute(_VERSION.insert().values(version_num=revision))
