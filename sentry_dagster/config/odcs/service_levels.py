"""Reads a table's `fresh_within` from a contract's service levels."""

import re
from datetime import timedelta
from typing import TYPE_CHECKING

from pydantic import TypeAdapter

from sentry_dagster.config.base import parse_duration
from sentry_dagster.config.odcs.file import ContractFile, Location, aliases, unknown_keys
from sentry_dagster.errors import ConfigError
from sentry_dagster.model.text import listing

if TYPE_CHECKING:
    from open_data_contract_standard.model import SchemaObject, ServiceLevelAgreementProperty

Skipped = tuple[str, Location, str]
"""The name of something that is not enforced, where it is written, and why."""

_LATENCY = ("latency", "ly", "freshness")
_FREQUENCY = ("frequency", "fy")
_PERIODS_ALLOWED = 1.5
"""A table that is loaded once in each period is late when half of another has passed."""
_SECONDS = {
    **dict.fromkeys(("s", "sec", "second"), 1),
    **dict.fromkeys(("m", "min", "minute"), 60),
    **dict.fromkeys(("h", "hr", "hour"), 3600),
    **dict.fromkeys(("d", "day"), 86400),
    **dict.fromkeys(("w", "wk", "week"), 7 * 86400),
    **dict.fromkeys(("mo", "month"), 31 * 86400),
    **dict.fromkeys(("y", "yr", "year"), 366 * 86400),
}


def longest_age(
    file: ContractFile, described: "SchemaObject"
) -> tuple[timedelta | None, list[Skipped]]:
    """Return how long the object may go without new rows, and its other service levels.

    The shortest latency decides. The frequency is used only if there is no latency.
    """
    levels = {
        ("slaProperties", number): level
        for number, level in enumerate(file.model.slaProperties or ())
        if _applies(file, described, level.element or file.model.slaDefaultElement or "")
    }
    skipped: list[Skipped] = [
        (key, (*at, key), why) for at, level in levels.items() for key, why in unknown_keys(level)
    ]
    ages: list[timedelta] = []
    for names, factor in ((_LATENCY, 1.0), (_FREQUENCY, _PERIODS_ALLOWED)):
        for at in [at for at in levels if (levels[at].property or "").lower() in names]:
            level = levels.pop(at)
            if age := _duration(level):
                ages.append(age * factor)
            else:
                why = "its value is not a length of time, like `value: 26` with `unit: h`."
                skipped.append((level.property or "", at, why))
        if ages:
            break
    if others := list(dict.fromkeys(level.property or "?" for level in levels.values())):
        why = "of the service levels, only the latency or else the frequency is enforced."
        skipped.append((listing(others, len(others)), min(levels), why))
    return min(ages, default=None), skipped


def _applies(file: ContractFile, described: "SchemaObject", elements: str) -> bool:
    """Whether a service level is for this object. It is for all, unless it names some."""
    owners = {
        name
        for element in elements.lower().split(",")
        for name in (*re.split(r"[./]", element.strip())[:2], element.strip().rpartition(".")[0])
    }
    named = [each for each in file.objects if aliases(each) & owners]
    return not named or any(each is described for each in named)


def _duration(level: "ServiceLevelAgreementProperty") -> timedelta | None:
    """Read a number with its unit, a text like `26h`, or an ISO 8601 duration like `PT26H`."""
    text = f"{level.value}{level.unit or ''}".replace(" ", "")
    try:
        if found := re.fullmatch(r"([\d.]+)([a-z]|[a-z]{2,}?)(?:(?<=[a-z]{2})s)?", text.lower()):
            seconds = float(found[1]) * _SECONDS[found[2]]
        elif text.startswith("P"):
            seconds = TypeAdapter(timedelta).validate_python(text).total_seconds()
        else:
            return None
        return parse_duration(f"{seconds:f}")
    except (ValueError, KeyError, ConfigError):
        return None
