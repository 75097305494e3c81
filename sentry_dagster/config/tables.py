"""One entry of `tables:`, or the `defaults:` block."""

from datetime import timedelta
from string import Formatter
from typing import Annotated, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PrivateAttr, model_validator

from sentry_dagster.config.assertions import Assertion
from sentry_dagster.config.backends import BackendSettings
from sentry_dagster.config.base import Duration, Names, PathText, PathTexts, Settings, Size, problem
from sentry_dagster.config.freshness import FreshWithin
from sentry_dagster.errors import ConfigError, suggest
from sentry_dagster.model.diff import DiffOptions, Tolerance
from sentry_dagster.model.load import Sensitivity
from sentry_dagster.model.names import TableName
from sentry_dagster.model.verdict import Mode

_PLACES = ("catalog", "schema", "table", "pr")


def _known_places(pattern: str) -> str:
    for _, place, spec, conversion in Formatter().parse(pattern):
        if place is not None and (place not in _PLACES or spec or conversion):
            raise problem(f"unknown placeholder '{{{place}}}'. {suggest(place, _PLACES)}")
    return pattern


NamePattern = Annotated[PathText, AfterValidator(_known_places)]
SamplePct = Annotated[float, Field(gt=0, le=100)]
MaxSamples = Annotated[int, Field(ge=0, le=1000)]


def fill_pattern(pattern: str, table: TableName, pr: str | None = None) -> TableName:
    """The name that a pattern gives for a table. No value can add a part to the name."""
    if pr is None and "{pr}" in pattern:
        raise ConfigError(
            f"The candidate of {table} is '{pattern}', which needs a pull request. "
            "Give --pr N, or name the table with --candidate."
        )
    catalog, schema, name = ("", "", *table.parts)[-3:]
    values = {"catalog": catalog, "schema": schema, "table": name, "pr": pr}
    return TableName.of(*filter(None, (part.format(**values) for part in TableName(pattern).parts)))


class ToleranceSettings(Settings):
    abs: float = Field(0, ge=0)
    rel: float = Field(0, ge=0)


class LearnSettings(Settings):
    """How a table's loads are judged against its history."""

    sensitivity: Sensitivity = "normal"
    skip: Names = Field((), description="Columns that are neither learned nor judged.")


class TableSettings(Settings):
    """How one table is compared, watched and gated."""

    aliases: ClassVar[dict[str, str]] = {"key": "keys"}

    keys: Names = ()
    segment_by: Names = ()
    ignore: Names = ()
    tolerance: dict[
        str,
        Annotated[
            ToleranceSettings,
            BeforeValidator(
                lambda value: {"abs": value} if isinstance(value, str | float | int) else value,
                json_schema_input_type=ToleranceSettings | float,
            ),
        ],
    ] = {}
    renames: dict[str, str] = {}
    where: str | None = None
    full_refresh: bool = False
    sample_pct: SamplePct | None = None
    max_samples: MaxSamples = 5
    size_ceiling: Size | None = Field(None, description="Larger tables get `above_ceiling`.")
    above_ceiling: Literal["sample", "profile"] = "sample"
    assertions: tuple[Assertion, ...] = Field((), alias="assert", description="What must be true.")

    event_time: str | None = Field(None, description="Default: found by type and name.")
    learn: bool | LearnSettings = Field(True, description="`false` turns learning off.")
    purge: str | None = Field(None, description="A condition on rows whose removal is expected.")

    mode: Mode = "enforce"
    hold: Literal["table", "affected"] = Field(
        "table", description="Whether a hold halts every reader, or only those that are hurt."
    )
    partition_by: Names = Field(
        (), description="The columns behind its asset's partitions. Default: the table's own."
    )
    backend: BackendSettings | None = Field(None, description="For a table that lives elsewhere.")
    contract: PathText | None = Field(
        None, description="A lock file, or MODULE:ATTR of declarations."
    )
    asset_key: Annotated[
        tuple[str, ...],
        BeforeValidator(
            lambda key: key.split("/") if isinstance(key, str) else key,
            json_schema_input_type=str | list[str],
        ),
    ] = ()
    paths: PathTexts = ()
    candidate: NamePattern = "{catalog}.{schema}_pr_{pr}.{table}"
    staging: NamePattern = "{catalog}.{schema}_staging.{table}"
    quarantine: NamePattern = Field(
        "{catalog}.{schema}_quarantine.{table}",
        description="Where `revert` saves the rows that it takes out.",
    )
    fresh_within: FreshWithin = Field(
        None, description="The longest time without new rows, or false. Default: learned."
    )
    check_interval: Duration = timedelta(0)
    settle_for: Duration = timedelta(0)
    _optional: tuple[str, ...] = PrivateAttr(())

    @model_validator(mode="after")
    def _keys_are_compared(self) -> Self:
        if both := {key.lower() for key in self.keys} & {name.lower() for name in self.ignore}:
            raise problem(f"'{min(both)}' is a key, so it cannot be ignored.", "ignore")
        if "{pr}" in self.staging:
            raise problem("a staged load has no pull request. Remove {pr}.", "staging")
        if "{pr}" in self.quarantine:
            raise problem("a revert has no pull request. Remove {pr}.", "quarantine")
        return self

    @model_validator(mode="after")
    def _distinct_assertions(self) -> Self:
        """Require distinct names, because approvals and holds refer to assertions by name."""
        seen: set[str] = set()
        for index, name in enumerate(assertion.name for assertion in self.assertions):
            if name in seen:
                raise problem(f"two assertions are named '{name}'. Rename one.", "assert", index)
            seen.add(name)
        return self

    def over(self, other: "TableSettings") -> "TableSettings":
        """Return these settings, with any that are not set taken from the other.

        Assertions add up, except that one replaces the other's of the same name.
        """
        own = {key: getattr(self, key) for key in self.model_fields_set}
        if by_name := {a.name: a for a in (*other.assertions, *self.assertions)}:
            own["assertions"] = tuple(by_name.values())
        return other.model_copy(update=own)

    def shared(self) -> "TableSettings":
        """Adapt settings that come from a glob or the defaults, so that a table need not have every
        column that they name.
        """
        copy = self.model_copy(update={"assertions": tuple(a.shared() for a in self.assertions)})
        copy._optional = (*self.ignore, *self.tolerance, *self.segment_by)
        copy._optional += tuple(filter(None, (self.event_time, self.purge)))
        copy._optional += self.learning.skip if self.learning else ()
        return copy

    @property
    def learning(self) -> LearnSettings | None:
        """None if learning is turned off."""
        return LearnSettings() if self.learn is True else self.learn or None

    @property
    def watches_freshness(self) -> bool:
        """False only with `fresh_within: false`."""
        return self.fresh_within is not None or "fresh_within" not in self.model_fields_set

    @property
    def diff_options(self) -> DiffOptions:
        return DiffOptions(
            keys=self.keys,
            ignore=self.ignore,
            where=self.where,
            tolerance={name: Tolerance(t.abs, t.rel) for name, t in self.tolerance.items()},
            renames=self.renames,
            segment_by=self.segment_by,
            sample_pct=self.sample_pct,
            max_samples=self.max_samples,
            optional=self._optional,
        )
