"""What became of a table's assertions in one change."""

from collections.abc import Mapping
from dataclasses import dataclass

from sentry_dagster.model.diff import Segment


@dataclass(frozen=True)
class AssertionResult:
    """The result of one assertion. If it could not be evaluated, it did not pass and has `error`.

    `failed_rows` counts the violations that the change brought, and `old_rows` those that were
    there before and still are. Each is None where it is unknown or has no meaning.
    """

    name: str
    passed: bool
    failed_rows: int | None = None
    examples: tuple[Mapping[str, str | None], ...] = ()
    segments: tuple[Segment, ...] = ()
    """Where the failed rows are concentrated."""
    old_rows: int | None = None
    description: str = ""
    """What it asserts, in a few words."""
    reason: str = ""
    """What was found, in a few words."""
    error: str | None = None
    repair: str | None = None
    """At a parent's check, the child to repair, if going back to the base would not help it."""
