"""What `plan` and `apply` need from an engine."""

from typing import Protocol

from sentry_dagster.features.declared.model import Refusal, Step, TableState
from sentry_dagster.model.names import TableName


class Catalog(Protocol):
    note: str | None
    """A note for the plan's report on how this engine runs the steps, if one is needed."""

    def read(self, table: TableName) -> TableState | None:
        """Return a table's definition, or None if it does not exist. Raise `ReadError` if
        unreadable.
        """

    def refusal(self, step: Step, start: TableState) -> Refusal | None:
        """Return why this engine cannot run a step, or None. This is asked before any step runs."""

    def run(self, step: Step, wanted: TableState) -> None:
        """Run one step without retrying it, and raise a `SentryError` if it fails."""
