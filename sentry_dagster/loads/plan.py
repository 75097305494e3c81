"""Which columns a summary covers, and the part that each one plays."""

import re
from dataclasses import dataclass
from functools import cached_property

from sentry_dagster.diff.plan import SidePlan
from sentry_dagster.diff.types import is_numeric, is_time
from sentry_dagster.errors import ConfigError, suggest
from sentry_dagster.model.load import ColumnKind, LoadOptions
from sentry_dagster.model.schema import Column

_MOST_SEGMENT_COLUMNS = 5
_MOST_MEASURES = 8
_TEXTS = ("string", "varchar", "char", "uuid", "boolean")

_IDENTIFIER = {"id", "sk", "key", "pk", "fk", "uuid", "guid", "seq"}
_CALENDAR = {"year", "yr", "quarter", "month", "mnth", "week", "day", "weekday", "dow", "season"}
_CALENDAR |= {"hour", "hr"}
_REWRITTEN = {"updated", "update", "modified", "changed", "refreshed"}
_AUDIT = {"loaded", "load", "ingested", "ingestion", "inserted", "synced", "extracted", "etl"}
_AUDIT |= {"processed", "batch", "run", "dbt", "dw", "dwh"}
_NOT_THE_EVENT = {"birth", "dob", "birthday", "birthdate", "born", "due", "expires", "expiry"}
_NOT_THE_EVENT |= {"expiration", "end", "ended", "to", "until", "deleted", "closed", "cancelled"}
_NOT_THE_EVENT |= {"last"}
_LATER = {"ship", "shipped", "shipdate", "delivered", "delivery", "paid", "returned", "completed"}


def words(name: str) -> list[str]:
    """The lower-case words of a name in snake case or camel case."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name)]


def is_identifier(name: str) -> bool:
    """Whether a column names things, so that the size of its numbers means little."""
    return bool(_IDENTIFIER.intersection(words(name)[-1:]))


def is_calendar(name: str) -> bool:
    """Whether a column is a part of a date, like `order_month`, and so moves with the calendar."""
    return bool(_CALENDAR.intersection(words(name))) and "per" not in words(name)


def is_audit(name: str) -> bool:
    """Whether a column records when or by which run a row was written."""
    return name.startswith("_") or bool((_AUDIT | _REWRITTEN).intersection(words(name)))


def kind_of(column: Column) -> ColumnKind:
    if is_numeric(column.type):
        return "number"
    return "time" if is_time(column.type) else "text" if column.type.name in _TEXTS else "other"


@dataclass(frozen=True)
class LoadPlan:
    """The options resolved against the candidate's schema."""

    side: SidePlan
    options: LoadOptions

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        """Those that are summarised. A key of one column says nothing about a load's quality."""
        if not self.options.columns:
            return ()
        for name in self.options.skip:
            if not (self.side.find(name) or name in self.side.options.optional):
                advice = suggest(name, [column.name for column in self.side.schema.columns])
                raise ConfigError(f"learn.skip: there is no column '{name}'. {advice}")
        skipped = [*filter(None, map(self.side.find, self.options.skip))]
        left_out = {
            c.name for c in (*skipped, *(self.side.keys if len(self.side.keys) == 1 else ()))
        }
        return tuple(column for column in self.side.columns if column.name not in left_out)

    @cached_property
    def event_time(self) -> Column | None:
        """The column that is named, or else the likeliest by partitioning, name and order."""
        times = [column for column in self.side.schema.columns if kind_of(column) == "time"]
        if name := self.options.event_time:
            if (column := self.side.find(name)) in times:
                return column
            if name not in self.side.options.optional:
                advice = suggest(name, [c.name for c in times]) if times else "Remove the setting."
                raise ConfigError(f"event_time: there is no date or timestamp '{name}'. {advice}")
        partitions = self.side.schema.partition_by
        usable = [
            column
            for column in times
            if column in self.side.columns
            and not self.side.is_masked(column)
            and not (_NOT_THE_EVENT | _REWRITTEN).intersection(words(column.name))
        ]

        def rank(column: Column) -> tuple[bool, ...]:
            later = bool(_LATER.intersection(words(column.name)))
            return is_audit(column.name), column.name not in partitions, later

        return min(usable, key=rank, default=None)

    @cached_property
    def segment_columns(self) -> tuple[Column, ...]:
        """The columns within whose frequent values the numbers are summarised again."""
        side = self.side
        named = [side.find(name) for name in (*side.options.segment_by, *side.schema.partition_by)]
        texts = [column for column in self.columns if kind_of(column) == "text"]
        usable = (c for c in (*named, *texts) if c and c in self.columns and kind_of(c) != "time")
        return tuple(dict.fromkeys(usable))[:_MOST_SEGMENT_COLUMNS]

    @cached_property
    def measures(self) -> tuple[Column, ...]:
        numbers = (column for column in self.columns if kind_of(column) == "number")
        plain = (c for c in numbers if not (is_identifier(c.name) or is_calendar(c.name)))
        return tuple(column for column in plain if not self.hides(column))[:_MOST_MEASURES]

    @cached_property
    def content(self) -> tuple[Column, ...]:
        """The columns that a row keeps when it is loaded again under another key."""
        others = (column for column in self.columns if column not in self.side.keys)
        return tuple(c for c in others if kind_of(c) != "other" and not is_audit(c.name))

    def hides(self, column: Column) -> bool:
        """Whether the column's values must stay out of reports and of the ledger."""
        return not self.side.options.max_samples or self.side.is_masked(column)
