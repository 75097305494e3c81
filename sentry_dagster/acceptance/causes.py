"""Names the likeliest causes of a hold, from the ledger, tables' histories and Dagster's records.

No rows are read here.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import islice, takewhile

from sentry_dagster.acceptance.resemblance import Evidence, evidence_of
from sentry_dagster.assessment.commits import data_commits
from sentry_dagster.errors import ConfigError, ReadError
from sentry_dagster.ledger.baselines import baseline_key
from sentry_dagster.lineage.graph import ancestors
from sentry_dagster.model.assessment import TableAssessment
from sentry_dagster.model.cause import Cause, Materialization, UpstreamState
from sentry_dagster.model.lineage import split_node
from sentry_dagster.model.names import TableName
from sentry_dagster.model.snapshot import Commit, Revert, Snapshot
from sentry_dagster.model.text import count, listing
from sentry_dagster.project import Project
from sentry_dagster.reports.advice import revert_command, undo_command

_FURTHEST_BACK = 100
_LONG_AGO = datetime.fromtimestamp(0, UTC)
_CODE, _GIT, _UNCHECKED, _RUN = 40, 35, 15, 0
"""The weights of these causes. Those of a checked upstream write are in `resemblance`."""

Weighted = tuple[int, Cause]


@dataclass(frozen=True)
class _Window:
    """The time in which a cause must lie: after the base was written, and before the fault was."""

    base: Commit | None
    suspects: Sequence[Commit]
    """The writes that cause the hold or, if those are not known, the latest ones. Newest first."""
    since: datetime | None
    until: datetime


def with_causes(project: Project, held: TableAssessment) -> TableAssessment:
    """Add the causes to the assessment of a live version, likeliest first."""
    try:
        window = _window(project, held)
    except ReadError:
        return replace(held, cause_note="No cause is named, as the table's history is unreadable.")
    upstream, unread, unversioned = upstream_tables(project, held.table), [], []
    found: list[Weighted] = []
    for table in upstream:
        try:
            live = project.backend(table).snapshot(table)
            found += _upstream_causes(project, table, live, held, window)
            unversioned += [] if live and live.version is not None else [str(table)]
        except (ReadError, ConfigError):
            unread.append(str(table))
    note = _note(upstream, unread, unversioned, changed=bool(found))
    found += _own_causes(project, held, window)
    ranked = sorted(found, key=lambda weighted: -weighted[0])
    return replace(held, causes=tuple(cause for _, cause in ranked), cause_note=note)


def with_current_causes(project: Project, held: TableAssessment) -> TableAssessment:
    """Bring the causes of a recorded hold up to date, in the ledger too.

    More may be known by now: an upstream write may have been checked, approved or undone, and
    Dagster records a run's write only after it is made.
    """
    if not (held.held and held.candidate and _outdated(project, held)):
        return held
    current = with_causes(project, held)
    if current != held:
        project.ledger.assessments.put_causes(current)
    return current


def upstream_first(project: Project, tables: Sequence[TableName]) -> list[TableName]:
    """Order tables so that each follows those upstream, whose findings may explain its own."""
    above = ancestors(project.graphs(), tables, set(tables).__contains__) if tables[1:] else {}
    return sorted(tables, key=lambda table: len(above.get(table, ())))


def _outdated(project: Project, held: TableAssessment) -> bool:
    for cause in held.causes:
        if cause.kind == "upstream":
            checks = _checks(project, cause.table)
            own = next((check for check in checks if check.id == cause.assessment), None)
            if own and _state(project, own, checks) != cause.state:
                return True
            if not cause.assessment and any(_covered(c, [cause.version or 0]) for c in checks):
                return True
    if _unversioned_change_found(project, held):
        return True
    if any(cause.kind == "run" and cause.run_id for cause in held.causes):
        return False
    records = project.caller.materializations(held.table)
    suspects = [c for c in held.writes if not held.reverts or _is_culprit(c, held.reverts)]
    return any(_writer(records, commit) for commit in suspects)


def _unversioned_change_found(project: Project, held: TableAssessment) -> bool:
    """Whether a later check has found a change upstream that no history could show before."""
    named = {cause.assessment for cause in held.causes}
    for table in upstream_tables(project, held.table):
        latest = next(iter(project.ledger.assessments.recent(table, 1)), None)
        versioned = latest and latest.candidate and latest.candidate.version is not None
        if latest and latest.at > held.at and not versioned:
            changes = _unversioned_changes(_checks(project, table), held, held.at)
            if any(check.id not in named for check in changes):
                return True
    return False


def _unversioned_changes(
    checks: Sequence[TableAssessment], held: TableAssessment, since: datetime | None
) -> list[TableAssessment]:
    """Pick the checks of a table without versions that found a change since that time.

    Only the first check after the hold can have found a change from before it.
    """
    until = min((check.at for check in checks if check.at > held.at), default=held.at)
    inside = (check for check in checks if (since or _LONG_AGO) <= check.at <= until)
    return [c for c in inside if c.verdict.holds or (c.diff and c.diff.base and c.diff.moved)]


def _is_culprit(commit: Commit, reverts: Sequence[Revert]) -> bool:
    return any(commit.version in undo.versions for undo in reverts)


def _window(project: Project, held: TableAssessment) -> _Window:
    backend, live, base = project.backend(held.table), held.candidate, held.base
    if not (live and base and live.follows(base)):
        baseline = project.ledger.baselines.current(held.table)
        last = next(data_commits(backend, live), None) if live else None
        since = baseline.at if baseline else None
        return _Window(None, [last] if last else [], since, (last and last.at) or held.at)
    suspects = [
        commit
        for undo in held.reverts
        for commit in data_commits(backend, replace(live, version=undo.through), undo.version - 1)
    ] or held.writes
    last = next(data_commits(backend, base), None)
    until = max((commit.at for commit in suspects if commit.at), default=held.at)
    return _Window(last, suspects, last.at if last else None, until)


def upstream_tables(project: Project, table: str) -> list[TableName]:
    """List the protected tables that a table is made from, at any distance.

    A catalog can only be asked who reads a table. But it gave that answer for each protected table
    when that was last assessed, and the ledger has kept it.
    """

    def is_protected(node: str) -> bool:
        return split_node(node)[0] == "table" and project.config.protects(node)

    found = ancestors(project.graphs(), [table], is_protected)[table]
    if project.config.settings.lineage.type != "static":
        for other in set(map(str, project.tables())) - found - {table}:
            latest = project.ledger.assessments.recent(other, 1)
            if latest and any(consumer.id == table for consumer in latest[0].downstream):
                found.add(other)
    return sorted(map(TableName, found))


def _note(
    upstream: Sequence[str], unread: list[str], unversioned: list[str], changed: bool
) -> str | None:
    if unread:
        return f"Whether {listing(unread)} changed is unknown, as that could not be read."
    if not upstream:
        return "No protected table is known to be upstream."
    if changed:
        return None
    if unversioned:
        return (
            "No change upstream is known. Without versions, one shows only in a check of "
            f"{listing(unversioned)}."
        )
    return f"Nothing upstream changed before this was written ({listing(list(upstream))})."


def _upstream_causes(
    project: Project,
    table: TableName,
    live: Snapshot | None,
    held: TableAssessment,
    window: _Window,
) -> Iterator[Weighted]:
    """Yield the most suspect of a table's changes in the window, if it has any."""
    backend, checks, commits = project.backend(table), _checks(project, table), []
    if live and live.version is not None:
        dated = (c for c in data_commits(backend, live) if c.at and c.at <= window.until)
        inside = takewhile(lambda c: (c.at or _LONG_AGO) >= (window.since or _LONG_AGO), dated)
        commits = list(islice(inside, _FURTHEST_BACK if window.since else 1))
        versions = [commit.version for commit in commits]
        relevant = [check for check in checks if _covered(check, versions)]
    else:
        versions, relevant = [], _unversioned_changes(checks, held, window.since)
    found = [
        _checked(project, c, checks, versions, evidence_of(project, c, held)) for c in relevant
    ]
    if unchecked := [v for v in versions if not any(_covered(check, [v]) for check in relevant)]:
        reason = f"It had {count(len(unchecked), 'write')} that no check has judged."
        found.append((_UNCHECKED, Cause(str(table), unchecked[0], reason, state="unchecked")))
    if found:
        weight, cause = max(found, key=lambda weighted: weighted[0])
        commit = next((c for c in commits if c.version == cause.version), None)
        writer = _writer(project.caller.materializations(table), commit) if commit else None
        yield weight, _with_run(project, cause, writer)


