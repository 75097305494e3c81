"""Pinned table versions, and the commits between them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

_LEAVE_DATA_ALONE = frozenset(
    {
        "OPTIMIZE",
        "REORG",
        "VACUUM START",
        "VACUUM END",
        "COMPUTE STATS",
        "ROW TRACKING BACKFILL",
        "UPGRADE PROTOCOL",
        "SET TBLPROPERTIES",
        "UNSET TBLPROPERTIES",
        "CLUSTER BY",
        "ADD CONSTRAINT",
        "DROP CONSTRAINT",
        "DROP FEATURE",
    }
)
_BRING_NO_ROWS = frozenset(
    {
        *("DELETE", "TRUNCATE", "RESTORE", "FSCK", "CREATE TABLE", "CREATE OR REPLACE TABLE"),
        *("REPLACE TABLE", "ADD COLUMN", "ADD COLUMNS", "CHANGE COLUMN", "CHANGE COLUMNS"),
        *("RENAME COLUMN", "DROP COLUMNS", "REPLACE COLUMNS", "UPDATE SCHEMA", "DLT SETUP"),
    }
)
_ROW_METRICS = (
    ("numtargetrowsinserted", "numtargetrowsupdated"),
    ("numupdatedrows",),
    ("numoutputrows",),
    ("numaddedrows",),
)
"""The metrics that count a commit's new and updated rows. The first group that it has is used."""


@dataclass(frozen=True)
class Snapshot:
    """One version of a table. `identity` changes when the table is dropped and created again.

    `CREATE OR REPLACE` may change it too, although the log goes on. So a snapshot from the ledger
    goes through `assessment.commits.in_log_of` before it is compared with a live one.

    A table without versions, such as a view or a DuckDB table, has `version` None. Its data is
    identified instead by `digest`, which comes from its profile.
    """

    table: str
    identity: str
    version: int | None = None
    digest: str | None = None

    def follows(self, other: "Snapshot") -> bool:
        """Whether this is a later version of the same identity."""
        if self.version is None or other.version is None:
            return False
        return self.identity == other.identity and self.version > other.version

    @property
    def label(self) -> str:
        return self.table if self.version is None else f"{self.table}@v{self.version}"


@dataclass(frozen=True)
class Revert:
    """The writes from `version` to `through`, as undone by one revert.

    A revert that was made has an `id`, which its rows in the quarantine table have too.
    """

    version: int
    through: int
    id: str = ""

    @property
    def versions(self) -> range:
        return range(self.version, self.through + 1)

    @property
    def label(self) -> str:
        one = self.version == self.through
        return f"version {self.version}" if one else f"versions {self.version} to {self.through}"

    @property
    def mark(self) -> str:
        """The text by which `revert_in` recognises the revert's commit."""
        return f"sentry-dagster revert {self.version}-{self.through} {self.id}"


@dataclass(frozen=True)
class Commit:
    """One entry of a table's history.

    `upkeep` is true if the commit claims that readers can see no difference, which `data_commits`
    verifies. `assessment` is the id that a publish wrote into the commit.
    """

    version: int
    operation: str
    upkeep: bool
    at: datetime | None = None
    user: str | None = None
    job: str | None = None
    assessment: str | None = None
    git_commit: str | None = None
    """The git commit that the writer said it was built from."""
    overwrite: bool = False
    """True if it replaced all of the table's rows."""
    brings_rows: bool = True
    """False if the commit is known to have added and updated no row."""
    partial_overwrite: bool = False
    """True if it replaced some partitions, or the rows that match a predicate."""
    reverts: Revert | None = None
    """For a revert, what it undid."""
    restores: int | None = None
    """For a RESTORE, the version that it went back to, if the commit says."""


def git_commit_in(user_metadata: object) -> str | None:
    """Find the hash in a write's `userMetadata`, written like `git 1a2b3c4`.

    The other text is dropped, as it may be secret.
    """
    found = re.search(r"\bgit ([0-9a-f]{7,64})\b", str(user_metadata).lower())
    return found[1] if found else None


def is_overwrite(operation: str, parameters: Mapping[str, object]) -> bool:
    """Whether a Delta commit with this operation and these parameters replaced every row."""
    if any(name in operation.upper() for name in ("REPLACE TABLE", "CLONE", "TRUNCATE")):
        return True
    part = parameters.get("predicate") not in (None, "", "[]", "true", '["true"]')
    part = part or str(parameters.get("isDynamicPartitionOverwrite")).lower() == "true"
    return str(parameters.get("mode")).lower() == "overwrite" and not part


def is_partial_overwrite(operation: str, parameters: Mapping[str, object]) -> bool:
    overwrites = str(parameters.get("mode")).lower() == "overwrite"
    return overwrites and not is_overwrite(operation, parameters)


def revert_in(*texts: object) -> Revert | None:
    """Find a revert's mark in a commit's `userMetadata` or in its parameters."""
    found = re.search(r"sentry-dagster revert (\d+)-(\d+) ([0-9a-f]{12})", str(texts))
    return Revert(int(found[1]), int(found[2]), found[3]) if found else None


def is_upkeep(operation: str) -> bool:
    """Whether a Delta operation leaves rows and columns alone. An unknown one does not."""
    return operation.upper() in _LEAVE_DATA_ALONE


def brings_rows(operation: str, metrics: Mapping[str, Any] | None) -> bool:
    """Whether a Delta commit added or updated rows. One that does not say is taken to have.

    Spark writes its `operationMetrics` like `numOutputRows`, and delta-rs like `num_output_rows`.
    """
    if is_upkeep(operation) or operation.upper() in _BRING_NO_ROWS:
        return False
    counts = {name.replace("_", "").lower(): str(n) for name, n in dict(metrics or {}).items()}
    group = next((names for names in _ROW_METRICS if names[0] in counts), None)
    return group is None or any(counts.get(name, "0") != "0" for name in group)


def restored_version(operation: str, parameters: Mapping[str, Any] | None) -> int | None:
    """The version that a RESTORE went back to, from its `operationParameters`."""
    version = str(dict(parameters or {}).get("version")) if operation == "RESTORE" else ""
    return int(version) if version.isdecimal() else None
