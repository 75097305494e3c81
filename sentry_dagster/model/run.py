"""What came of running a Dagster project from CI."""

from dataclasses import dataclass
from typing import Any

from sentry_dagster.model.codec import FORMAT, dump
from sentry_dagster.model.verdict import Mode, Verdict


@dataclass(frozen=True)
class TableVerdict:
    """The result of a table's `policy` check.

    If `assessment` is None, none could be made, and the table needs a human.
    """

    table: str
    verdict: Verdict
    held: bool
    summary: str
    assessment: str | None = None
    version: int | None = None
    mode: Mode = "enforce"
    approved_by: str | None = None
    staged: bool = False
    """True for the audit of the table's staged load. `version` is then the staging table's."""

    @property
    def outstanding(self) -> Verdict:
        return Verdict.PASS if self.approved_by else self.verdict


@dataclass(frozen=True)
class ProjectRun:
    """The result of a Dagster run started from CI.

    `faults` are failures other than verdicts; with any, the verdicts may be incomplete.
    """

    run_id: str
    status: str
    tables: tuple[TableVerdict, ...]
    faults: tuple[str, ...] = ()
    halted: tuple[str, ...] = ()
    """The steps that the gate stopped."""
    url: str | None = None

    @property
    def verdict(self) -> Verdict | None:
        """The worst verdict that nobody has approved.

        It is None if the run had a fault and no verdict holds a table.
        """
        if self.faults and not any(table.held for table in self.tables):
            return None
        return max((table.outstanding for table in self.tables), default=None)

    def exit_code(self, fail_on: Verdict = Verdict.NEEDS_HUMAN) -> int:
        """1 for an enforced verdict at or above `fail_on`, else 2 for any fault, else 0."""
        if any(t.mode == "enforce" and t.outstanding >= fail_on for t in self.tables):
            return 1
        return 2 if self.faults or not self.tables else 0

    def to_dict(self) -> dict[str, Any]:
        return {"format": FORMAT, "verdict": self.verdict, **dump(self)}