def _checks(project: Project, table: str) -> list[TableAssessment]:
    recent = project.ledger.assessments.recent(table, _FURTHEST_BACK)
    return [check for check in recent if check.context == "run" and not check.staged]


def _covered(check: TableAssessment, versions: Sequence[int]) -> list[int]:
    """Return those of the versions that a check judged: after its base, and up to its candidate."""
    base, last = check.base, check.candidate
    if last is None or last.version is None:
        return []
    after = base.version if base and base.version is not None and last.follows(base) else -1
    return [version for version in versions if after < version <= last.version]


def _checked(
    project: Project,
    check: TableAssessment,
    checks: Sequence[TableAssessment],
    versions: Sequence[int],
    evidence: Evidence,
) -> Weighted:
    own = _covered(check, versions)
    blamed = [v for v in own if any(v in undo.versions for undo in check.reverts)]
    version, state = max(blamed or own, default=None), _state(project, check, checks)
    command = None
    if state == "held":
        command = undo_command(next((c for c in checks if c.held), check))
    elif state == "accepted" and version:
        command = revert_command(check.table, Revert(version, version), execute=False)
    lead = {"held": "It is held.", "undone": "It has been repaired since."}.get(state)
    cause = Cause(
        check.table,
        version,
        " ".join(filter(None, [lead, evidence.text])),
        likely=evidence.likely,
        state=state,
        assessment=check.id,
        command=command,
    )
    return evidence.weight, cause


