"""The only two commits that this backend makes: a restore and a publish.

Neither is retried, since a retry could overwrite another writer's commit.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from deltalake import CommitProperties, write_deltalake
from deltalake.exceptions import DeltaError

from sentry_dagster.backends.delta.log import ASSESSMENT
from sentry_dagster.backends.delta.store import Folder
from sentry_dagster.backends.delta.version import DeltaVersion
from sentry_dagster.errors import RefusedError

_PHYSICAL = (b"delta.columnMapping.", b"PARQUET:")


def restore(live: DeltaVersion, target: DeltaVersion) -> None:
    """Commit the version after `live`, with the files and schema of `target`."""
    target.verify()
    with _refusing(live.folder, f"restore {target.snapshot.label}"):
        live.table.restore(target.version, commit_properties=CommitProperties(max_commit_retries=0))


def publish(
    staged: DeltaVersion, folder: Folder, live: DeltaVersion | None, assessment: str
) -> None:
    """Commit the version after `live`, or the first, with the rows and schema of `staged`.

    A table keeps its partitioning unless the staged one has its own.
    """
    staged.verify()
    kept = live.schema.partition_by if live else ()
    columns = [staged.schema.column(name) for name in staged.schema.partition_by or kept]
    with _refusing(folder, f"publish {staged.snapshot.label}"):
        write_deltalake(
            live.table if live else folder.uri,
            _rows(staged),
            mode="overwrite" if live else "error",
            schema_mode="overwrite" if live else None,
            partition_by=[column.name for column in columns if column],
            storage_options=folder.storage_options,
            commit_properties=CommitProperties({ASSESSMENT: assessment}, max_commit_retries=0),
        )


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
