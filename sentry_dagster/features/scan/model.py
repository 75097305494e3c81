"""The results of an engineering scan. None of them contains code or the value of a credential."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Literal

from sentry_dagster.model.codec import dump
from sentry_dagster.model.verdict import Verdict

MAX_ASSETS = 50

FindingStatus = Literal["open", "acknowledged", "resolved"]


@dataclass(frozen=True)
class Asset:
    """A file, notebook, job or other object in which a heuristic found something."""

    kind: str
    name: str
    lines: tuple[int, ...] = ()
    detail: str = ""
    file: str | None = None
    """For a bundle's job, the file that declares it."""
    protected: tuple[str, ...] = ()
    """The protected tables that it writes."""
    carried: bool = False
    """Whether it was kept from an earlier scan because this one could not examine it."""


@dataclass(frozen=True)
class Finding:
    """All that one heuristic found in one source."""

    id: str
    heuristic: str
    source: str
    title: str
    remedy: str
    verdict: Verdict
    count: int
    assets: tuple[Asset, ...]
    first_seen: datetime
    last_seen: datetime
    status: FindingStatus = "open"
    acknowledged_by: str | None = None
    reason: str | None = None

    def with_assets(self, assets: Sequence[Asset]) -> "Finding":
        """Return the finding updated with a later scan's assets.

        An acknowledged credentials finding is reopened if there is a new credential. Edits move
        lines, so a credential counts as new when its asset has more of them than before.
        """
        found = replace(self, count=len(assets), assets=tuple(assets))
        known = {(a.kind, a.name, a.file): len(a.lines) for a in self.assets}
        grown = any(len(a.lines) > known.get((a.kind, a.name, a.file), -1) for a in assets)
        if grown and self.heuristic == "credentials_in_code":
            return replace(found, status="open", acknowledged_by=None, reason=None)
        return found

    def shortened(self) -> "Finding":
        return replace(self, assets=self.assets[:MAX_ASSETS])


@dataclass(frozen=True)
class Gap:
    """A gap in a scan's coverage: an unread collection, or one unread name and everything
    below it.
    """

    collection: str
    reason: str
    name: str | None = None
    unparsed: bool = False
    """Whether the text was read and searched for credentials, but could not be fully parsed."""

    def covers(self, collection: str, name: str) -> bool:
        below = (f"{(self.name or '').rstrip('/')}/", f"{self.name}.")
        inside = self.name in (None, name) or name.startswith(below)
        return self.collection in (collection, "everything") and inside


@dataclass(frozen=True)
class Coverage:
    """The record of one scan of one source. In a folder, each file read is a request."""

    source: str
    at: datetime
    requests: int
    bytes: int
    seconds: float
    limits: dict[str, float]
    read: dict[str, int]
    partial: tuple[Gap, ...] = ()
    judged: tuple[str, ...] = ()
    not_judged: dict[str, str] = field(default_factory=dict)
    """The heuristics that apply to this type of source but could not be run, each with the reason.
    """
    incomplete: tuple[str, ...] = ()
    """The heuristics whose results may be incomplete, because something that they examine was not
    read.
    """
    waived: int = 0

    @property
    def failed(self) -> bool:
        return any(gap.collection == "everything" for gap in self.partial)


@dataclass(frozen=True)
class Suggestion:
    """A key, an assertion or a policy rule that the code implies."""

    table: str
    kind: str
    columns: tuple[str, ...]
    origin: str
    file: str
    line: int
    assertion: dict[str, Any] | None = None
    """Its entry for the table's `assert:` list, if it has one."""


@dataclass(frozen=True)
class Summary:
    """A language model's summary of the findings, or the `problem` that prevented one."""

    text: str | None = None
    model: str | None = None
    problem: str | None = None
    label: str = "AI-generated"


@dataclass(frozen=True)
class Scan:
    findings: tuple[Finding, ...]
    sources: tuple[Coverage, ...]
    resolved: tuple[Finding, ...] = ()
    suggestions: tuple[Suggestion, ...] = ()
    suggested_yaml: str = ""
    summary: Summary | None = None
    recorded: bool = False

    @property
    def verdict(self) -> Verdict:
        """The worst verdict of the open findings. A scan that left anything unread never passes."""
        verdicts = [f.verdict for f in self.findings if f.status == "open"]
        verdicts += [
            Verdict.NEEDS_HUMAN if source.failed else Verdict.WARN
            for source in self.sources
            if source.partial
        ]
        return max(verdicts, default=Verdict.PASS)

    def to_dict(self) -> dict[str, Any]:
        return {"verdict": self.verdict.value, **dump(self)}
