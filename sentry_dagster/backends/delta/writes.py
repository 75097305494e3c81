"""The two commits that are ever made: a restore and a publish. Neither is retried."""

from collections.abc import Iterator
from contextlib import contextmanager

from deltalake import CommitProperties, write_deltalake
from deltalake.exceptions import DeltaError

from sentry_dagster.backends.delta.log import ASSESSMENT
from sentry_dagster.backends.delta.store import Folder
from sentry_dagster.backends.delta.version import DeltaVersion
from sentry_dagster.errors import RefusedError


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
            staged.table.scan(),
            mode="overwrite" if live else "error",
            schema_mode="overwrite" if live else None,
            partition_by=[column.name for column in columns if column],
            storage_options=folder.storage_options,
            commit_properties=CommitProperties({ASSESSMENT: assessment}, max_commit_retries=0),
        )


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
