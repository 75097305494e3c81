"""What a policy's conditions look at, and what each can answer."""

from collections.abc import Collection
from dataclasses import dataclass

from sentry_dagster.model.diff import Diff
from sentry_dagster.model.lineage import BlastRadius
from sentry_dagster.model.verdict import Context, FiredRule, Subject


@dataclass(frozen=True)
class Facts:
    """One change. `diff` is None when it failed, and `error` then says why."""

    table: str
    context: Context
    diff: Diff | None
    radius: BlastRadius
    error: str | None = None
    columns: Collection[str] = ()
    """The lower-case names of the columns and nested fields that either side has."""
    full_refresh: bool = False
    expectation_failures: int | None = 0


@dataclass(frozen=True)
class Hold:
    """The rules behind a table's current hold, and whether they saw the base's rows."""

    rules: tuple[FiredRule, ...]
    by_rows: bool


@dataclass(frozen=True)
class Finding:
    """A condition's answer. `holds` is None when the facts cannot tell.

    `net` marks an answer taken from net counts for want of the base's rows. It is good enough
    to judge a new change, but not to lift a hold that the rows themselves caused.
    """

    holds: bool | None
    reason: str = ""
    subject: Subject | None = None
    net: bool = False


NO = Finding(False)
