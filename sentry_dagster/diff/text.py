"""Formats cell values for a report. Values are never compared in this form."""

import json
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from decimal import Decimal

from sentry_dagster.diff.plan import SidePlan
from sentry_dagster.model.diff import MASK
from sentry_dagster.model.excerpt import LONGEST, Excerpt
from sentry_dagster.model.schema import Column


def to_text(value: object) -> str | None:
    """Format a value that a driver returned.

    Nested values become JSON, timestamps are shown in UTC, and long text is cut.
    """
    return None if value is None else str(_excerpt(value).cut(LONGEST))


def cells(side: SidePlan, row: Iterable[tuple[Column, object]]) -> dict[str, str | None]:
    """Values by column name, with `MASK` for those of masked columns."""
    return {c.name: MASK if side.is_masked(c) else to_text(value) for c, value in row}


def uncut_cells(side: SidePlan, row: Iterable[tuple[Column, object]]) -> dict[str, Excerpt | None]:
    """Like `cells`, for a caller that chooses which part of a long value to show."""
    shown = ((column.name, MASK if side.is_masked(column) else value) for column, value in row)
    return {name: None if value is None else _excerpt(value) for name, value in shown}


def _excerpt(value: object) -> Excerpt:
    plain = _plain(value)
    text = plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False)
    # A warehouse sends just one character more than is shown, however long the value is.
    return Excerpt(text, None if len(text) == LONGEST + 1 else len(text))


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
