"""The `sensors:` section."""

from datetime import timedelta
from typing import Annotated
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AfterValidator, Field, SecretStr, field_validator

from sentry_dagster.config.base import Duration, LocalPath, Names, PathText, Settings, problem

_LONGEST_BUDGET = timedelta(seconds=25)


def _positive(duration: timedelta) -> timedelta:
    if not duration:
        raise problem("should be longer than 0. Write it like 30s or 5m.")
    return duration


def _full_name(ref: str) -> str:
    if not ref or not ref.isprintable() or set(ref) & set(" :~^\\") or ref.startswith("-"):
        raise problem(f"{ref!r} is not a git ref. Write it like feature/* or refs/pull/*/head.")
    return ref if ref.startswith("refs/") else f"refs/heads/{ref}"


Interval = Annotated[Duration, AfterValidator(_positive)]


class DriftSettings(Settings):
    """The sensor that checks a table when it has new data. `watch` reads these too."""

    enabled: bool | None = Field(None, description="Default: on, unless a table is on Databricks.")
    interval: Interval = Field(timedelta(seconds=30), description="Between ticks.")
    costly_interval: Interval = Field(
        timedelta(hours=1),
        description="The `check_interval` of a table that has none, if looking at it wakes a "
        "warehouse or reads its rows.",
    )
    max_wait: Interval = Field(timedelta(hours=2), description="For a run that writes the table.")
    max_tables: int = Field(50, ge=1, description="In one run.")
    max_runs: int = Field(4, ge=1, description="Queued or running at once.")


class LineageSensorSettings(Settings):
    """The sensor that keeps a copy of the lineage, and says what changed in it."""

    enabled: bool | None = Field(None, description="Default: on, unless read from Databricks.")
    interval: Interval = Field(timedelta(hours=6), description="Between readings of a catalog.")
    show: bool = Field(True, description="Show consumers outside Dagster in the asset graph.")


class GitSettings(Settings):
    """The sensor that reviews a branch or pull request when it moves."""

    enabled: bool | None = Field(None, description="Default: on, if `refs` is set.")
    interval: Interval = Field(timedelta(seconds=60), description="Between ticks.")
    refs: Names = Field((), description="Branches or full ref names. Globs are allowed.")
    base: str = Field("refs/heads/main", description="The branch that production is built from.")
    remote: SecretStr | None = Field(None, description="A name or URL. Default: local branches.")
    repository: LocalPath | None = Field(
        None, description="The checkout or, with a URL as `remote`, the folder to fetch into."
    )
    folder: PathText | None = Field(None, description="Of sentry.yml, in the repository.")
    wait_for_build: Interval = Field(timedelta(hours=6), description="After a ref moves.")

    @field_validator("refs")
    @classmethod
    def _full_names(cls, refs: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(map(_full_name, refs))

    @field_validator("base")
    @classmethod
    def _one_ref(cls, base: str) -> str:
        if set(base) & set("*?["):
            raise problem("should name one branch, like main.")
        return _full_name(base)


class ScheduleSettings(Settings):
    """Checks of every protected table at fixed times."""

    cron: str | None = Field(None, description='Like "0 6 * * *". Default: no schedule.')
    timezone: str = "UTC"

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise problem(f"unknown time zone '{name}'. Write it like Europe/Paris.") from None
        return name


class SensorSettings(Settings):
    """What starts checks and reviews. `enabled` is a sensor's state until it is toggled."""

    time_budget: Interval = Field(
        timedelta(seconds=15), description="After this long a tick leaves the rest to the next."
    )
    drift: DriftSettings = Field(default_factory=DriftSettings)
    lineage: LineageSensorSettings = Field(default_factory=LineageSensorSettings)
    git: GitSettings = Field(default_factory=GitSettings)
    schedule: ScheduleSettings = Field(default_factory=ScheduleSettings)
    status_asset: str = Field(
        "sentry_status",
        pattern=r"^[A-Za-z0-9_-]*$",
        description="The key of the asset that lists what is held. Empty for none.",
    )

    @field_validator("time_budget")
    @classmethod
    def _within_a_tick(cls, budget: timedelta) -> timedelta:
        if budget > _LONGEST_BUDGET:
            raise problem(
                f"should be at most {_LONGEST_BUDGET.seconds}s: the last table of a tick may take "
                "as long again, and Dagster fails a tick at 60s."
            )
        return budget
