"""What a diff is asked, and what it answers. docs/diff.md gives the meaning of each count."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from sentry_dagster.model.codec import FORMAT, dump
from sentry_dagster.model.load import LoadOptions, LoadSummary
from sentry_dagster.model.schema import SchemaChange, TableSchema
from sentry_dagster.model.snapshot import Snapshot

MASK = "***"
"""Stands in for the values of a masked column."""


@dataclass(frozen=True)
class Tolerance:
    """Two numbers are equal when they are within either bound."""

    abs: float = 0.0
    rel: float = 0.0


@dataclass(frozen=True)
class Scope:
    """The settings that decide what a profile counts.

    Two profiles can be compared only if their scopes are equal.
    """

    keys: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    where: str | None = None


@dataclass(frozen=True)
class DiffOptions:
    """How to compare. Columns go by the candidate's names, in any letter case.

    With no `keys`, the declared primary key is used, and with none the diff is keyless.
    """

    keys: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    where: str | None = None
    tolerance: Mapping[str, Tolerance] = field(default_factory=dict)
    renames: Mapping[str, str] = field(default_factory=dict)
    segment_by: tuple[str, ...] = ()
    sample_pct: float | None = None
    max_samples: int = 5
    masked: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    """Names in `ignore`, `tolerance` and `segment_by` that this table need not have."""
    key_salt: str = ""
    """If set, the profile's sample of keys is made with this salt and a one-way hash function."""
    load: LoadOptions | None = None
    """Set if the engine is also to summarise the load, which is the rows that differ."""

    @property
    def scope(self) -> Scope:
        return Scope(self.keys, self.ignore, self.where)

    def within(self, scope: Scope) -> "DiffOptions":
        """Return these options with the `keys`, `ignore` and `where` of that scope."""
        return replace(self, keys=scope.keys, ignore=scope.ignore, where=scope.where)


Violations = Mapping[int, tuple[int, int]]
"""One assertion's violations in a version: for each bucket, their count and a sum of hashes."""


@dataclass(frozen=True)
class ColumnProfile:
    nulls: int
    sum: str | None = None


@dataclass(frozen=True)
class KeySample:
    """The stored form of `diff.key_sample.KeyHashes`."""

    hasher: str
    """Identifies the hash function and the key's types. Only equal ones give comparable hashes."""
    limit: str
    hashes: str
    salt: str = ""


@dataclass(frozen=True)
class Profile:
    """What the ledger remembers of a version, so it can be compared after its files are gone.

    `digest` differs whenever the rows or the schema do, in whatever order the rows are stored.
    `rows` is None for a source of which only the schema is read.
    """

    schema: TableSchema
    scope: Scope
    digest: str
    rows: int | None = None
    key_columns: tuple[str, ...] = ()
    duplicate_keys: int = 0
    duplicate_rows: int = 0
    """Rows beyond the first of each repeated key or, with no key, of each repeated row."""
    null_keys: int = 0
    columns: Mapping[str, ColumnProfile] = field(default_factory=dict)
    key_sample: KeySample | None = field(default=None, compare=False, repr=False)
    """Its size depends on how the profile was reached, so it takes no part in equality."""

    def allows(self, table_rows: int | None) -> bool:
        """Whether this can be the profile of a version with that many rows, if that is known.

        A profile that was made under a `where` covers only some of the rows.
        """
        if self.rows is None or table_rows is None:
            return True
        return self.rows <= table_rows if self.scope.where else self.rows == table_rows

    violations: Mapping[str, Violations] = field(default_factory=dict, compare=False)
    """Those of the table's assertions that were counted, by the signature of each."""
    query_results: Mapping[str, str] = field(default_factory=dict, compare=False)
    """The result of each assertion's `query`, or a digest of it if values must stay hidden."""

    def asserted_as(self, other: "Profile") -> "Profile":
        """Return this profile with what assertions found in another one of the same data."""
        return replace(self, violations=other.violations, query_results=other.query_results)


@dataclass(frozen=True)
class RowCounts:
    """`base` and `candidate` are always exact. Under sampling the other four count the sample.

    The profile method estimates `added` and `removed`, and leaves `changed` and `unchanged` None.
    """

    base: int
    candidate: int
    added: int
    removed: int
    changed: int | None
    unchanged: int | None

    @property
    def differing(self) -> int:
        return self.added + self.removed + (self.changed or 0)


