"""The table of schema changes that the reports of contracts and of declared tables share."""

from collections.abc import Sequence

from sentry_dagster.model.schema import SchemaChange
from sentry_dagster.reports.diff import SEVERITY_TONES
from sentry_dagster.reports.document import Code, Strong, Table, Text


def change_table(changes: Sequence[SchemaChange], heading: str = "What happened") -> Table:
    """Tabulate schema changes, with each one's kind spelled as `contracts.overrides` takes it."""
    rows: list[list[Text]] = [
        [Strong(c.severity.value, SEVERITY_TONES[c.severity]), Code(c.kind), c.description]
        for c in changes
    ]
    return Table(["Severity", "Change", heading], rows)
