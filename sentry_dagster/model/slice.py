"""A slice is the part of a table that one reader takes. docs/slices.md says how it is judged."""

from dataclasses import dataclass
from datetime import datetime, time

from sentry_dagster.model.text import listing


@dataclass(frozen=True)
class Partitions:
    """The rows whose `column` has one of the `values`, or lies in one of the time `windows`.

    A window includes its start and not its end. Its times are in the partitions' own time zone.
    """

    column: str
    values: tuple[str, ...] = ()
    windows: tuple[tuple[datetime, datetime], ...] = ()

    def __str__(self) -> str:
        spans = [f"from {_moment(start)} until {_moment(end)}" for start, end in self.windows]
        return f"{self.column} {listing(spans, 3) if spans else '= ' + listing([*self.values], 5)}"


@dataclass(frozen=True)
class Slice:
    """The rows that match every entry of `partitions`, in the `columns`. None means all columns."""

    partitions: tuple[Partitions, ...] = ()
    columns: tuple[str, ...] | None = None
    note: str | None = None
    """Why no narrower slice could be proven, for a reader that has to wait."""

    @property
    def is_whole(self) -> bool:
        return not self.partitions and self.columns is None

    def __str__(self) -> str:
        parts = list(map(str, self.partitions))
        if self.columns is not None:
            parts.append(f"columns {listing([*self.columns], 8)}" if self.columns else "no column")
        return "; ".join(parts) or "the whole table"


@dataclass(frozen=True)
class SliceVerdict:
    """Whether one slice of a held version may be read, and the readers that have asked for it."""

    id: str
    slice: str
    clear: bool
    reason: str
    readers: tuple[str, ...] = ()


def _moment(at: datetime) -> str:
    return f"{at:%Y-%m-%d}" if at.time() == time() else f"{at:%Y-%m-%d %H:%M}"