@dataclass(frozen=True)
class Counts:
    base: int = 0
    candidate: int = 0


@dataclass(frozen=True)
class Duplicates:
    base: int = 0
    candidate: int = 0
    new: int = 0


@dataclass(frozen=True)
class KeyChecks:
    columns: tuple[str, ...] = ()
    duplicate: Duplicates = Duplicates()
    null: Counts = Counts()
    examples: tuple[Mapping[str, str | None], ...] = ()
    """Some of the duplicated keys, new ones first."""
    segments: "tuple[Segment, ...]" = ()
    """Where the rows of the new duplicate keys are concentrated."""


@dataclass(frozen=True)
class Totals:
    """Decimal text, exact for integers and decimals. None where every value is NULL."""

    base: str | None
    candidate: str | None


@dataclass(frozen=True)
class FrequentChange:
    """A value that became another one in several rows."""

    before: str | None
    after: str | None
    rows: int


@dataclass(frozen=True)
class Pattern:
    """What every change to a column has in common.

    `by` is decimal text: the factor, the offset, or the time shift in seconds.
    """

    kind: Literal["factor", "offset", "time_shift", "case", "padding", "case_and_padding"]
    by: str | None = None


@dataclass(frozen=True)
class ColumnDiff:
    """`frequent` and `pattern` are left empty if the column's values must not be shown."""

    changed: int | None
    nulls: Counts
    sum: Totals | None = None
    frequent: tuple[FrequentChange, ...] = ()
    pattern: Pattern | None = None


@dataclass(frozen=True)
class Spread:
    """The columns in which no value stands out among many affected rows.

    They are `even` if `segment_by` names them, since smaller concentrations are then looked for.
    """

    columns: tuple[str, ...]
    even: bool


@dataclass(frozen=True)
class Segment:
    """A column value in which the change is concentrated.

    `share_pct` is its share of the affected rows, and `table_share_pct` its share of all rows.
    """

    column: str
    value: str | None
    affected: int
    share_pct: float
    table_share_pct: float | None = None


@dataclass(frozen=True)
class Partition:
    values: Mapping[str, str | None]
    affected: int


@dataclass(frozen=True)
class Sample:
    """One affected row, as text. For a changed row, only the columns that changed are included."""

    kind: Literal["added", "removed", "changed"]
    key: Mapping[str, str | None]
    before: Mapping[str, str | None] | None
    after: Mapping[str, str | None] | None


@dataclass(frozen=True)
class Diff:
    """The difference between two snapshots. `base` is None if the table is new.

    `rows` is None only for the method `schema`. `columns` has the columns that are on both sides.
    """

    method: Literal["keyed", "keyless", "profile", "schema"]
    base: Snapshot | None
    candidate: Snapshot
    rows: RowCounts | None
    moved: bool
    """Whether any row, total or column differs, even outside the sample."""
    sample_pct: float | None = None
    keys: KeyChecks = KeyChecks()
    duplicate_rows: Duplicates | None = None
    """For a table with no key only."""
    columns: Mapping[str, ColumnDiff] = field(default_factory=dict)
    schema: tuple[SchemaChange, ...] = ()
    segments: tuple[Segment, ...] = ()
    partitions: tuple[Partition, ...] = ()
    """The most affected storage partitions; `partition_count` says how many there are."""
    partition_count: int = 0
    samples: tuple[Sample, ...] = ()
    not_compared: Mapping[str, str] = field(default_factory=dict)
    """Each column whose values could not be compared, with the reason."""
    notes: tuple[str, ...] = ()
    spread: Spread | None = None

    @property
    def duplicate_segments(self) -> tuple[Segment, ...]:
        """Those of `keys.segments` that `segments` does not already name."""
        named = {(segment.column, segment.value) for segment in self.segments}
        return tuple(s for s in self.keys.segments if (s.column, s.value) not in named)

    def to_dict(self) -> dict[str, Any]:
        return {"format": FORMAT, **dump(self)}


@dataclass(frozen=True)
class Comparison:
    """A diff, and the profile of each side that it worked out on the way."""

    diff: Diff
    base: Profile | None
    candidate: Profile
    load: LoadSummary | None = None
    """None unless the options asked for it and every differing row was read."""
