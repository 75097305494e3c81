"""The only two commits that this backend makes: a restore and a publish.

Neither is retried, since a retry could overwrite another writer's commit.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from deltalake import CommitProperties, DeltaTable, write_deltalake
from deltalake.exceptions import DeltaError

from sentry_dagster.backends.append_only import append_only_obstacle
from sentry_dagster.backends.delta.log import ASSESSMENT
from sentry_dagster.backends.delta.rehearsal import rehearse
from sentry_dagster.backends.delta.store import Folder
from sentry_dagster.backends.delta.version import DeltaVersion
from sentry_dagster.backends.local.backend import reading
from sentry_dagster.backends.local.calendars import GREGORIAN, refusing
from sentry_dagster.errors import RefusedError
from sentry_dagster.model.assessment import Rollback
from sentry_dagster.model.names import TableName
from sentry_dagster.model.text import listing
from sentry_dagster.schema.copies import altered_columns

_READ_ALL = "SELECT max(hash(COLUMNS(*))) FROM ({})"
_PHYSICAL = (b"delta.columnMapping.", b"PARQUET:")


def restore(live: DeltaVersion, target: DeltaVersion) -> None:
    """Commit the version after `live`, with the files and schema of `target`."""
    target.verify()
    with _refusing(live.folder, f"restore {target.snapshot.label}"):
        live.table.restore(target.version, commit_properties=CommitProperties(max_commit_retries=0))


def restore_obstacle(live: DeltaVersion, target: DeltaVersion) -> str | None:
    """Say why deltalake cannot restore this table, with the SQL to run on Spark instead."""
    table = live.snapshot.table
    if obstacle := append_only_obstacle(table, live.state.metadata().configuration):
        return obstacle
    try:
        rehearse(lambda copy: DeltaTable(copy).restore(0), target.state, live.state)
    except RefusedError:
        return (
            f"The delta backend can neither roll back {table} nor publish to it, because "
            f"deltalake cannot write a table with {_features(live)}. Use the databricks or spark "
            f"backend, or run this on Spark: {Rollback.to(table, target.version).sql}"
        )
    return None


def publish(
    staged: DeltaVersion,
    table: TableName,
    folder: Folder,
    live: DeltaVersion | None,
    assessment: str,
) -> None:
    """Commit the version after `live`, or the first, with the rows and columns of `staged`.

    A table keeps its partitioning unless the staged one has its own.
    """
    staged.verify()
    _require_gregorian(staged)
    kept = live.schema.partition_by if live else ()
    columns = [staged.schema.column(name) for name in staged.schema.partition_by or kept]
    options = _faithful_options(staged, table, live, [column.name for column in columns if column])
    with _refusing(folder, f"publish {staged.snapshot.label}"):
        write_deltalake(
            live.table if live else folder.uri,
            _rows(staged),
            storage_options=folder.storage_options,
            commit_properties=CommitProperties({ASSESSMENT: assessment}, max_commit_retries=0),
            **options,
        )


def _require_gregorian(staged: DeltaVersion) -> None:
    """Raise `ReadError` if a value needs rebasing, since deltalake would copy it as stored."""
    if not staged.maybe_early:
        return
    with reading([staged]) as session:
        groups = staged.by_calendar(session, staged.files)
        if staged.mapping == "id" and set(groups) != {GREGORIAN}:
            session.row(_READ_ALL.format(staged.select(session)))
            return
        for calendar, files in groups.items():
            if calendar != GREGORIAN:
                rows = staged.in_calendar(staged.as_stored(session, files), refusing([calendar]))
                session.row(_READ_ALL.format(rows))


def _faithful_options(
    staged: DeltaVersion, table: TableName, live: DeltaVersion | None, partition_by: list[str]
) -> dict[str, Any]:
    """Find the way of writing that gives the table the staged columns, or refuse if there is none.

    Replacing the schema is tried first. deltalake cannot do that to a table with column mapping,
    and turns VARIANT into a struct when it does, but it can keep a schema that is right already.
    """
    import pyarrow as pa

    no_rows = pa.RecordBatchReader.from_stream(_rows(staged)).schema.empty_table()
    ways: list[dict[str, Any]] = [{"mode": "error"}]
    if live:
        settings = live.state.metadata().configuration
        if obstacle := append_only_obstacle(live.snapshot.table, settings):
            raise RefusedError(obstacle)
        ways = [{"mode": "overwrite", "schema_mode": "overwrite"}, {"mode": "overwrite"}]
    causes = []
    for way in ways:
        options = {**way, "partition_by": partition_by}
        write = partial(write_deltalake, data=no_rows, **options)
        try:
            written = rehearse(write, *([live.state] if live else []))
        except RefusedError as error:
            causes.append(str(error))
            continue
        if not (altered := altered_columns(staged.schema, written)):
            return options
        causes.append(listing(altered))
    fits = live and not altered_columns(staged.schema, live.schema)
    statement = f"CREATE OR REPLACE TABLE {table.sql} USING delta AS"
    statement = f"INSERT INTO {table.sql} REPLACE WHERE true" if fits else statement
    source = f"{TableName(staged.snapshot.table).sql} VERSION AS OF {staged.version}"
    raise RefusedError(
        f"Did not publish {staged.snapshot.label}, which deltalake cannot write as it is: "
        f"{causes[0]}. Production is untouched. Use the databricks or spark backend, or run this "
        f"on Spark and check the table: {statement} SELECT * FROM {source}"
    )


def _features(version: DeltaVersion) -> str:
    protocol = version.state.protocol()
    if features := protocol.writer_features:
        return f"all of these features: {', '.join(sorted(features))}"
    return f"writer version {protocol.min_writer_version}"


def _rows(staged: DeltaVersion) -> Any:
    """Stream the staged table's rows without its column-mapping metadata.

    That metadata describes the staged table's files, and must not be copied to the target.
    """
    import pyarrow as pa

    def unmapped(kind: Any) -> Any:
        if pa.types.is_struct(kind):
            return pa.struct(map(plain, kind))
        if pa.types.is_map(kind):
            return pa.map_(plain(kind.key_field), plain(kind.item_field))
        return pa.list_(plain(kind.value_field)) if pa.types.is_list(kind) else kind

    def plain(field: Any) -> Any:
        notes = {k: v for k, v in (field.metadata or {}).items() if not k.startswith(_PHYSICAL)}
        return pa.field(field.name, unmapped(field.type), field.nullable, notes)

    if staged.mapping == "none":
        return staged.table.scan()
    rows = pa.RecordBatchReader.from_stream(staged.table.scan())
    schema = pa.schema(map(plain, rows.schema))
    return pa.RecordBatchReader.from_batches(schema, (batch.cast(schema) for batch in rows))


@contextmanager
def _refusing(folder: Folder, action: str) -> Iterator[None]:
    with folder.translating(action):
        try:
            yield
        except DeltaError as error:
            raise RefusedError(
                f"Did not {action}: {folder.cause(error)}. Look at the table's history, "
                "and assess it again."
            ) from None
