"""A PostgreSQL database whose rows are read too: a side of a diff, or a backend with `rows`."""

from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec

from sentry_dagster.backends.local.backend import LocalBackend
from sentry_dagster.backends.local.copies import TypedSource
from sentry_dagster.backends.local.source import Source
from sentry_dagster.backends.postgres.backend import PostgresBackend
from sentry_dagster.backends.postgres.rows import copy_rows, one_snapshot
from sentry_dagster.errors import ReadError, missing_extra, redacted
from sentry_dagster.model.codec import fingerprint
from sentry_dagster.model.diff import Comparison, DiffOptions, Profile
from sentry_dagster.model.load import PastLoad
from sentry_dagster.model.snapshot import Snapshot


class PostgresWithRows(PostgresBackend, LocalBackend):
    """Each call that needs rows copies the table, and works on the copy in the embedded engine.

    A profile keeps the schema in PostgreSQL's own types, so that its changes are graded as they are
    without rows.
    """

    def __init__(self, url: str) -> None:
        super().__init__(url)
        if not find_spec("adbc_driver_postgresql"):
            raise missing_extra("postgres", "Reading the rows of PostgreSQL")

    @property
    def address(self) -> str:
        """The database's URL, without its user, its password or any parameter."""
        url = self._url
        return str(url.create("postgresql", host=url.host, port=url.port, database=url.database))

    def copy_rows(self, snapshots: Sequence[Snapshot], limit: int = 0) -> list[TypedSource]:
        """Copy tables of any size, all as they were at one moment."""
        from adbc_driver_manager import Error
        from psycopg.conninfo import make_conninfo
        from pyarrow import ArrowException

        tables = [(snapshot, *self._described(snapshot)) for snapshot in snapshots]
        _, parameters = self._engine.dialect.create_connect_args(self._url)
        parameters.pop("context", None)
        self.statements += len(tables)
        try:
            with one_snapshot(make_conninfo(**parameters)) as cursor:
                return [copy_rows(cursor, *table) for table in tables]
        except (Error, ArrowException, OSError) as error:
            names = " and ".join(snapshot.table for snapshot in snapshots)
            cause = redacted(_cause(str(error)), parameters.get("password"))
            raise ReadError(f"Cannot read {names} in {self.label}: {cause}.") from None

    def source(self, snapshot: Snapshot) -> Source:
        return self.copy_rows([snapshot])[0].source

    def profile(self, snapshot: Snapshot, options: DiffOptions) -> Profile:
        return self._declared(snapshot, LocalBackend.profile(self, snapshot, options))

    def compare(
        self,
        base: Snapshot | None,
        candidate: Snapshot,
        options: DiffOptions,
        base_profile: Profile | None = None,
    ) -> Comparison:
        found = LocalBackend.compare(self, base, candidate, options)
        old = self._declared(base, found.base) if base and found.base else None
        return replace(found, base=old, candidate=self._declared(candidate, found.candidate))

    def periods(self, snapshot: Snapshot, options: DiffOptions) -> list[PastLoad]:
        """A check compares this table with its profile, so only the size of its loads is known."""
        return []

    def _declared(self, snapshot: Snapshot, profile: Profile) -> Profile:
        schema = self.schema(snapshot)
        return replace(profile, schema=schema, digest=fingerprint(profile.digest, schema))


def _cause(message: str) -> str:
    """Keep the server's own words, unless they may quote a value, as those of a failed cast do."""
    cause = message.partition("ERROR:")[2] or message.rpartition("[libpq]")[2]
    cause = cause.strip().partition("\n")[0].rstrip(".")
    if cause.startswith("permission denied"):
        return f"{cause}. Grant SELECT on it to this user"
    if cause.startswith("query would be affected by row-level security"):
        return (
            "row-level security may hide some of the rows. Read them as a user that it does not "
            "apply to, such as one with BYPASSRLS"
        )
    if "ERROR:" in message and '"' in cause:
        return "the query failed, with a message that may quote a value. The server's log has it"
    return cause
