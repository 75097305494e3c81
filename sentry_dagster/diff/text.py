"""Formats cell values for a report. Values are never compared in this form."""

import json
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from decimal import Decimal

from sentry_dagster.diff.plan import SidePlan
from sentry_dagster.model.diff import MASK
from sentry_dagster.model.schema import Column

_LONGEST = 1000


def to_text(value: object) -> str | None:
    """Format a value that a driver returned.

    Nested values become JSON, timestamps are shown in UTC, and long text is cut.
    """
    if value is None:
        return None
    plain = _plain(value)
    text = plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False)
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}…"


def cells(side: SidePlan, row: Iterable[tuple[Column, object]]) -> dict[str, str | None]:
    """Values by column name, with `MASK` for those of masked columns."""
    return {c.name: MASK if side.is_masked(c) else to_text(value) for c, value in row}


def _plain(value: object) -> object:
    match value:
        case None | str() | int() | float():
            return value
        case Decimal():
            return f"{value:f}"
        case bytes() | bytearray():
            return f"0x{value.hex()}"
        case datetime() if value.tzinfo:
            return str(value.astimezone(UTC))
        case Mapping():
            return {to_text(key): _plain(inner) for key, inner in value.items()}
        case list() | tuple():
            return [_plain(inner) for inner in value]
    return str(value)
