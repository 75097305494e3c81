"""Pinned table versions, and the commits between them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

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


def is_upkeep(operation: str) -> bool:
    """Whether a Delta operation leaves rows and columns alone. An unknown one does not."""
    return operation.upper() in _LEAVE_DATA_ALONE
