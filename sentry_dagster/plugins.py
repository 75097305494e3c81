"""The interfaces through which features take part in a check.

The core may not import a feature, so it calls these Protocols instead. `wiring.py` supplies the
implementations, and a `Project` cannot be made without them.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from sentry_dagster.model.assessment import TableAssessment
    from sentry_dagster.model.names import TableName
    from sentry_dagster.model.schema import SchemaChange, TableSchema
    from sentry_dagster.project import Project


class Contracts(Protocol):
    """Reads contracts. It is called only for a table whose settings name one."""

    def drift(
        self, project: "Project", table: "TableName", schema: "TableSchema"
    ) -> "tuple[SchemaChange, ...]":
        """List the ways in which `schema` differs from the table's contract.

        A contract that cannot be read raises `ConfigError`; it never counts as met.
        """

    def digest(self, project: "Project", reference: str) -> str:
        """Return a digest that changes when the contract, or how it is graded, is edited.

        `reference` is the value of a table's `contract` setting. No table is read.
        """


class CheckListener(Protocol):
    """Is given a live table's assessment after each check, approval and publication.

    The same assessment may be given many times. A listener must not raise, because the verdict
    is already recorded and nothing that a listener does may change it. A step's gate skips the
    check of an accepted version, unless the table has notices of a hold or notices to send.
    """

    def __call__(self, project: "Project", assessment: "TableAssessment") -> None: ...


@dataclass(frozen=True)
class Plugins:
    """Everything that the core needs from features."""

    contracts: Contracts
    after_check: tuple[CheckListener, ...]
