"""The text of a Delta commit that replaces files, by the rules of Delta's protocol.

Delta Lake's own transaction fails if an append overtakes it, and loading the table for another try
can take longer than a busy writer pauses. This commit moves past an append by reading one file.
"""

import json
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

Action = Mapping[str, Any]

_KNOWN_FEATURES = frozenset(
    {
        *("allowColumnDefaults", "appendOnly", "changeDataFeed", "checkConstraints"),
        *("checkpointProtection", "clustering", "columnMapping", "deletionVectors"),
        *("domainMetadata", "generatedColumns", "identityColumns", "inCommitTimestamp"),
        *("invariants", "rowTracking", "timestampNtz", "typeWidening", "v2Checkpoint"),
        *("vacuumProtocolCheck", "variantShredding", "variantType"),
    }
)
_OF_AN_APPEND = frozenset({"commitInfo", "add", "txn", "domainMetadata"})
_ROW_TRACKING, _LAST_ROW_ID = "delta.rowTracking", "rowIdHighWaterMark"


def can_commit(features: Sequence[str], properties: Mapping[str, str]) -> bool:
    """Whether `Position.commit` meets every rule of a table with these writer features."""
    suspended = properties.get("delta.rowTrackingSuspended", "").lower() == "true"
    return _KNOWN_FEATURES.issuperset(features) and not suspended


def is_append(actions: Sequence[Action]) -> bool:
    return all(action.keys() <= _OF_AN_APPEND for action in actions)


@dataclass(frozen=True)
class Position:
    """What the commit after `version` must know about the log."""

    version: int
    last_row_id: int | None
    """The highest row id so far, or None if the table gives its rows no ids."""
    timestamp: int | None = None
    """The last commit's own timestamp, if the table keeps them in its commits."""

    def after(self, actions: Sequence[Action]) -> Self:
        """Move past the next commit, which has these actions."""
        last_row_id, timestamp = self.last_row_id, None
        for action in actions:
            if info := action.get("commitInfo"):
                timestamp = info.get("inCommitTimestamp")
            domain = action.get("domainMetadata")
            if domain and domain["domain"] == _ROW_TRACKING and last_row_id is not None:
                last_row_id = json.loads(domain["configuration"])[_LAST_ROW_ID]
        return replace(self, version=self.version + 1, last_row_id=last_row_id, timestamp=timestamp)

    def commit(self, files: Sequence[Action], note: str) -> list[Action]:
        """Return the next commit, which has these file actions, and a note as `userMetadata`."""
        now = int(time.time() * 1000)
        info = {
            "timestamp": now,
            "operation": "WRITE",
            "operationParameters": {"mode": "Append"},
            "readVersion": self.version,
            "isBlindAppend": False,
            "userMetadata": note,
            "engineInfo": "sentry-dagster",
        }
        if self.timestamp is not None:
            info["inCommitTimestamp"] = max(now, self.timestamp + 1)
        actions: list[Action] = [{"commitInfo": info}]
        last_row_id = self.last_row_id
        for action in files:
            if last_row_id is not None and (add := action.get("add")):
                ids = {"baseRowId": last_row_id + 1, "defaultRowCommitVersion": self.version + 1}
                last_row_id += json.loads(add["stats"])["numRecords"]
                action = {"add": add | ids}
            actions.append(action)
        if last_row_id != self.last_row_id:
            mark = json.dumps({_LAST_ROW_ID: last_row_id})
            domain = {"domain": _ROW_TRACKING, "configuration": mark, "removed": False}
            actions.append({"domainMetadata": domain})
        return actions
