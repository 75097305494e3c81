"""Reads a Delta table's transaction log.

A damaged log raises an error. It is never mistaken for a missing table or for an earlier version.
"""

import json
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Self
from urllib.parse import unquote

from deltalake import DeltaTable

from sentry_dagster.backends.delta.store import Folder
from sentry_dagster.errors import ConfigError, ReadError, VersionUnavailableError
from sentry_dagster.model.snapshot import Commit, git_commit_in, is_upkeep

ASSESSMENT = "sentryDagsterAssessment"
"""The field of a commit that records the id of the assessment which published it."""

_LOG = "_delta_log"
_ENTRY = re.compile(r"(\d{20})\.(json|crc|checkpoint(?:\..+)?\.(?:parquet|json))")
_REPAIR = "Restore its _delta_log from a backup, or write the table again."


@dataclass(frozen=True)
class Log:
    """A listing of a table's `_delta_log` folder at one moment."""

    folder: Folder
    name: str
    commits: dict[int, int]
    """The size of each commit's file, by version."""
    checkpoints: frozenset[int]
    latest: int

    @classmethod
    def of(cls, folder: Folder, name: str) -> Self | None:
        """List a table's log, or return None if there is certainly no table in the folder."""
        if folder.is_local and unquote(folder.uri) != folder.uri:
            raise ConfigError(
                f"deltalake would take {folder.uri} for {unquote(folder.uri)}. "
                "Move the table to a path with no %."
            )
        entries = folder.entries(_LOG)
        found = [(int(m[1]), m[2], entries[m[0]]) for m in map(_ENTRY.fullmatch, entries) if m]
        if not found:
            if "_last_checkpoint" in entries or _has_data_files(folder):
                raise ReadError(f"{name} has files in {folder.uri}, but no Delta log. {_REPAIR}")
            return None
        commits = {version: size or 0 for version, kind, size in found if kind == "json"}
        checkpoints = frozenset(v for v, kind, _ in found if kind.startswith("checkpoint"))
        return cls(folder, name, commits, checkpoints, max(version for version, _, _ in found))

    def load(self, version: int) -> DeltaTable:
        """Open a version, after checking that every commit since its checkpoint is present."""
        if not 0 <= version <= self.latest:
            raise ConfigError(f"{self.name} has no version {version}. The latest is {self.latest}.")
        start = max((v for v in self.checkpoints if v <= version), default=-1)
        needed = range(start + 1, version + 1)
        if missing := [v for v in needed if not self.commits.get(v)]:
            if version < self.latest and missing[0] < min(self.commits, default=self.latest):
                raise VersionUnavailableError(
                    f"Version {version} of {self.name} has expired from its log. "
                    "Raise delta.logRetentionDuration to keep versions longer."
                )
            raise ReadError(
                f"The log of {self.name} is damaged: commit {missing[0]} is missing or empty. "
                + _REPAIR
            )
        if needed:
            self._actions(version)
        with self.folder.translating(f"read the log of {self.name}"):
            return DeltaTable(self.folder.uri, version, self.folder.storage_options)

    def had_id(self, table_id: str, since: int) -> bool:
        """Whether the table had this id at version `since` or later, as far as the log still goes.

        Ids are random, so no other table's log has it.
        """
        oldest = 0 if 0 in self.commits else min(self.checkpoints, default=self.latest)
        first = max(since, oldest)
        if first > self.latest:
            return False
        if str(self.load(first).metadata().id) == table_id:
            return True
        later = (version for version in self.commits if version > first)
        actions = (action for version in sorted(later) for action in self._actions(version))
        return any(action.get("metaData", {}).get("id") == table_id for action in actions)

    def history(self, version: int, limit: int) -> list[Commit]:
        commits: list[Commit] = []
        while len(commits) < limit and version in self.commits:
            commits.append(self._commit(version))
            version -= 1
        return commits

    def _commit(self, version: int) -> Commit:
        actions = self._actions(version)
        info: Any = next((a["commitInfo"] for a in actions if "commitInfo" in a), {})
        files = [action.get("add") or action.get("remove") for action in actions]
        moved = any(file.get("dataChange", True) for file in files if file)
        operation = str(info.get("operation") or "UNKNOWN")
        millis = info.get("inCommitTimestamp") or info.get("timestamp")
        job = info.get("job") or {}
        return Commit(
            version,
            operation,
            upkeep=is_upkeep(operation) and not moved,
            at=datetime.fromtimestamp(millis / 1000, UTC) if isinstance(millis, int) else None,
            user=info.get("userName"),
            job=job.get("jobName") or job.get("jobId") if isinstance(job, dict) else str(job),
            assessment=info.get(ASSESSMENT),
            git_commit=git_commit_in(info.get("userMetadata")),
        )

    def _actions(self, version: int) -> list[dict[str, Any]]:
        lines = self.folder.read(f"{_LOG}/{version:020}.json").splitlines()
        try:
            actions = [json.loads(line) for line in lines if line.strip()]
        except ValueError:
            actions = []
        if not actions or not all(isinstance(action, dict) and action for action in actions):
            raise ReadError(
                f"The log of {self.name} is damaged: commit {version} cannot be parsed. {_REPAIR}"
            )
        return actions


def is_table(folder: Folder) -> bool:
    return _LOG in folder.entries()


def _has_data_files(folder: Folder) -> bool:
    return any(name.endswith(".parquet") or "=" in name for name in folder.entries())
