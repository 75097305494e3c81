"""A Delta table's commits, from DESCRIBE HISTORY."""

from collections.abc import Mapping
from datetime import UTC

from sentry_dagster.backends.spark.runner import Row, Runner
from sentry_dagster.model.names import TableName
from sentry_dagster.model.snapshot import (
    Commit,
    brings_rows,
    git_commit_in,
    is_overwrite,
    is_partial_overwrite,
    is_upkeep,
    restored_version,
    revert_in,
)

PUBLISHED = "sentry-dagster publish "
"""Opens the `userMetadata` of a publish. The assessment's id follows."""

COPIED = "sentry_dagster.published"
"""The table property in which a publish that creates or replaces the table records
`ASSESSMENT@VERSION`.

It is needed because CLONE and CREATE TABLE AS SELECT take no `userMetadata`.
"""


def latest_commits(
    runner: Runner, table: TableName, limit: int, properties: Mapping[str, str]
) -> list[Commit]:
    """Return up to `limit` of the table's latest commits, newest first."""
    rows = runner.rows(f"DESCRIBE HISTORY {table.sql} LIMIT {limit:d}")
    rows.sort(key=lambda row: -row["version"])
    copy = next(filter(_is_copy, rows), None)
    # Each copy overwrites the `COPIED` property, so it can describe only the latest one.
    return [_commit(row, properties if row is copy else {}) for row in rows]


def _is_copy(row: Row) -> bool:
    return row["operation"] == "CLONE" or (row["operation"] or "").endswith("TABLE AS SELECT")


def _commit(row: Row, properties: Mapping[str, str]) -> Commit:
    operation, at, job = row["operation"] or "UNKNOWN", row["timestamp"], row.get("job") or {}
    return Commit(
        version=row["version"],
        operation=operation,
        upkeep=is_upkeep(operation),
        at=at and (at.astimezone(UTC) if at.tzinfo else at.replace(tzinfo=UTC)),
        user=row.get("userName"),
        job=job.get("jobName") or job.get("jobId"),
        assessment=_assessment(row, properties),
        git_commit=git_commit_in(row.get("userMetadata")),
        partial_overwrite=is_partial_overwrite(operation, row.get("operationParameters") or {}),
        reverts=revert_in(row.get("userMetadata"), row.get("operationParameters")),
        brings_rows=brings_rows(operation, row.get("operationMetrics")),
        restores=restored_version(operation, row.get("operationParameters")),
        overwrite=is_overwrite(operation, row.get("operationParameters") or {}),
    )


def _assessment(row: Row, properties: Mapping[str, str]) -> str | None:
    if _is_copy(row):
        assessment, _, version = properties.get(COPIED, "").rpartition("@")
        return assessment if version == str(row["version"]) else None
    note: str = row.get("userMetadata") or ""
    return note.removeprefix(PUBLISHED) if note.startswith(PUBLISHED) else None
