"""What has happened to a table since an assessment. It is worked out when asked, never stored."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from sentry_dagster.model.verdict import Verdict

EndedBy = Literal[
    "approval",
    "rollback",
    "revert",
    "repair",
    "recheck",
    "observe",
    "publish",
    "restage",
    "reading",
]


@dataclass(frozen=True)
class Ending:
    """How a hold ended, or how a staged load stopped waiting to be published.

    `assessment` is the one that ended it, and `version` is the version that this accepted. A
    `recheck` is a pass of the same data under other settings, and a `restage` is a newer audit. A
    `reading` found a table that had been unreadable as it was before, and has no time on record.
    """

    how: EndedBy
    at: datetime | None
    assessment: str
    version: int | None = None


@dataclass(frozen=True)
class Latest:
    """The assessment that decides a live table's state now."""

    assessment: str
    version: int | None
    verdict: Verdict
    held: bool


@dataclass(frozen=True)
class Standing:
    """`latest` is None if the assessment itself is still the table's latest."""

    ending: Ending | None = None
    latest: Latest | None = None