def _state(
    project: Project, check: TableAssessment, checks: Sequence[TableAssessment]
) -> UpstreamState:
    """Say what has become of the change that `check` judged. `checks` are newest first."""
    ledger = project.ledger
    baseline = baseline_key(ledger.baselines.current(check.table))
    if check.held and ledger.assessments.baseline_of(check.id) == baseline:
        return "held"
    written = max((commit.at for commit in check.writes if commit.at), default=check.at)
    later = takewhile(lambda other: other.id != check.id, checks)
    undone = any(other.bad_since and other.bad_since <= written for other in later)
    return "undone" if undone else "accepted"


def _own_causes(project: Project, held: TableAssessment, window: _Window) -> Iterator[Weighted]:
    """Yield a change of code version or of git commit since the base, and who wrote the fault."""
    records, commit = project.caller.materializations(held.table), None
    if window.suspects:
        made = ((commit, _writer(records, commit)) for commit in window.suspects)
        commit, writer = next((pair for pair in made if pair[1]), (window.suspects[0], None))
    else:
        since = window.since or _LONG_AGO
        writer = next((record for record in records if since < record.at <= held.at), None)
    earlier = (window.base and _writer(records, window.base)) or next(
        (record for record in records if record.at <= (window.since or _LONG_AGO)), None
    )
    cause = _with_run(project, Cause(held.table, commit.version if commit else None, ""), writer)
    old, new = (record and record.code_version for record in (earlier, writer))
    if earlier and new and new != old:
        reason = f"Its asset's code version went from {old or 'none'} to {new}."
        yield _CODE, replace(cause, kind="code", reason=reason)
    old, new = (
        (write and write.git_commit) or (record and record.git_commit)
        for write, record in ((window.base, earlier), (commit, writer))
    )
    if old and new and not (old.startswith(new) or new.startswith(old)):
        reason = f"It was written from git commit {new[:12]}, and its base from {old[:12]}."
        yield _GIT, replace(cause, kind="git", reason=reason)
    if writer:
        yield _RUN, replace(cause, kind="run", reason="This Dagster run wrote it.")
    elif commit and (commit.job or commit.user):
        by = f"The job {commit.job}" if commit.job else commit.user
        yield _RUN, replace(cause, kind="run", reason=f"{by} wrote it, with {commit.operation}.")


def _writer(records: Sequence[Materialization], commit: Commit) -> Materialization | None:
    """Find the first materialization after a commit, among those whose runs had begun by then."""
    at = commit.at
    return next((r for r in reversed(records) if at and r.started <= at <= r.at), None)


def _with_run(project: Project, cause: Cause, run: Materialization | None) -> Cause:
    site = project.config.settings.dagster_url
    url = f"{site.rstrip('/')}/runs/{run.run_id}" if site and run else None
    return replace(cause, run_id=run.run_id if run else None, url=url)
