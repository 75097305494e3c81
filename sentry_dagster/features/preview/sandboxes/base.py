"""The request that every kind of sandbox takes, the result it returns, and how sandboxes
are named.
"""

import re
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime

from sentry_dagster.backends.base import Backend
from sentry_dagster.config.agents import AgentSettings
from sentry_dagster.errors import RefusedError
from sentry_dagster.features.preview.write import Write
from sentry_dagster.model.names import TableName
from sentry_dagster.model.snapshot import Snapshot

_NAME = re.compile(r"sentry_preview_(\d{10})_[0-9a-f]{16}")


@dataclass(frozen=True)
class SandboxRequest:
    """A write to try in the sandbox called `name`. `base` is the version to copy, or None for a new
    table.
    """

    name: TableName
    write: Write
    base: Snapshot | None
    limits: AgentSettings

    def check_copy_size(self, size: int | None) -> None:
        if size and size > self.limits.max_copy_size:
            raise RefusedError(
                f"Previewing this write to {self.write.target} would copy {size:,} bytes, and the "
                f"limit is {self.limits.max_copy_size:,}. Raise `agents.max_copy_size`."
            )


@dataclass(frozen=True)
class Sandbox:
    """The copy after the write, and a backend that can compare it with production."""

    backend: Backend
    snapshot: Snapshot
    notes: tuple[str, ...] = ()


def new_name(schema: str) -> TableName:
    now = int(datetime.now(UTC).timestamp())
    return TableName.of(*TableName(schema).parts, f"sentry_preview_{now}_{uuid.uuid4().hex[:16]}")


def made_at(name: str) -> datetime | None:
    """Return the creation time in a sandbox's unqualified name, or None if it is not a sandbox's
    name.
    """
    match = _NAME.fullmatch(name)
    return datetime.fromtimestamp(int(match[1]), UTC) if match else None


def write_failed(cause: str) -> RefusedError:
    """Return the error for a failed write. Agents see it, so `cause` must not quote a row's
    values.
    """
    return RefusedError(
        f"The write failed in the sandbox: {cause.rstrip('.')}. Production is untouched. "
        "Correct the statement, and preview it again."
    )
