"""A contract, which is the schemas of many tables, and the drift from one."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from sentry_dagster.model.codec import dump
from sentry_dagster.model.exact_name import ExactName
from sentry_dagster.model.schema import SchemaChange, Severity, TableSchema


@dataclass(frozen=True)
class Contract:
    """The schemas of a set of tables: all those in `schemas`, or a project's protected tables."""

    database_type: str
    tables: Mapping[ExactName, TableSchema]
    schemas: tuple[str, ...] = ()
    scope: Literal["schemas", "tables"] = "schemas"
    coarse: bool = False
    """Whether it was read from a driftbrake lock file, which omits some of the details compared
    here.
    """


@dataclass(frozen=True)
class ContractDrift:
    """How `actual` differs from `expected`. `tables` lists only the tables that changed."""

    expected: str
    actual: str
    compared: int
    tables: Mapping[str, tuple[SchemaChange, ...]]
    notes: tuple[str, ...] = ()

    def count(self, severity: Severity) -> int:
        return sum(c.severity is severity for changes in self.tables.values() for c in changes)

    @property
    def severity(self) -> Severity | None:
        """The worst of any change."""
        return next((severity for severity in reversed(Severity) if self.count(severity)), None)

    def reaches(self, threshold: Severity) -> bool:
        return self.severity is not None and self.severity.rank >= threshold.rank

    def to_dict(self) -> dict[str, Any]:
        return {
            "expected": self.expected,
            "actual": self.actual,
            "severity": self.severity,
            "compared": self.compared,
            "counts": {severity.value: self.count(severity) for severity in reversed(Severity)},
            "changes": [
                {"table": table, **dump(change)}
                for table, changes in self.tables.items()
                for change in changes
            ],
            "notes": list(self.notes),
        }
