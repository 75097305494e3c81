"""Reviewing watched git refs. Their files are read as text, and judged by this project's rules."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import PurePosixPath
from typing import Literal, NamedTuple

from sentry_dagster.assessment.commits import data_commits
from sentry_dagster.code_analysis.files import Change
from sentry_dagster.errors import ConfigError, ReadError, RefusedError
from sentry_dagster.features.review.changes.git import Repository
from sentry_dagster.features.review.workflow import candidate_of, conclude, review
from sentry_dagster.model.assessment import Assessment
from sentry_dagster.model.codec import fingerprint
from sentry_dagster.model.names import TableName
from sentry_dagster.model.snapshot import Commit, Snapshot
from sentry_dagster.model.verdict import FiredRule, Verdict
from sentry_dagster.project import Project

_UNPROVEN_RULES = {
    "likely": ("unproven-candidate", Verdict.WARN),
    "unknown": ("unproven-candidate", Verdict.NEEDS_HUMAN),
    "stale": ("stale-candidate", Verdict.NEEDS_HUMAN),
}


def pr_of(ref: str) -> str:
    """Return the value of `{pr}` for a ref: its pull request's number, or its branch as one
    word.
    """
    if request := re.fullmatch(r"refs/(?:pull|merge-requests|pull-requests)/(\d+)/\w+", ref):
        return request[1]
    branch = re.sub(r"^refs/(heads|tags|remotes/[^/]+)/", "", ref)
    return re.sub(r"\W+", "_", branch.lower(), flags=re.ASCII)


class Move(NamedTuple):
    """A ref's arrival at `commit`, noticed by polling. Times are seconds since 1970.

    `unmoved_at` is the last poll before the ref moved, and `noticed_at` is the first one after.
    """

    commit: str
    unmoved_at: float
    noticed_at: float
    looked_at: float = 0
    rival: str = ""
    """The ref's previous commit, if no build of it was seen. Its build may still arrive, and be
    mistaken for this commit's.
    """


@dataclass(frozen=True)
class Proposal:
    """The tables that one commit of a ref would change, and the candidate of each.

    A candidate written before `built_after` cannot be a build of this commit.
    """

    ref: str
    move: Move
    built_after: float
    candidates: dict[TableName, TableName]
    rules: tuple[FiredRule, ...]
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Build:
    """A table's candidate at its last write. `match` says how surely it was built from the
    commit.
    """

    table: TableName
    snapshot: Snapshot
    match: Literal["proven", "likely", "unknown", "stale"]
    reason: str = ""


class WatchedRefs:
    """The refs that `sensors.git` names, in a checkout or on a remote."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._settings = settings = project.config.settings.sensors.git
        self._remote = remote = settings.remote.get_secret_value() if settings.remote else None
        self._mirrored = bool(remote and set(remote) & set("/\\:"))
        if remote and self._mirrored and ":" not in remote:
            self._remote = str(project.config.folder / remote)

    @cached_property
    def heads(self) -> dict[str, str]:
        """The commit of each watched ref. One that was deleted is absent."""
        return {ref: commit for ref, commit in self._listed.items() if ref != self._settings.base}

    @property
    def unmatched(self) -> list[str]:
        """The patterns of `sensors.git.refs` that match no ref."""
        patterns = self._settings.refs
        return [p for p in patterns if not any(fnmatchcase(ref, p) for ref in self.heads)]

    def proposal(self, ref: str, move: Move) -> Proposal:
        """Work out which tables a ref's new commit affects, and how recent their builds must be.

        A build must be later than both the last poll before the move and the commit's own time.
        That time is capped at the poll which noticed the move, in case the committer's clock is
        wrong.
        """
        # The parsers are slow to import, and every step of every run imports this module.
        from sentry_dagster.features.review.changes.touched import touched_tables
        from sentry_dagster.features.review.pull_request import change_findings

        project, base, commit = self._project, self._settings.base, move.commit
        self._ensure_fetched(base, self._listed[base])
        self._ensure_fetched(ref, commit)
        with _naming("sensors.git.base"):
            change = self._repository.change(self._listed[base], commit)
        folder = self._folder(change)
        touched = touched_tables(project.config, project.tables(), change, folder)
        rules, notes = change_findings(project.config, change, touched, folder)
        return Proposal(
            ref,
            move._replace(commit=change.head),
            max(move.unmoved_at, min(self._repository.committed_at(commit), move.noticed_at)),
            {table: candidate_of(project, table, pr_of(ref)) for table in touched.tables},
            tuple(rules),
            tuple(notes),
        )

    def builds(self, proposal: Proposal) -> list[Build]:
        """Return the latest build of each of the proposal's candidates that exists."""
        project, candidates = self._project, proposal.candidates.items()
        live = {table: project.backend(table).snapshot(name) for table, name in candidates}
        return list(self._builds(proposal, live))

    def review(self, proposal: Proposal) -> Assessment:
        """Review the proposal's candidates. Only a build proven to come from its commit can pass.

        The proof is checked on the exact versions that were compared, since another build may be
        written during the review.
        """
        project, commit = self._project, proposal.move.commit
        candidates = {str(table): str(name) for table, name in proposal.candidates.items()}
        tables = review(project, candidates=candidates, commit=commit).tables if candidates else ()
        compared = {TableName(table.table): table.candidate for table in tables}
        builds = list(self._builds(proposal, compared))
        unproven = [
            FiredRule(*_UNPROVEN_RULES[b.match], b.reason) for b in builds if b.match != "proven"
        ]
        notes = [f"Of {proposal.ref} at {commit[:12]}."]
        notes += [build.reason for build in builds if build.match == "proven"]
        return conclude(
            project,
            tables,
            commit=commit,
            rules=[*proposal.rules, *unproven],
            notes=[*notes, *proposal.notes],
        )

    def _builds(
        self, proposal: Proposal, snapshots: Mapping[TableName, Snapshot | None]
    ) -> Iterator[Build]:
        for table, found in snapshots.items():
            if found:
                write = next(data_commits(self._project.backend(table), found), None)
                built = Snapshot(found.table, found.identity, write.version if write else None)
                yield _build(proposal, table, built, write)

    @cached_property
    def _repository(self) -> Repository:
        home, folder = self._settings.repository, self._project.config.folder
        if not self._mirrored:
            with _naming("sensors.git.repository, or give a URL as sensors.git.remote"):
                return Repository(home or folder)
        try:
            return Repository.mirror(home or folder / ".sentry" / "git" / self._mirror_name)
        except OSError as error:
            raise ConfigError(
                f"Cannot fetch into {error.filename}: {error.strerror}. "
                "Set sensors.git.repository to a folder that can be written."
            ) from None

    @property
    def _mirror_name(self) -> str:
        """The mirror's folder name: a digest of the remote's URL without its credentials, which may
        change.
        """
        return fingerprint((self._remote or "").rpartition("@")[2])[:12]

    @cached_property
    def _listed(self) -> dict[str, str]:
        base = self._settings.base
        repository = self._repository
        with _naming(f"sensors.git.{'remote' if self._remote else 'repository'}"):
            listed = repository.refs([base, *self._settings.refs], self._remote)
        if base not in listed:
            raise ConfigError(
                f"The {'remote' if self._remote else 'repository'} has no {base}. "
                "Set sensors.git.base to the branch that production is built from."
            )
        return listed

    def _ensure_fetched(self, ref: str, commit: str) -> None:
        if self._remote and not self._has(commit):
            with _naming("sensors.git.remote"):
                self._repository.fetch(self._remote, ref)
        if not self._has(commit):
            raise RefusedError(f"{ref} was force-pushed, and {commit[:12]} is gone from it.")

    def _has(self, commit: str) -> bool:
        try:
            return bool(self._repository.commit(commit))
        except ConfigError:
            return False

    def _folder(self, change: Change) -> str:
        """Return the folder of sentry.yml in the repository. A table's `paths` are relative
        to it.
        """
        config = self._project.config
        if self._settings.folder is not None:
            return "/".join(PurePosixPath(self._settings.folder.strip("/")).parts)
        if (own := self._repository.path_of(config.folder)) is not None:
            return own
        found = [posixpath.dirname(path) for path in change.before.named(config.path.name)]
        if len(found) > 1:
            raise ConfigError(
                f"The repository has {len(found)} files named {config.path.name}. "
                "Set sensors.git.folder to the folder of this one."
            )
        return found[0] if found else ""


