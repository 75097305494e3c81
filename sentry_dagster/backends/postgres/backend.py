"""An upstream PostgreSQL database, of which only the schemas are read."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec

from sqlalchemy import URL, Connection, NullPool, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError

from sentry_dagster.backends.base import Backend
from sentry_dagster.backends.postgres import catalog
from sentry_dagster.diff.profiles import compare_profiles
from sentry_dagster.errors import ConfigError, ReadError, missing_extra
from sentry_dagster.model.codec import fingerprint
from sentry_dagster.model.diff import Comparison, Diff, DiffOptions, Profile
from sentry_dagster.model.exact_name import ExactName
from sentry_dagster.model.names import TableName
from sentry_dagster.model.schema import TableSchema
from sentry_dagster.model.snapshot import Snapshot

# The server prints defaults and checks by these settings, which differ between roles.
_BEGIN = """
    SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY;
    SET LOCAL search_path = public;
    SET LOCAL TimeZone = 'UTC';
    SET LOCAL DateStyle = 'ISO';
    SET LOCAL statement_timeout = '60s'
"""


class PostgresBackend(Backend):
    """Each call is one read-only transaction, on a connection of its own."""

    def __init__(self, url: str) -> None:
        self._url = _with_psycopg(url)
        self._engine = create_engine(self._url, poolclass=NullPool)
        event.listen(self._engine, "before_cursor_execute", self._count)

    @property
    def label(self) -> str:
        """The database, with nothing secret."""
        return f"the PostgreSQL database {self._url.database or '(default)'}"

    def snapshot(self, table: TableName, version: int | None = None) -> Snapshot | None:
        if version is not None:
            raise ConfigError(f"{table} is in PostgreSQL, which keeps no versions. Leave out @v.")
        with self._transaction() as connection:
            relation = catalog.find(connection, table)
        return Snapshot(str(table), f"postgres:{relation.oid}") if relation else None

    def schema(self, snapshot: Snapshot) -> TableSchema:
        return self._described(snapshot)[1]

    def _described(self, snapshot: Snapshot) -> tuple[ExactName, TableSchema]:
        with self._transaction() as connection:
            relation = catalog.find(connection, TableName(snapshot.table))
            if relation is None:
                raise ReadError(f"{snapshot.table} was dropped while it was being read. Try again.")
            name = relation.exact_name
            return name, catalog.describe(connection, [relation])[name]

    def profile(self, snapshot: Snapshot, options: DiffOptions) -> Profile:
        schema = self.schema(snapshot)
        return Profile(schema, options.scope, fingerprint(schema))

    def compare(
        self,
        base: Snapshot | None,
        candidate: Snapshot,
        options: DiffOptions,
        base_profile: Profile | None = None,
    ) -> Comparison:
        profile = self.profile(candidate, options)
        if base is None:
            return Comparison(Diff("schema", None, candidate, None, moved=True), None, profile)
        base_profile = base_profile or self.profile(base, options)
        diff = compare_profiles(base, base_profile, candidate, profile, options)
        return Comparison(diff, base_profile, profile)

    def tables(self, schema: TableName) -> list[TableName]:
        with self._transaction() as connection:
            relations = catalog.relations(connection, [schema.parts[-1]])
        names = {
            TableName.of(*schema.parts, r.exact_name.table) for r in relations if not r.partition
        }
        return sorted(names)

    def table_schemas(
        self, schemas: Sequence[str], *, views: bool = True, also: Collection[ExactName] = ()
    ) -> tuple[dict[ExactName, TableSchema], tuple[str, ...]]:
        """Describe the tables in the named schemas, and say which of those schemas exist.

        Partitions are routinely added and dropped, so they are left out unless they are in `also`.
        """
        with self._transaction() as connection:
            present = tuple(name for name in catalog.schemas(connection) if name in schemas)
            relations = [
                r
                for r in catalog.relations(connection, present)
                if r.exact_name.schema in present
                and (r.exact_name in also or (not r.partition and (views or r.stored)))
            ]
            return catalog.describe(connection, relations), present

    def schemas(self) -> list[str]:
        with self._transaction() as connection:
            return catalog.schemas(connection)

    def _count(self, *_: object) -> None:
        self.statements += 1

    @contextmanager
    def _transaction(self) -> Iterator[Connection]:
        try:
            with self._engine.connect() as connection:
                connection.exec_driver_sql(_BEGIN)
                yield connection
        except DBAPIError as error:
            cause = str(error.orig).strip().partition("\n")[0]
            raise ReadError(
                f"Cannot read {self.label}: {cause}. Check the URL, and that the server is up."
            ) from None


def _with_psycopg(text: str) -> URL:
    """The URL with psycopg 3 as its driver, whichever it names."""
    try:
        url = make_url(text.strip())
    except (ArgumentError, ValueError):
        url = None
    # An @ left in the host or the path is the tail of a password, which an error would show.
    if (
        url is None
        or url.get_backend_name() not in ("postgresql", "postgres")
        or "@" in f"{url.host}{url.database}"
    ):
        raise ConfigError(
            "The database URL is not a PostgreSQL one. Write postgresql://USER:PASSWORD@HOST/NAME, "
            "with any @ or / in the password as %40 or %2F."
        )
    if not find_spec("psycopg"):
        raise missing_extra("postgres", "Reading PostgreSQL")
    return url.set(drivername="postgresql+psycopg", query={"connect_timeout": "10", **url.query})
