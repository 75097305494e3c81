"""Undoing one write, and keeping all others."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

from sentry_dagster.acceptance.check import check_table
from sentry_dagster.acceptance.live_table import LiveTable, read_live_table
from sentry_dagster.acceptance.stale import written_since
from sentry_dagster.assessment.commits import before_last_change, data_commits
from sentry_dagster.assessment.impact import walk
from sentry_dagster.assessment.masking import masked
from sentry_dagster.backends.base import Backend
from sentry_dagster.backends.capabilities import RevertsWrites
from sentry_dagster.backends.reverter import Reverter
from sentry_dagster.config.tables import fill_pattern
from sentry_dagster.errors import ConfigError, ReadError, RefusedError, VersionUnavailableError
from sentry_dagster.model.names import TableName
from sentry_dagster.model.revert import Conflicts, RevertPlan, RevertRequest
from sentry_dagster.model.snapshot import Commit, Revert, Snapshot
from sentry_dagster.model.text import count
from sentry_dagster.project import Project
from sentry_dagster.reports.advice import revert_command
from sentry_dagster.reports.revert import conflict_text

_LISTED = 25
"""How many conflicts are listed, unless the table's settings allow no cell values."""
_STREAMS_NOTE = (
    "A revert does not rewind streaming readers. They keep the rows they have read, and may stop "
    "at a commit that removes rows. Refresh them in full."
)


def revert(
    project: Project,
    table: str,
    *,
    version: int | None = None,
    through: int | None = None,
    partition: Mapping[str, object] | None = None,
    execute: bool = False,
) -> RevertPlan:
    """Plan to undo the rows of one write, or of those up to `through`, and maybe carry it out.

    `partition` limits that to rows with these values. On its own, it undoes whatever has changed
    there since the accepted version.
    """
    name = project.protected(table)
    state, backend = read_live_table(project, name), project.backend(name)
    if (live := state.snapshot) is None:
        raise ReadError(f"Cannot revert: {state.problem}")
    if live.version is None or not isinstance(backend, RevertsWrites):
        raise RefusedError(
            f"{name} keeps no versions, so no write can be reverted. Repair it with a new write."
        )
    settings = project.config.table(name)
    quarantine = fill_pattern(settings.quarantine, name)
    if quarantine == name:
        raise ConfigError(f"The `quarantine` of {name} is the table itself. Give it another name.")
    first, last = _versions(project, state, live, version, through, bool(partition))
    options, _ = masked(settings.diff_options, [walk(project, name).radius])
    request = RevertRequest(
        replace(live, version=first - 1),
        replace(live, version=last),
        {column: _texts(values) for column, values in sorted((partition or {}).items())},
        options.keys,
        options.masked,
    )
    listed = _LISTED if options.max_samples else 0
    with _refusing_if_gone(), backend.reverting(request, live) as reverter:
        plan = _plan(project, reverter, quarantine, listed)
        if not execute:
            from sentry_dagster.assessment.orphans import orphaned_by_revert

            return replace(plan, orphans=orphaned_by_revert(project, reverter).results)
        with project.table_lease(name):
            plan = _carry_out(backend, reverter, plan, listed)
    for commit in () if plan.partition else plan.undoes:
        project.ledger.loads.forget(name, commit.version)
    return replace(plan, assessment=check_table(project, name))


def _versions(
    project: Project,
    state: LiveTable,
    live: Snapshot,
    version: int | None,
    through: int | None,
    partitioned: bool,
) -> tuple[int, int]:
    """Return the first and the last version to undo."""
    latest = live.version or 0
    if version is None:
        if through is not None or not partitioned:
            raise ConfigError(
                "Say what to undo, with --version N or --partition COLUMN=VALUE. "
                f"`sentry-dagster status {state.table}` names the write that caused a hold."
            )
        backend = project.backend(state.table)
        base = state.baseline.snapshot if state.baseline else before_last_change(backend, live)
        if not (base and live.follows(base)):
            raise RefusedError(
                f"{state.table} has no writes since an accepted version. To undo an earlier write "
                "in that partition, name it with --version."
            )
        return (base.version or 0) + 1, latest
    last = version if through is None else through
    if last < version:
        raise ConfigError(f"--through {last} is before --version {version}. Swap them.")
    if version < 0 or last > latest:
        missing = version if version < 0 else last
        raise ConfigError(f"{state.table} has no version {missing}. Its latest is {latest}.")
    if version == 0:
        raise RefusedError(
            f"Version 0 created {state.table}, so it cannot be reverted. Write the table again."
        )
    return version, last


def _texts(values: object) -> tuple[str, ...]:
    """Spell one value of a partition column, or several, as text. NULL becomes empty text."""
    several = values if isinstance(values, list | tuple | set) else [values]
    if not several:
        raise ConfigError("A column of `partition` has no values. Give one, or leave it out.")
    return tuple(sorted({"" if value is None else str(value) for value in several}))


