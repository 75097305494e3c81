"""What `plan` and `apply` need from an engine."""

from typing import Protocol

from sentry_dagster.features.declared.model import Refusal, Step, TableState
from sentry_dagster.model.names import TableName


class Catalog(Protocol):
    note: str | None
    """What a reader of the plan should know of how its steps are run."""

    def read(self, table: TableName) -> TableState | None:
        """None means surely absent. What cannot be read is a `ReadError`."""

    def refusal(self, step: Step, start: TableState) -> Refusal | None:
        """Why this engine cannot take a step, asked before any is taken."""

    def run(self, step: Step, wanted: TableState) -> None:
        """Take one step, once. A failure is a `SentryError`."""