@contextmanager
def _naming(setting: str) -> Iterator[None]:
    """Add the setting to fix to an error from git, which knows nothing of sentry.yml."""
    try:
        yield
    except (ConfigError, ReadError) as error:
        raise type(error)(f"{error} In sentry.yml, check {setting}.") from None


def _build(proposal: Proposal, table: TableName, built: Snapshot, write: Commit | None) -> Build:
    """Decide whether a candidate was built from the proposal's commit.

    A write whose metadata names a git commit settles the question. Otherwise only the time of the
    write is known, which can show a build to be stale but never proves it current.
    """
    move, label = proposal.move, built.label
    if write and write.git_commit:
        if move.commit.startswith(write.git_commit):
            return Build(table, built, "proven", f"{label} says that it is a build of this commit.")
        return Build(table, built, "stale", f"{label} is a build of {write.git_commit[:12]}")
    if not (write and write.at):
        return Build(table, built, "unknown", f"{label} has no history to say what built it")
    if write.at.timestamp() < proposal.built_after:
        return Build(table, built, "stale", f"{label} was written before this commit")
    earlier = move.rival[:12] or "an earlier commit"
    reason = (
        f"{label} was written after this commit, but may be a late build of {earlier}. "
        "To prove it, give the write the userMetadata 'git HASH'"
    )
    return Build(table, built, "unknown" if move.rival else "likely", reason)
