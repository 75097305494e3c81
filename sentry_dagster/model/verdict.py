"""Verdicts, and the rules that gave them."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

Context = Literal["run", "review"]
Mode = Literal["enforce", "observe"]
Subject = Literal["assertions", "rows", "schema", "keys", "lineage", "error", "load"]


class Verdict(StrEnum):
    """`pass` < `warn` < `needs_human` < `block`. Verdicts order by severity, not as text."""

    PASS = "pass"
    WARN = "warn"
    NEEDS_HUMAN = "needs_human"
    BLOCK = "block"

    @property
    def rank(self) -> int:
        return list(Verdict).index(self)

    @property
    def holds(self) -> bool:
        """Whether a version with this verdict waits for a person."""
        return self >= Verdict.NEEDS_HUMAN

    def __lt__(self, other: str) -> bool:
        return self.rank < Verdict(other).rank

    def __le__(self, other: str) -> bool:
        return self.rank <= Verdict(other).rank

    def __gt__(self, other: str) -> bool:
        return self.rank > Verdict(other).rank

    def __ge__(self, other: str) -> bool:
        return self.rank >= Verdict(other).rank


@dataclass(frozen=True)
class FiredRule:
    """A rule that matched.

    `subjects` says what it examined, which decides the Dagster check that shows it.
    """

    name: str
    verdict: Verdict
    reason: str
    subjects: tuple[Subject, ...] = ()
    carried: bool = False
    """True if the rule caused the current hold and could not be evaluated again, so that it keeps
    holding the table.
    """


def in_one_line(rules: Sequence[FiredRule]) -> str:
    """The rules with their reasons. A rule on the load is left out beside a more severe one.

    A fault such as a fan-out also makes the load look odd, which adds nothing to a short message.
    """
    worst = max((rule.verdict for rule in rules), default=Verdict.PASS)
    told = (rule for rule in rules if rule.verdict == worst or "load" not in rule.subjects)
    return "; ".join(f"{rule.name}: {rule.reason}" for rule in told)


@dataclass(frozen=True)
class SkippedRule:
    """A rule that could be neither confirmed nor ruled out."""

    name: str
    reason: str
