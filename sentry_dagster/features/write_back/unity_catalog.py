"""Writes warnings to Unity Catalog as two tags.

The table's comment is left alone: people write it, and changing it is a Delta commit that can make
a write in progress fail.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from sentry_dagster.errors import ReadError, RefusedError
from sentry_dagster.features.write_back.model import Notice
from sentry_dagster.model.names import TableName
from sentry_dagster.model.spark_sql import literal, literals

if TYPE_CHECKING:
    from sentry_dagster.backends.capabilities import RunsSparkSql

_TAGS = ("sentry_impact", "sentry_warning")
_LONGEST_VALUE = 255
_KEYWORDS = {
    "VIEW": "VIEW",
    "METRIC_VIEW": "VIEW",
    "MATERIALIZED_VIEW": "MATERIALIZED VIEW",
    "STREAMING_TABLE": "STREAMING TABLE",
}


class UnityCatalogOutlet:
    def __init__(self, backend: "RunsSparkSql") -> None:
        self._backend = backend

    def show(self, entity: str, notices: Sequence[Notice]) -> bool:
        """Make a table show just these notices. False if there is no such table."""
        try:
            found = self._backend.describe(TableName(entity))
            if found:
                alter = f"ALTER {_KEYWORDS.get(found.kind, 'TABLE')} {found.name.sql}"
                self._backend.runner.write(f"{alter} {_tags(notices)}")
        except ReadError as error:
            if not getattr(error, "error_class", None):
                raise
            raise RefusedError(f"Cannot tag {entity}, which needs APPLY TAG: {error}") from None
        return found is not None


def _tags(notices: Sequence[Notice]) -> str:
    if not notices:
        return f"UNSET TAGS ({literals(_TAGS)})"
    text = " ".join(notice.text for notice in notices)
    if len(text) > _LONGEST_VALUE:
        text = f"{text[: _LONGEST_VALUE - 3]}..."
    values = zip(_TAGS, (notices[0].impact or "", text), strict=True)
    return f"SET TAGS ({', '.join(f'{literal(tag)} = {literal(value)}' for tag, value in values)})"
