"""The results of `init`, `propose` and `doctor`."""

from dataclasses import dataclass
from typing import Any, Literal

from sentry_dagster.model.codec import FORMAT, dump

Health = Literal["ok", "warn", "fail"]
"""`fail` means that tables cannot be assessed as configured, and `warn` that another feature is
affected.
"""


@dataclass(frozen=True)
class Probe:
    """The result of one of `doctor`'s tests. `fix` has SQL statements that would correct a
    fault.
    """

    subject: str
    name: str
    health: Health
    detail: str
    fix: tuple[str, ...] = ()


@dataclass(frozen=True)
class Diagnosis:
    probes: tuple[Probe, ...]

    @property
    def failed(self) -> bool:
        return any(probe.health == "fail" for probe in self.probes)

    def to_dict(self) -> dict[str, Any]:
        return {"format": FORMAT, "failed": self.failed, **dump(self)}


@dataclass(frozen=True)
class ProposedTable:
    """A table that `init` found, the keys it proposes for it, and the reason for them."""

    table: str
    keys: tuple[str, ...]
    why: str
    ignore: tuple[str, ...] = ()
    """The columns that only record when or by which run a row was loaded."""


@dataclass(frozen=True)
class Proposal:
    """An entry for a table's `assert:` list, and what in the data supports it."""

    assertion: dict[str, Any]
    why: str


@dataclass(frozen=True)
class TableProposals:
    """`note` says why a table's rows were not looked at, if they were not."""

    table: str
    proposals: tuple[Proposal, ...] = ()
    rows: int = 0
    note: str | None = None


@dataclass(frozen=True)
class Proposals:
    """The assertions proposed for some tables. `yaml` has them all, in the form of sentry.yml."""

    tables: tuple[TableProposals, ...]
    yaml: str


@dataclass(frozen=True)
class Starter:
    """The files that `init` wrote, those it kept because they existed, and the tables found."""

    written: tuple[str, ...]
    kept: tuple[str, ...]
    tables: tuple[ProposedTable, ...] = ()
    assertions: Proposals | None = None
    added_to: str | None = None
    """With `--add`, the file that the `tables` were added to."""
