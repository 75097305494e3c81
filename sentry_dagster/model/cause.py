"""What could explain a hold."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

UpstreamState = Literal["held", "accepted", "undone", "unchecked"]


@dataclass(frozen=True)
class Cause:
    """A write upstream, a change of the table's own code, or the run that wrote it.

    `version` is a version of `table`, and `run_id` is the Dagster run that wrote that version.
    """

    table: str
    version: int | None
    reason: str
    run_id: str | None = None
    kind: Literal["upstream", "code", "git", "run"] = "upstream"
    url: str | None = None
    """The page of the run."""
    likely: bool = False
    """True for an upstream write that has findings of its own, or that matches the held change."""
    state: UpstreamState | None = None
    """What has become of an upstream write."""
    assessment: str | None = None
    """The id of the assessment of an upstream write."""
    command: str | None = None
    """The command that undoes an upstream write or, if it was accepted, plans to."""

    @property
    def label(self) -> str:
        return self.table if self.version is None else f"{self.table}@v{self.version}"


@dataclass(frozen=True)
class Materialization:
    """An orchestrator's record that a run, which began at `started`, wrote a table."""

    run_id: str
    started: datetime
    at: datetime
    code_version: str | None = None
    git_commit: str | None = None
