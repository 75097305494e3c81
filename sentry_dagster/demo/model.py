"""What the worked example did."""

from dataclasses import dataclass

from sentry_dagster.model.assessment import TableAssessment


@dataclass(frozen=True)
class Scene:
    """One Dagster run, and the state of the orders and the revenue after it."""

    title: str
    run_id: str
    success: bool
    materialized: tuple[str, ...]
    halted: tuple[str, ...]
    checks: dict[str, bool]
    assessment: TableAssessment
    revenue: str
    revenue_version: int


@dataclass(frozen=True)
class Demo:
    folder: str
    scenes: tuple[Scene, ...]