@contextmanager
def _refusing_if_gone() -> Iterator[None]:
    try:
        yield
    except VersionUnavailableError as error:
        raise RefusedError(f"Cannot revert: {error} Repair the table with a new write.") from None


def _plan(project: Project, reverter: Reverter, quarantine: TableName, listed: int) -> RevertPlan:
    request, live, backend = reverter.request, reverter.live, project.backend(reverter.live.table)
    wanted = request.revert
    keeps = _later_writes(backend, wanted, request.after, live)
    reverter.require_possible()
    effect = reverter.effect
    if not (effect.takes_out or effect.puts_back):
        where = " in that partition" if request.partition else ""
        raise RefusedError(
            f"No row of {live.table} changed{where} in {wanted.label}, so there is nothing to undo."
        )
    if effect.takes_out:
        reverter.require_room(quarantine)
    undoes = tuple(data_commits(backend, request.after, wanted.version - 1))
    since = min((commit.at for commit in undoes if commit.at), default=None)
    return RevertPlan(
        table=live.table,
        id=wanted.id,
        version=wanted.version,
        through=wanted.through,
        partition=request.partition,
        live=live,
        takes_out=effect.takes_out,
        puts_back=effect.puts_back,
        quarantine=str(quarantine),
        conflicts=reverter.conflicts(request.after, live, keeps, listed),
        undoes=undoes,
        keeps=keeps,
        bad_since=since,
        stale=written_since(project, TableName(live.table), since) if since else (),
        notes=(_STREAMS_NOTE,),
    )


def _later_writes(
    backend: Backend, wanted: Revert, earlier: Snapshot, later: Snapshot
) -> tuple[Commit, ...]:
    """List the writes between two versions, and refuse if one of them has made this revert."""
    commits = tuple(data_commits(backend, later, earlier.version or 0))
    if any(commit.at is None and commit.operation == "UNKNOWN" for commit in commits):
        raise VersionUnavailableError(f"The history of {later.table} no longer goes that far back.")
    if done := _standing_revert(commits, wanted):
        raise RefusedError(
            f"{later.table} has already had {wanted.label} reverted, in version {done.version}. "
            "Nothing was changed."
        )
    return commits


def _standing_revert(commits: Sequence[Commit], wanted: Revert) -> Commit | None:
    """Find the commit that made a revert, unless a later one may have undone it again."""
    undone: set[int] = set()
    for commit in commits:
        if commit.operation == "RESTORE":
            break
        if commit.reverts and commit.version not in undone:
            if commit.reverts == wanted:
                return commit
            undone.update(commit.reverts.versions)
    return None


def _carry_out(backend: Backend, reverter: Reverter, plan: RevertPlan, listed: int) -> RevertPlan:
    """Save the rows, and then commit. Writes that come between are checked as the others were.

    A kill after the save leaves the table as it was, and the next attempt finds the rows saved.
    """
    _refuse_conflicts(plan.conflicts, plan)
    if plan.takes_out:
        reverter.save(TableName(plan.quarantine))
    checked, keeps, wanted = plan.live, plan.keeps, reverter.request.revert
    for _ in range(reverter.attempts):
        if reverted := reverter.commit(checked):
            previous = replace(reverted, version=(reverted.version or 0) - 1)
            between = tuple(data_commits(backend, previous, checked.version or 0))
            if any(commit.overwrite or commit.partial_overwrite for commit in between):
                _report_overwrite(reverter.conflicts(checked, previous, between, 0), reverted)
            return replace(plan, keeps=(*between, *keeps), reverted=reverted)
        latest = backend.snapshot(TableName(plan.table))
        if latest is None or not (latest == checked or latest.follows(checked)):
            raise RefusedError(f"{plan.table} was dropped or replaced, so nothing was reverted.")
        between = _later_writes(backend, wanted, checked, latest)
        _refuse_conflicts(reverter.conflicts(checked, latest, between, listed), plan)
        checked, keeps = latest, (*between, *keeps)
    raise RefusedError(
        f"Another write to {plan.table} came first on each of {reverter.attempts} attempts, so "
        "nothing was reverted. Pause its writers, and run this again."
    )


def _refuse_conflicts(conflicts: Conflicts, plan: RevertPlan) -> None:
    if conflicts.count:
        raise RefusedError(f"Nothing was reverted. {conflict_text(conflicts, plan)}")


def _report_overwrite(conflicts: Conflicts, reverted: Snapshot) -> None:
    """Raise if an overwrite wrote the same rows again just before the revert took them out.

    Only an engine that cannot commit at an exact version can let that happen.
    """
    if conflicts.count:
        version = reverted.version or 0
        raise ReadError(
            f"{reverted.table} was reverted as version {version}, but an overwrite landed just "
            f"before and wrote {count(conflicts.count, 'of its rows', 'of its rows')} again. To "
            f"get them back: {revert_command(reverted.table, Revert(version, version))}"
        )
