"""A load is what one version brought to a table. docs/loads.md explains how it is judged."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

Aspect = Literal["volume", "nulls", "values", "categories", "time", "repeats", "erosion"]
LoadSeverity = Literal["unusual", "extreme"]
Sensitivity = Literal["low", "normal", "high"]
Unit = Literal["rows", "share", "number", "characters", "hours", "days", "factor"]
ColumnKind = Literal["number", "text", "time", "other"]


@dataclass(frozen=True)
class Band:
    """A statistic's value, the limits outside which it holds a load, and its earlier values.

    `history` is oldest first. A side that is not limited is None. A `share` runs from 0 to 1.
    """

    statistic: str
    unit: Unit
    value: float
    low: float | None
    high: float | None
    history: tuple[float, ...] = ()


@dataclass(frozen=True)
class LoadFinding:
    """One way in which a load differs from the table's earlier loads."""

    aspect: Aspect
    column: str | None
    segment: str | None
    """The part of the load that the finding is about, like `region = 'EU'`."""
    severity: LoadSeverity
    seen: str
    expected: str
    description: str
    rows: int = 0
    """About how many of the load's rows are wrong or missing, or 0 if that cannot be said."""
    band: Band | None = None
    periods: tuple[str, str] | None = None
    """The first and last day of event time in which those rows are."""


@dataclass(frozen=True)
class Load:
    """The judgement of a load. `rows` counts the rows that it added or changed."""

    rows: int
    history: int
    """How many earlier loads it was compared with."""
    findings: tuple[LoadFinding, ...] = ()
    """The most severe first."""
    volume: Band | None = None
    """The number of rows added, beside its limits, whether or not it is a finding."""
    event_time: str | None = None
    purged: int = 0
    """How many of the removed rows the table's `purge` condition covers."""
    removed_periods: tuple[str, str] | None = None
    """The first and last day of event time from which other rows were removed."""
    note: str | None = None
    """Why the load was judged only in part."""
    removed_oldest: bool = False
    """Whether the removed rows were the table's oldest, as they are in a purge."""


@dataclass(frozen=True)
class LearnedStatistic:
    """The `value` of its band is the level that the next load is expected to have."""

    aspect: Aspect
    column: str | None
    band: Band


@dataclass(frozen=True)
class Learned:
    """What is usual for a table, according to so many `loads`."""

    table: str
    loads: int = 0
    event_time: str | None = None
    statistics: tuple[LearnedStatistic, ...] = ()
    note: str | None = None
    """Why there are no statistics."""


@dataclass(frozen=True)
class LoadOptions:
    """What an engine needs to know to summarise a load."""

    event_time: str | None = None
    skip: tuple[str, ...] = ()
    purge: str | None = None
    salt: str = ""
    """Goes into the hashes that stand for masked values."""
    columns: bool = True
    """False if only the rows are to be counted, because learning is turned off."""


@dataclass(frozen=True)
class Moments:
    """The count, mean and standard deviation of some sizes."""

    n: int
    mean: float
    deviation: float


@dataclass(frozen=True)
class ColumnSummary:
    """One column of a load's rows or, for a large load, of a sample of them.

    A value's size is the logarithm of a number's magnitude or of a text's length. For a time it
    is the `asinh` of the days since the start of the row's event day.
    """

    name: str
    kind: ColumnKind
    rows: int
    nulls: int = 0
    distinct: int = 0
    top: int = 0
    """How many rows have the most frequent value."""
    traits: Mapping[str, int] = field(default_factory=dict)
    """How many values are zero, negative, in upper case, and so on."""
    size: Moments | None = None
    bins: Mapping[int, int] = field(default_factory=dict)
    """How many numbers, or lengths of text, lie in each quarter of a power of ten."""
    values: Mapping[str, int] = field(default_factory=dict)
    """The count of every value if there are few, and otherwise of the frequent ones."""
    masked: bool = False
    """Whether `values` contains salted hashes."""

    @property
    def present(self) -> int:
        return self.rows - self.nulls


Columns = Mapping[str, ColumnSummary]
"""By lower-case name."""
Periods = Mapping[int, int]
"""A number of rows for each day of event time, with days counted from 1970."""


@dataclass(frozen=True)
class LoadSummary:
    """What the ledger keeps of a load. Its size does not depend on the number of rows."""

    added: int = 0
    changed: int = 0
    removed: int = 0
    purged: int = 0
    writes: int = 1
    """How many commits made up the load."""
    event_time: str | None = None
    added_periods: Periods = field(default_factory=dict)
    changed_periods: Periods = field(default_factory=dict)
    removed_periods: Periods = field(default_factory=dict)
    """Purged rows are left out."""
    new: Columns = field(default_factory=dict)
    """The added rows."""
    before: Columns = field(default_factory=dict)
    after: Columns = field(default_factory=dict)
    """The changed rows, in the columns that changed."""
    edits: Mapping[str, int] = field(default_factory=dict)
    """How many values changed in each of those columns."""
    segments: Mapping[str, Mapping[str, Mapping[str, Moments]]] = field(default_factory=dict)
    """The sizes of the added numbers, by segment column, its value, and the number's column."""
    twins: int = 0
    """How many added rows equal another added row in all but the key."""
    sketch: tuple[int, ...] = ()
    """The smallest hashes of the added rows' contents, by which a repeated load is recognised."""
    salt: str = ""
    net: bool = False
    """Whether it was worked out from two profiles, which show only net gains and losses."""


@dataclass(frozen=True)
class PastLoad:
    """An entry in a table's history of accepted loads.

    It comes from a `check`, from a `version` that the log still had, or from the `rows` of one
    period. An entry that is a `count` has only rows by period: it stands for loads that are too
    old to keep, or that nothing may be learned from.
    """

    summary: LoadSummary
    source: Literal["check", "version", "rows", "count"] = "check"
    version: int | None = None
    base_digest: str | None = None
    """The digest of the table before the load. If the table has it again, the load was undone."""
    oddities: tuple[Aspect, ...] = ()
    """The aspects of its extreme findings, which someone accepted all the same."""
    warnings: Mapping[str, float] = field(default_factory=dict)
    """How much it had of what some default rules warn about, by the rule's name."""
    approved: bool = False
    new_normal: bool = False
    terms: str = ""
    """A digest of the settings that decide what a summary means."""

    @property
    def trusted(self) -> bool:
        """Whether it was judged and found ordinary, so that it may widen the limits alone."""
        return self.source == "check" and not (self.oddities or self.approved)
