"""A first history for a table, from the versions that it still has and from its own rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

from sentry_dagster.assessment.commits import data_commits
from sentry_dagster.assessment.compare import ProfiledSnapshot, compare
from sentry_dagster.backends.base import Backend
from sentry_dagster.backends.capabilities import ReadsRowsLocally
from sentry_dagster.diff.plan import SidePlan
from sentry_dagster.errors import ConfigError, VersionUnavailableError
from sentry_dagster.loads.history import count_only, extended
from sentry_dagster.loads.limits import LEAST_HISTORY
from sentry_dagster.loads.plan import LoadPlan
from sentry_dagster.loads.summary import from_profiles
from sentry_dagster.loads.warnings import warning_sizes
from sentry_dagster.model.codec import fingerprint
from sentry_dagster.model.diff import Comparison, DiffOptions, Profile
from sentry_dagster.model.load import LoadOptions, LoadSummary, PastLoad
from sentry_dagster.model.names import TableName
from sentry_dagster.project import Project

_VERSIONS, _VERSIONS_BESIDE_ROWS = 28, 10


def plan_of(profile: Profile, options: DiffOptions) -> LoadPlan:
    return LoadPlan(SidePlan(profile.schema, options), options.load or LoadOptions())


def terms_of(plan: LoadPlan) -> str:
    """A digest of what a summary's figures mean. History under other terms is learned again."""
    options, event = plan.side.options, plan.event_time
    keys = sorted(key.lower() for key in options.keys)
    return fingerprint(keys, options.where, event and event.name.lower())[:16]


def entry_of(comparison: Comparison, options: DiffOptions) -> PastLoad:
    """The history's entry for a compared load. If its rows were not all read, totals have to do."""
    diff, plan = comparison.diff, plan_of(comparison.candidate, options)
    return PastLoad(
        comparison.load or from_profiles(plan, diff),
        version=diff.candidate.version,
        base_digest=comparison.base.digest if comparison.base else None,
        warnings=warning_sizes(diff),
        terms=terms_of(plan),
    )


@dataclass(frozen=True)
class Learner:
    project: Project
    table: TableName
    backend: Backend
    options: DiffOptions
    plan: LoadPlan

    def history_at(self, last: ProfiledSnapshot, accepted: bool) -> list[PastLoad]:
        """The loads up to a version. With `accepted`, the ledger says which versions count."""
        sides, observed = self._accepted(last) if accepted else ([], set())
        sides = sides if len(sides) > 1 else self._logged(last)
        first, loads = self._replay([*sides[:-1], last], observed)
        salt, event = self.plan.options.salt, self.plan.event_time
        # The first entry also marks the table as learned, even if there was nothing to learn.
        blank = PastLoad(LoadSummary(event_time=event.name if event else None, salt=salt), "count")
        periods = [
            replace(load, terms=terms_of(self.plan)) for load in self._periods(first) or [blank]
        ]
        return periods + loads

    @property
    def _most_versions(self) -> int:
        """Each version costs a diff, which on a warehouse is worth it only if rows cannot tell."""
        if isinstance(self.backend, ReadsRowsLocally):
            return _VERSIONS_BESIDE_ROWS if self.plan.event_time else _VERSIONS
        return 0 if self.plan.event_time else LEAST_HISTORY

    def _accepted(self, last: ProfiledSnapshot) -> tuple[list[ProfiledSnapshot], set[int]]:
        """The accepted versions, oldest first, and the places of those only observed."""
        most = _VERSIONS if last.gone else self._most_versions
        baselines = self.project.ledger.baselines.accepted(self.table, 4 * most + 1)
        found = [b for b in baselines if b.snapshot and b.ground != "upkeep"][: most + 1][::-1]
        sides = [
            ProfiledSnapshot(
                b.snapshot,
                b.profile,
                gone=last.gone or b.snapshot.identity != last.snapshot.identity,
            )
            for b in found
            if b.snapshot
        ]
        return sides, {place for place, b in enumerate(found) if b.ground == "observe"}

    def _logged(self, last: ProfiledSnapshot) -> list[ProfiledSnapshot]:
        if last.gone or not last.snapshot.version or not self._most_versions:
            return [last]
        commits = list(islice(data_commits(self.backend, last.snapshot), self._most_versions + 1))
        if len(commits) <= (3 if self.plan.event_time else LEAST_HISTORY):
            return [last]  # So few would teach nothing.
        return [ProfiledSnapshot(replace(last.snapshot, version=c.version)) for c in commits[::-1]]

    def _replay(
        self, sides: Sequence[ProfiledSnapshot], observed: set[int]
    ) -> tuple[ProfiledSnapshot, list[PastLoad]]:
        """The version from which the loads could be read without a break, and those loads."""
        settings, terms = self.project.config.table(self.table), terms_of(self.plan)
        first, base, loads = sides[0], sides[0], list[PastLoad]()
        for place, side in enumerate(sides[1:], 1):
            if side.gone and not (side.profile and side.profile.scope == self.options.scope):
                first, base, loads = side, side, []
                continue
            self.project.progress(f"Learning from {side.snapshot.label}")
            try:
                comparison = compare(self.backend, base, side, settings, self.options)
                load = replace(entry_of(comparison, self.options), source="version")
            except (VersionUnavailableError, ConfigError):
                # It was vacuumed, or it is from before the columns that the settings name.
                first, base, loads = side, side, []
                continue
            base = replace(side, profile=comparison.candidate)
            if load.terms != terms or (load.summary.net and not side.gone):
                first = base
            if load.terms == terms and load.base_digest != comparison.candidate.digest:
                load = count_only(load) if place in observed else load
                loads = extended(loads, [load], comparison.candidate.digest)
        return first, loads

    def _periods(self, side: ProfiledSnapshot) -> list[PastLoad]:
        if side.gone or side.snapshot.version is None or not self.plan.event_time:
            return []
        self.project.progress(f"Learning from the rows of {side.snapshot.label}")
        try:
            periods = self.backend.periods(side.snapshot, self.options)
        except (VersionUnavailableError, ConfigError):
            return []  # As in `_replay`. The report says that the history is short.
        return [load for load in periods if load.summary.event_time == self.plan.event_time.name]
