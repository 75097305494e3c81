"""Reads dates and times that Spark wrote in its legacy calendar, which is Julian before 1582.

Spark marks such a Parquet file in its footer. Converting its values to today's calendar, so that
each keeps its year, month and day, is called rebasing.
"""

import glob
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date
from typing import Literal

from sentry_dagster.backends.local.nested import rebuilt
from sentry_dagster.backends.local.session import Session
from sentry_dagster.diff.duckdb.spelling import literal
from sentry_dagster.diff.types import nested_types, parts_of
from sentry_dagster.model.schema import DataType

FIRST_SAFE = {
    "date": date(1582, 10, 15),
    "timestamp": date(1900, 1, 1),
    "timestamp_ntz": date(1900, 1, 1),
}
"""For each type, the day from which the calendars agree. Until 1900, time zones differ too."""
LEGACY_CALENDAR = "Spark's legacy calendar"
"""The words by which a refusal is told from DuckDB's own errors."""

_PREFIX = "org.apache.spark."
_UTC = re.compile(r"(Etc/)?(UTC|UCT|GMT|Zulu|Universal)|Z|(UTC|GMT)?[+-]00:?00")
_JULIAN_MARCH_OF_YEAR_0 = -719_470
_JULIAN_CENTURY = 36_525

Treatment = Literal["keep", "rebase", "refuse"]


@dataclass(frozen=True)
class Calendar:
    """What to do with the early values of each type in a file."""

    date: Treatment = "keep"
    timestamp: Treatment = "keep"
    timestamp_ntz: Treatment = "keep"


GREGORIAN = Calendar()


def legacy_files(session: Session, addresses: Iterable[str], widened: bool) -> dict[str, Calendar]:
    """Read the footers of some files, and return the calendar of each one that is not Gregorian.

    `widened` says that some column is read as another type of time than its files have.
    """
    marks: dict[str, dict[str, str]] = {}
    for file, key, value in session.rows(
        f"SELECT file_name, key::VARCHAR, value::VARCHAR FROM parquet_kv_metadata("
        f"{_listed(addresses)}) WHERE starts_with(key::VARCHAR, '{_PREFIX}')"
        f" AND NOT starts_with(key::VARCHAR, '{_PREFIX}sql.')"
    ):
        marks.setdefault(file, {})[key.removeprefix(_PREFIX)] = value
    if not (legacy := [file for file, own in marks.items() if any(_legacy(own))]):
        return {}
    calendars = {
        file: _calendar(marks[file], int96, local, widened)
        for file, int96, local in session.rows(
            "SELECT file_name, bool_or(type = 'INT96'),"
            " bool_or(logical_type LIKE 'TimestampType(isAdjustedToUTC=0%')"
            f" FROM parquet_schema({_listed(legacy)}) GROUP BY file_name"
        )
    }
    return {file: calendar for file, calendar in calendars.items() if calendar != GREGORIAN}


def _listed(addresses: Iterable[str]) -> str:
    return f"[{', '.join(literal(glob.escape(address)) for address in addresses)}]"


def _legacy(marks: Mapping[str, str]) -> tuple[bool, bool]:
    """Say whether a file's dates and INT64 times are legacy, and whether its INT96 times are."""
    found = re.match(r"(\d+)\.(\d+)", marks.get("version", ""))
    version = (int(found[1]), int(found[2])) if found else (3, 1)
    return "legacyDateTime" in marks or version < (3, 0), "legacyINT96" in marks or version < (3, 1)


def _calendar(marks: Mapping[str, str], int96: bool, local: bool, widened: bool) -> Calendar:
    """Decide how to read a marked file that may have `int96` times, and `local` ones of no zone.

    Outside UTC, rebasing a time needs Java's old time zone rules, so it is refused. Spark never
    rebases a local time, but DuckDB gives INT96 that type too, so a file with both is refused.
    """
    legacy_dates, legacy_int96 = _legacy(marks)
    dates: Treatment = "rebase" if legacy_dates else "keep"
    if widened:
        return Calendar(dates, "refuse", "refuse")
    if not (legacy_int96 if int96 else legacy_dates):
        return Calendar(dates)
    times: Treatment = "rebase" if _UTC.fullmatch(marks.get("timeZone", "")) else "refuse"
    if not int96:
        return Calendar(dates, times)
    return Calendar(dates, times, "refuse" if local else times)


def refusing(calendars: Iterable[Calendar]) -> Calendar:
    """Return a calendar that refuses every value which one of these would not keep."""
    changed = {name for c in calendars for name in FIRST_SAFE if getattr(c, name) != "keep"}
    treatments: dict[str, Treatment] = dict.fromkeys(changed, "refuse")
    return Calendar(**treatments)


def rebased(sql: str, kind: DataType, calendar: Calendar, column: str, depth: int = 0) -> str:
    """Return a value of `column` in today's calendar. Reading a refused value fails the query."""
    if all(getattr(calendar, inner.name, "keep") == "keep" for _, inner in nested_types(kind)):
        return sql
    if kind.name in FIRST_SAFE:
        return _rebased_time(sql, kind.name, getattr(calendar, kind.name), column)
    kinds = list(parts_of(kind).values())

    def convert(part: str, place: int) -> str:
        return rebased(part, kinds[place], calendar, column, depth + 1)

    return rebuilt(sql, kind, f"legacy{depth}", convert)


def _rebased_time(sql: str, kind: str, treatment: Treatment, column: str) -> str:
    day = f"CAST({sql} AS DATE)"
    if treatment == "refuse":
        message = (
            f"'{column}' has a value before {FIRST_SAFE[kind].year} in {LEGACY_CALENDAR}, "
            "which cannot be converted exactly here. Use the databricks or spark backend, or write "
            "the table again with Spark's rebase modes set to CORRECTED."
        )
        early = f"{day} < DATE '{FIRST_SAFE[kind]}'"
        return f"CASE WHEN {early} THEN error({literal(message)}) ELSE {sql} END"
    # The calendars drift apart by a day at the end of February in three centuries out of four.
    days = f"{day} - DATE '1970-01-01' - ({_JULIAN_MARCH_OF_YEAR_0})"
    centuries = f"floor(({days}) / {_JULIAN_CENTURY})"
    shift = f"CAST(2 - {centuries} + floor({centuries} / 4) AS INTEGER)"
    shift = shift if kind == "date" else f"to_hours(24 * {shift})"
    return f"CASE WHEN {day} < DATE '{FIRST_SAFE['date']}' THEN {sql} + {shift} ELSE {sql} END"
