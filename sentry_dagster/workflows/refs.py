"""Reviewing watched git refs. Their files are read as text, and judged by this project's rules."""

import posixpath
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath

from sentry_dagster.changes.files import Change
from sentry_dagster.changes.git import Repository
from sentry_dagster.changes.touched import touched_tables
from sentry_dagster.errors import ConfigError, RefusedError
from sentry_dagster.model.assessment import Assessment
from sentry_dagster.model.codec import fingerprint
from sentry_dagster.model.names import TableName
from sentry_dagster.model.snapshot import Snapshot
from sentry_dagster.model.text import listing
from sentry_dagster.model.verdict import FiredRule, Verdict
from sentry_dagster.workflows.commits import data_commits
from sentry_dagster.workflows.project import Project
from sentry_dagster.workflows.pull_request import change_findings
from sentry_dagster.workflows.review import candidate_of, conclude, review


def pr_of(ref: str) -> str:
    """What stands for `{pr}` in a candidate's name: the number, or else the branch as one word."""
    if request := re.fullmatch(r"refs/(?:pull|merge-requests|pull-requests)/(\d+)/\w+", ref):
        return request[1]
    branch = re.sub(r"^refs/(heads|tags|remotes/[^/]+)/", "", ref)
    return re.sub(r"\W+", "_", branch.lower(), flags=re.ASCII)


@dataclass(frozen=True)
class Proposal:
    """What one commit of a ref would change. A build from before `built_after` is not of it."""

    ref: str
    commit: str
    built_after: float
    candidates: dict[TableName, TableName]
    rules: tuple[FiredRule, ...]
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Builds:
    """A proposal's candidates. `found` has those that exist, as of their last data commit."""

    found: tuple[Snapshot, ...] = ()
    missing: tuple[TableName, ...] = ()
    stale: tuple[TableName, ...] = ()
    undated: tuple[TableName, ...] = ()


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

    def proposal(self, ref: str, commit: str, unmoved_at: float, noticed_at: float) -> Proposal:
        """The ref came to this commit between the two times, and not before it was committed."""
        project, base = self._project, self._settings.base
        self._bring(base, self._listed[base])
        self._bring(ref, commit)
        change = self._repository.change(self._listed[base], commit)
        folder = self._folder(change)
        touched = touched_tables(project.config, project.tables(), change, folder)
        rules, notes = change_findings(project.config, change, touched, folder)
        return Proposal(
            ref,
            commit,
            max(unmoved_at, min(self._repository.committed_at(commit), noticed_at)),
            {table: candidate_of(project, table, pr_of(ref)) for table in touched.tables},
            tuple(rules),
            tuple(notes),
        )

    def builds(self, proposal: Proposal) -> Builds:
        found, missing, stale, undated = [], [], [], []
        for table, candidate in proposal.candidates.items():
            backend = self._project.backend(table)
            if (built := backend.snapshot(candidate)) is None:
                missing.append(candidate)
                continue
            write = next(data_commits(backend, built), None)
            found.append(Snapshot(built.table, built.identity, write.version if write else None))
            if not (write and write.at):
                undated.append(candidate)
            elif write.at.timestamp() < proposal.built_after:
                stale.append(candidate)
        return Builds(tuple(found), tuple(missing), tuple(stale), tuple(undated))

    def review(self, proposal: Proposal) -> Assessment:
        """A candidate that is missing, or was built from an earlier commit, needs a human."""
        builds, commit = self.builds(proposal), proposal.commit
        rules, notes = list(proposal.rules), [f"Of {proposal.ref} at {commit[:12]}."]
        if builds.stale:
            reason = f"{listing(list(builds.stale))} was last built before this commit"
            rules.append(FiredRule("stale-candidate", Verdict.NEEDS_HUMAN, reason))
        if builds.undated:
            names = listing(list(builds.undated))
            notes.append(f"With no history, {names} may be a build of an earlier commit.")
        notes += proposal.notes
        if not proposal.candidates:
            return conclude(self._project, (), commit=commit, rules=rules, notes=notes)
        candidates = {str(table): str(name) for table, name in proposal.candidates.items()}
        return review(self._project, candidates=candidates, commit=commit, rules=rules, notes=notes)

    @cached_property
    def _repository(self) -> Repository:
        home, folder = self._settings.repository, self._project.config.folder
        if not self._mirrored:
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
        """Without the URL's credentials, which may be rotated."""
        return fingerprint((self._remote or "").rpartition("@")[2])[:12]

    @cached_property
    def _listed(self) -> dict[str, str]:
        base = self._settings.base
        listed = self._repository.refs([base, *self._settings.refs], self._remote)
        if base not in listed:
            raise ConfigError(
                f"The {'remote' if self._remote else 'repository'} has no {base}. "
                "Set sensors.git.base to the branch that production is built from."
            )
        return listed

    def _bring(self, ref: str, commit: str) -> None:
        if self._remote and not self._has(commit):
            self._repository.fetch(self._remote, ref)
        if not self._has(commit):
            raise RefusedError(f"{ref} was force-pushed, and {commit[:12]} is gone from it.")

    def _has(self, commit: str) -> bool:
        try:
            return bool(self._repository.commit(commit))
        except ConfigError:
            return False

    def _folder(self, change: Change) -> str:
        """Where sentry.yml is in the repository, which `paths` lead from."""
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
