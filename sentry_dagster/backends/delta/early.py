"""Finds the files that may have dates so early that their calendar matters, from the log alone."""

from collections.abc import Iterable
from datetime import date
from typing import Any

from sentry_dagster.backends.delta.files import DataFile, Files
from sentry_dagster.backends.local.calendars import FIRST_SAFE
from sentry_dagster.diff.types import nested_types
from sentry_dagster.model.schema import Column


def maybe_early(files: Files, columns: Iterable[Column]) -> set[DataFile]:
    """Return the files whose statistics do not rule out an early value in these stored columns."""
    found = set()
    for column in columns:
        times = [(r, kind.name) for r, kind in nested_types(column.type) if kind.name in FIRST_SAFE]
        if not times:
            continue
        lows, nulls = (files.field(group, column.name) for group in ("min", "null_count"))
        for route, kind in times:
            for file, low, null in zip(files.all, lows, nulls, strict=True):
                least = _at(low, route)
                late = isinstance(least, date) and least.year > FIRST_SAFE[kind].year
                if not late and (file.rows is None or _at(null, route) != file.rows):
                    found.add(file)
    return found


def _at(statistic: Any, route: tuple[str, ...]) -> Any:
    """Return the statistic of a nested field. What is inside an array or a map has none."""
    for name in route:
        statistic = statistic.get(name) if isinstance(statistic, dict) else None
    return statistic
