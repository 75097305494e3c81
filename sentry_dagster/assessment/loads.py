"""Judges the load of a `run` assessment against the table's history."""

import secrets
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from sentry_dagster.assessment.compare import ProfiledSnapshot
from sentry_dagster.assessment.learning import Learner, entry_of, plan_of, terms_of
from sentry_dagster.backends.base import Backend
from sentry_dagster.errors import VersionUnavailableError
from sentry_dagster.loads.judge import judge, ranked
from sentry_dagster.loads.limits import WINDOW
from sentry_dagster.loads.repair import diluted, is_repaired
from sentry_dagster.loads.volume import is_empty
from sentry_dagster.loads.warnings import usual_warnings
from sentry_dagster.model.assessment import TableAssessment
from sentry_dagster.model.diff import Comparison, DiffOptions
from sentry_dagster.model.load import Load, LoadFinding, LoadOptions, LoadSummary, PastLoad
from sentry_dagster.model.names import TableName
from sentry_dagster.model.snapshot import Commit
from sentry_dagster.project import Project


@dataclass(frozen=True)
class JudgedLoad:
    load: Load | None = None
    purged: int = 0
    entries: Sequence[PastLoad] = ()
    """What the history gains if the version is accepted."""
    usual_warnings: set[str] = field(default_factory=set)


class LoadJudge:
    """Made before the diff, since the engine summarises the load while it compares the rows.

    `history` takes the place of the ledger's, for a replay that records nothing.
    """

    def __init__(
        self,
        project: Project,
        table: TableName,
        backend: Backend,
        options: DiffOptions,
        history: Sequence[PastLoad] | None = None,
    ) -> None:
        self._project, self._table, self._backend = project, table, backend
        settings = project.config.table(table)
        self._learn, self._from_ledger = settings.learning, history is None
        self._history: Callable[[], Sequence[PastLoad]] = lambda: history or []
        latest = history[-1] if history else None
        if history is None and self._learn:
            latest, self._history = project.ledger.loads.history_aside(table)
        load = LoadOptions(
            event_time=settings.event_time,
            skip=self._learn.skip if self._learn else (),
            purge=settings.purge,
            salt=latest.summary.salt if latest else secrets.token_hex(16),
            columns=self._learn is not None,
        )
        self.options = replace(options, load=load) if self._learn or load.purge else options

    def judge(
        self,
        base: ProfiledSnapshot | None,
        comparison: Comparison,
        writes: Sequence[Commit],
        held: TableAssessment | None,
    ) -> JudgedLoad:
        """`held` is the last assessment against the same base, if there is one."""
        diff, purged = comparison.diff, comparison.load.purged if comparison.load else 0
        if self._learn is None or diff.rows is None:
            return JudgedLoad(purged=purged)
        plan = plan_of(comparison.candidate, self.options)
        history = [load for load in self._history() if load.terms == terms_of(plan)]
        learner = Learner(self._project, self._table, self._backend, self.options, plan)
        if base is None or diff.base is None:
            new = ProfiledSnapshot(diff.candidate, comparison.candidate)
            note = "There is no earlier version, so there is no load to judge."
            event = plan.event_time.name if plan.event_time else None
            load = Load(diff.rows.candidate, 0, event_time=event, note=note)
            return JudgedLoad(load, entries=() if history else learner.history_at(new, False))
        last = ProfiledSnapshot(diff.base, comparison.base, base.gone or diff.method == "profile")
        learned = [] if history else learner.history_at(last, self._from_ledger)
        history = history or learned
        entry = entry_of(comparison, self.options)
        summary = replace(entry.summary, writes=max(len(writes), 1))
        empty = not diff.moved and bool(writes) and all(map(_appends_nothing, writes))
        load = judge(summary, history, diff, self._learn.sensitivity, empty)
        if held and (standing := list(self._standing(held, load, summary, comparison))):
            load = replace(load, findings=ranked([*standing, *load.findings]))
        oddities = tuple(sorted({f.aspect for f in load.findings if f.severity == "extreme"}))
        own = [replace(entry, summary=summary, oddities=oddities)]
        if entry.base_digest == comparison.candidate.digest:
            # Two empty loads show that the table has them. More would crowd out the others.
            known = sum(
                is_empty(past.summary) for past in history[-WINDOW:] if past.source == "check"
            )
            own = [replace(own[0], base_digest=None)] if empty and known < 2 else []
        return JudgedLoad(load, purged, [*learned, *own], usual_warnings(diff, history))

    def _standing(
        self, held: TableAssessment, load: Load, summary: LoadSummary, comparison: Comparison
    ) -> Iterator[LoadFinding]:
        """The held version's findings whose rows nobody has repaired since."""
        findings = diluted(held.load.findings if held.held and held.load else (), load, summary)
        candidate = comparison.diff.candidate
        if not (findings and held.candidate and candidate.follows(held.candidate)):
            return
        profile = self._project.ledger.assessments.profile(held.id)
        known = profile if profile and profile.scope == self.options.scope else None
        try:
            since = self._backend.compare(held.candidate, candidate, self.options, known).load
        except VersionUnavailableError:
            since = None
        if since is None:  # Nothing shows that the rows were repaired.
            yield from findings
            return
        for finding in findings:
            if not is_repaired(finding, since):
                said = f"Version {held.candidate.version} has not been repaired. "
                repeated = finding.description.startswith("Version ")
                yield (
                    finding
                    if repeated
                    else replace(finding, description=said + finding.description)
                )


def _appends_nothing(write: Commit) -> bool:
    """A merge or an overwrite that changes nothing is a job that was run again, which is fine."""
    return write.operation == "WRITE" and not (write.brings_rows or write.overwrite)
