"""DuckDB expressions that read a cell's text as a number, a time or a boolean, or else give NULL.

Numbers and dates each have two conventions, under which the same text can mean different things.
"""

from collections.abc import Callable
from dataclasses import dataclass

from sentry_dagster.diff.duckdb.spelling import literal

_SPACES = " \u00a0\u202f\u2009"
_CLOCK = r"(?:[ T,]+(\d{1,2}:\d\d.*))?$"
_MONTHS_BY_NAME = [
    spelling.replace("%b", month).replace("%y", year)
    for year in ("%y", "%Y")
    for month in ("%b", "%B")
    for spelling in ("%d %b %y", "%b %d %y", "%a %d %b %y", "%A %b %d %y", "%A %d %b %y")
]
_BOOLEANS = {True: ("true", "t", "yes", "y", "1"), False: ("false", "f", "no", "n", "0")}


@dataclass(frozen=True)
class Family:
    """A kind of value. `setting` is the field of `CsvStyle` that chooses one of `conventions`."""

    noun: str
    read: Callable[[str, str], str]
    """Takes the SQL of a trimmed cell, and a convention."""
    setting: str = ""
    conventions: tuple[str, ...] = ("",)


def _number(cell: str, mark: str) -> str:
    """Give the number as text like `-1234.5`, which loses no digit."""
    group = f"[{',' if mark == '.' else '.'}'’{_SPACES}]"
    fraction, indian = (r"(\.\d+)?", r"|[1-9]\d?(,\d\d)+,\d{3}") if mark == "." else ("", "")
    whole = rf"(\d+|[1-9]\d{{0,2}}({group}\d{{3}})+{indian})"
    digits = rf"[+-]?({whole}(\{mark}\d*)?|\{mark}\d+)(e[+-]?\d+)?|[+-]?(nan|inf|infinity)"
    # Accountants write a negative number in parentheses, and some systems end it with its sign.
    signed = rf"regexp_replace(replace(lower({cell}), '−', '-'), '^\((.*)\)$|^(.*)-$', '-\1\2')"
    plain = f"replace(regexp_replace({signed}, {literal(group)}, '', 'g'), ',', '.')"
    return (
        rf"CASE WHEN regexp_full_match({cell}, '-?\d+{fraction}')"
        f" THEN {cell} WHEN regexp_full_match({signed}, {literal(digits)}) THEN {plain} END"
    )


def _time(cell: str, order: str) -> str:
    """Give the instant. A time with no zone is taken as UTC, and `1.2.2026` is always day first."""
    day = f"regexp_replace({cell}, {literal(_CLOCK)}, '')"
    day = f"trim(regexp_replace({day}, '[-/., ]+', ' ', 'g'))"
    first = "%d %m" if order == "dmy" else "%m %d"

    def parsed(*spellings: str) -> str:
        return f"try_strptime({day}, [{', '.join(map(literal, spellings))}])"

    date = (
        rf"CASE WHEN regexp_matches({cell}, '^\d{{4}}[-/.]') THEN {parsed('%Y %m %d', '%Y %b %d')}"
        rf" WHEN regexp_matches({cell}, '^\d{{8}}\b') THEN {parsed('%Y%m%d')}"
        rf" WHEN regexp_matches({cell}, '^\d+\. ?\d+\.') THEN {parsed('%d %m %y', '%d %m %Y')}"
        f" ELSE {parsed(f'{first} %y', f'{first} %Y', *_MONTHS_BY_NAME)} END"
    )
    clock = f"upper(regexp_extract({cell}, {literal(_CLOCK)}, 1))"
    twelve = "['%I:%M %p', '%I:%M:%S %p', '%I:%M:%S.%f %p']"
    clock = (
        f"CASE WHEN {clock} LIKE '%M' THEN try_strptime("
        f"regexp_replace({clock}, '[{_SPACES}]*([AP]M)', ' \\1'), {twelve})::TIME::VARCHAR"
        f" ELSE regexp_replace(replace({clock}, ',', '.'), ' ([+-])', '\\1') END"
    )
    iso = rf"CASE WHEN regexp_matches({cell}, '(?i)^\d{{4}}-|^-?infinity$') THEN {cell} END"
    other = f"trim(({date})::DATE || ' ' || {clock})"
    return f"coalesce(TRY_CAST({iso} AS TIMESTAMPTZ), TRY_CAST({other} AS TIMESTAMPTZ))"


def _boolean(cell: str, _: str) -> str:
    cases = (f"WHEN lower({cell}) IN {words} THEN {value}" for value, words in _BOOLEANS.items())
    return f"CASE {' '.join(cases)} END"


def _bytes(cell: str, _: str) -> str:
    digits = rf"regexp_replace({cell}, '^(0x|\\x)', '')"
    return f"CASE WHEN regexp_full_match({digits}, '([[:xdigit:]]{{2}})*') THEN unhex({digits}) END"


NUMBER = Family("a number", _number, "decimal", (".", ","))
TIME = Family("a date or a time", _time, "dates", ("dmy", "mdy"))
BOOLEAN = Family("true or false", _boolean)
BYTES = Family("bytes in hex digits", _bytes)
