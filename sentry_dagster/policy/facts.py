"""The input and the output of a policy condition."""

from collections.abc import Collection
from dataclasses import dataclass

from sentry_dagster.model.diff import Diff
from sentry_dagster.model.lineage import BlastRadius
from sentry_dagster.model.load import Load
from sentry_dagster.model.verdict import Context, FiredRule, Subject


@dataclass(frozen=True)
class Facts:
    """Everything that conditions may know about one change.

    If the diff failed, `diff` is None and `error` says why.
    """

    table: str
    context: Context
    diff: Diff | None
    radius: BlastRadius
    error: str | None = None
    columns: Collection[str] = ()
    """The lower-case names of the columns and nested fields that either side has."""
    full_refresh: bool = False
    undoing: bool = False
    """Whether the change may be undoing what held the table, and so need not bring rows."""
    expectation_failures: int | None = 0
    load: Load | None = None
    purged: int = 0
    """How many of the removed rows the table's `purge` covers. No rule counts them as lost."""


@dataclass(frozen=True)
class Hold:
    """The rules that caused a table's current hold.

    `by_rows` is True if they were judged on a diff of rows, not of profiles.
    """

    rules: tuple[FiredRule, ...]
    by_rows: bool


@dataclass(frozen=True)
class Finding:
    """A condition's answer. `matched` is None when the facts are not enough to tell.

    `net` is True if the answer comes from totals only, because the base's rows could not be read.
    Totals can hide a change (ten rows removed and ten added net to zero), so such an answer can
    judge a new change but cannot end a hold that was found by comparing rows.
    """

    matched: bool | None
    reason: str = ""
    subject: Subject | None = None
    net: bool = False
    schema_only: bool = False
    """The condition is about rows, and the table's backend never reads any."""


NO = Finding(False)
