"""What `doctor` tried, and how each try went."""

from dataclasses import dataclass
from typing import Any, Literal

from sentry_dagster.model.codec import FORMAT, dump

Health = Literal["ok", "warn", "fail"]
"""With `fail` tables cannot be assessed as configured. With `warn` some other feature suffers."""


@dataclass(frozen=True)
class Probe:
    """`fix` holds the SQL statements that would put it right."""

    subject: str
    name: str
    health: Health
    detail: str
    fix: tuple[str, ...] = ()


@dataclass(frozen=True)
class Diagnosis:
    probes: tuple[Probe, ...]

    @property
    def failed(self) -> bool:
        return any(probe.health == "fail" for probe in self.probes)

    def to_dict(self) -> dict[str, Any]:
        return {"format": FORMAT, "failed": self.failed, **dump(self)}
