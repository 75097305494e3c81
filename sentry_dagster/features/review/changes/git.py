"""Reading a git repository. Nothing is checked out, and no hook or code of a ref is run."""

import hashlib
import os
import re
import subprocess
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Self

from sentry_dagster.code_analysis.files import Change, Files
from sentry_dagster.config.yaml_file import MAX_BYTES, decode, read_text
from sentry_dagster.errors import ConfigError, ReadError

_QUIET = ("core.hooksPath=" + os.devnull, "core.fsmonitor=false", "gc.auto=0", "maintenance.auto=0")
_CREDENTIALS = re.compile(r"(?<=://)\S*@")
_DEEPEN = (
    "This checkout is shallow. Set `fetch-depth: 0` on actions/checkout, "
    "or run `git fetch --unshallow`."
)


class Repository:
    """The git repository that contains a folder. `timeout` limits each git command, in seconds."""

    def __init__(self, folder: Path, timeout: float = 120) -> None:
        self.root, self._timeout = folder, timeout
        if not folder.is_dir():
            raise ConfigError(f"{folder} is not a folder. Name a git checkout.")
        found = self._run("rev-parse", "--is-bare-repository", "--show-cdup")
        if found.returncode:
            raise ConfigError(
                f"Cannot read a git repository at {folder}: {_complaint(found)} "
                "Run this in a checkout of the repository."
            )
        bare, _, up = os.fsdecode(found.stdout).partition("\n")
        self.bare = bare == "true"
        self.root = (folder / up.strip()).resolve()

    @classmethod
    def mirror(cls, folder: Path, timeout: float = 120) -> Self:
        """Open a bare repository to fetch into, creating it if needed, for hosts with no
        checkout.
        """
        if not (folder / "HEAD").is_file():
            folder.mkdir(parents=True, exist_ok=True)
            made = _git(folder, ["init", "--bare", "--quiet", "--template="], timeout)
            if made.returncode:
                raise ReadError(f"Cannot make a git repository in {folder}: {_complaint(made)}")
        return cls(folder, timeout)

    def path_of(self, path: Path) -> str | None:
        """Return a path relative to the repository's root, or None if it lies outside.

        A symbolic link to a file is not followed.
        """
        real = path.resolve() if path.is_dir() else path.parent.resolve() / path.name
        if not real.is_relative_to(self.root):
            return None
        return "" if real == self.root else real.relative_to(self.root).as_posix()

    def commit(self, ref: str) -> str:
        found = self._run("rev-parse", "--verify", "--quiet", f"{_argument(ref)}^{{commit}}")
        if found.returncode:
            remedy = _DEEPEN if self._shallow() else "Check the name, or fetch it first."
            raise ConfigError(f"git has no commit '{ref}' in {self.root}. {remedy}")
        return found.stdout.decode().strip()

    def committed_at(self, commit: str) -> float:
        """The committer's time, in seconds since 1970."""
        return float(self._out("rev-list", "-1", "--timestamp", self.commit(commit)).split()[0])

    def refs(self, patterns: Sequence[str], remote: str | None = None) -> dict[str, str]:
        """The commit of each matching ref, by its full name, here or on a remote (name or URL).

        A pattern matches the end of a name: `main`, `feature/*`, `refs/pull/*/head`.
        """
        listed = self._out("ls-remote", "--", _argument(remote or "."), *map(_argument, patterns))
        lines = (line.decode(errors="backslashreplace") for line in listed.splitlines())
        pairs = (line.split("\t") for line in lines)
        return {
            name.removesuffix("^{}"): commit
            for commit, name in pairs
            if not name.startswith("refs/sentry-dagster/")
        }

    def fetch(self, remote: str, ref: str) -> str:
        """Bring one ref from a remote, even after a force push, and give its commit.

        It is kept under refs/sentry-dagster/, so no branch of the checkout moves.
        """
        if ":" in ref or "*" in ref:
            raise ConfigError(
                f"'{ref}' is not the name of one git ref. Write it like refs/heads/x."
            )
        digest = hashlib.sha256(os.fsencode(f"{remote}\n{ref}")).hexdigest()[:24]
        local = f"refs/sentry-dagster/{digest}"
        flags = ("--no-tags", "--no-recurse-submodules", "--no-write-fetch-head", "--refmap=")
        self._out("fetch", "--quiet", *flags, "--", _argument(remote), f"+{_argument(ref)}:{local}")
        return self.commit(local)

    def files(self, ref: str) -> Files:
        commit = self.commit(ref)
        paths = self._paths("ls-tree", "-r", "-z", "--name-only", commit)
        return Files(paths, cache(lambda path: self._read(commit, path)))

    def change(self, base: str, head: str | None = None) -> Change:
        """Return what `head` changed since it forked from `base`.

        Without a `head`, the working tree is used, including uncommitted and untracked files.
        """
        tip, last = self.commit(base), self.commit(head or "HEAD")
        found = self._run("merge-base", tip, last)
        if found.returncode:
            remedy = _DEEPEN if self._shallow() else "Name the branch that this one was made from."
            raise ConfigError(f"'{base}' and '{head or 'HEAD'}' have no commit in common. {remedy}")
        fork = found.stdout.decode().strip()
        listing = ("-z", "--name-only", "--no-renames", "--no-ext-diff", "--no-textconv")
        paths = self._paths("diff-tree", "-r", *listing, fork, last)
        edited = untracked = frozenset[str]()
        if head is None:
            edited = self._paths("diff", *listing, last, "--")
            untracked = self._paths("ls-files", "-z", "--others", "--exclude-standard")
        paths |= edited | untracked
        after = self.files(last) if head else self._working_tree(edited | untracked)
        old = self.files(fork)
        before = Files(old.paths, lambda path: (old if path in paths else after).read(path))
        return Change(tip, last, paths, before, after, edited | untracked, untracked)

    def _working_tree(self, uncommitted: frozenset[str]) -> Files:
        committed = self.files("HEAD")
        present = {path for path in uncommitted if os.path.lexists(self.root / path)}

        def read(path: str) -> str:
            file = self.root / path
            if not file.resolve().is_relative_to(self.root):
                raise ReadError(f"{path} links to a file outside the repository.")
            # A sparse checkout leaves out files that the commit has.
            return read_text(file) if file.exists() else committed.read(path)

        return Files(frozenset(committed.paths) - uncommitted | present, cache(read))

    def _read(self, commit: str, path: str) -> str:
        source = f"{path} at {commit[:12]}"
        if "\n" in path:
            raise ReadError(f"Cannot read {source}. Rename it without the line break.")
        request = os.fsencode(f"{commit}:{path}\n")
        header = self._out("cat-file", "--batch-check", "--follow-symlinks", stdin=request).split()
        if header[1:2] != [b"blob"]:
            raise ReadError(f"Cannot read {source}: it is not a file in the repository.")
        if int(header[2]) > MAX_BYTES:
            raise ConfigError(f"{source} is over the limit of {MAX_BYTES:,} bytes.")
        return decode(self._out("cat-file", "blob", header[0].decode()), source)

    def _shallow(self) -> bool:
        return self._out("rev-parse", "--is-shallow-repository").strip() == b"true"

    def _paths(self, *arguments: str) -> frozenset[str]:
        return frozenset(filter(None, os.fsdecode(self._out(*arguments)).split("\0")))

    def _out(self, *arguments: str, stdin: bytes = b"") -> bytes:
        done = self._run(*arguments, stdin=stdin)
        if done.returncode:
            raise ReadError(f"git {arguments[0]} failed in {self.root}: {_complaint(done)}")
        return done.stdout

    def _run(self, *arguments: str, stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
        return _git(self.root, arguments, self._timeout, stdin)


def _git(
    folder: Path, arguments: Sequence[str], timeout: float, stdin: bytes = b""
) -> subprocess.CompletedProcess[bytes]:
    settings = [word for setting in _QUIET for word in ("-c", setting)]
    try:
        return subprocess.run(
            ["git", "-C", folder, *settings, *arguments],
            input=stdin,
            capture_output=True,
            timeout=timeout,
            env={**os.environ, "GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0"},
        )
    except FileNotFoundError:
        raise ConfigError("git is not installed. Install it, and put it on PATH.") from None
    except subprocess.TimeoutExpired:
        raise ReadError(
            f"git {arguments[0]} took over {timeout:g} s. Check that the remote can be reached."
        ) from None


def _argument(text: str) -> str:
    if not text or text.startswith("-") or not text.isprintable():
        shown = _CREDENTIALS.sub("", text)
        raise ConfigError(f"{shown!r} is not a git ref or remote. Write it like origin/main.")
    return text


def _complaint(done: subprocess.CompletedProcess[bytes]) -> str:
    words = " ".join(done.stderr.decode(errors="replace").split()).removeprefix("fatal: ")
    return _CREDENTIALS.sub("", words)[:500].rstrip(".") + "."
