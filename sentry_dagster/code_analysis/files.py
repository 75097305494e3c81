"""The files of one state of a repository, and globs over their paths."""

import posixpath
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property


@dataclass(frozen=True)
class Files:
    """`paths` lead from the root, with forward slashes. `read` raises a `SentryError`."""

    paths: Collection[str]
    read: Callable[[str], str]

    def glob(self, pattern: str) -> list[str]:
        return sorted(path for path in self.paths if matches(path, pattern))

    def named(self, name: str) -> list[str]:
        """The paths that end in this file name."""
        return self._by_name.get(name, [])

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for path in sorted(self.paths):
            found.setdefault(posixpath.basename(path), []).append(path)
        return found


@dataclass(frozen=True)
class Change:
    """A branch's difference from where it left its base. A renamed file is in `paths` twice."""

    base: str
    """The commit at the tip of the base."""
    head: str
    paths: frozenset[str]
    before: Files
    after: Files
    uncommitted: frozenset[str] = frozenset()
    untracked: frozenset[str] = frozenset()

    def texts(self, path: str) -> tuple[str, str]:
        """A file before and after, empty on a side that lacks it."""
        before, after = (s.read(path) if path in s.paths else "" for s in (self.before, self.after))
        return before, after


def join(folder: str, path: str) -> str:
    """A path as written in a file in `folder`, from the root. The root itself is empty."""
    joined = posixpath.normpath(posixpath.join(folder, path.replace("\\", "/")))
    return "" if joined == "." else joined


def within(path: str, folder: str) -> bool:
    return not folder or path == folder or path.startswith(folder + "/")


def matches(path: str, pattern: str) -> bool:
    """`*` stays within one name and `**` crosses folders. A folder matches all that it holds."""
    return within(path, pattern) or _match(path.split("/"), pattern.split("/"))


def _match(names: Sequence[str], globs: Sequence[str]) -> bool:
    reached = {0}
    for glob in globs:
        if glob.startswith("**"):
            reached = set(range(min(reached), len(names) + 1))
        if glob != "**":
            reached = {i + 1 for i in reached if i < len(names) and fnmatchcase(names[i], glob)}
        if not reached:
            return False
    return True
