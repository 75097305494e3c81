"""A repository's files at one commit or in the working tree, and glob matching on their paths."""

import posixpath
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property


@dataclass(frozen=True)
class Files:
    """A set of files, and a function that reads one or raises a `SentryError`.

    `paths` are relative to the repository's root and use forward slashes.
    """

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
    """The files that a branch changed since it forked from its base.

    A renamed file is in `paths` under both its old and its new name.
    """

    base: str
    """The commit at the tip of the base."""
    head: str
    paths: frozenset[str]
    before: Files
    after: Files
    uncommitted: frozenset[str] = frozenset()
    untracked: frozenset[str] = frozenset()

    def texts(self, path: str) -> tuple[str, str]:
        """Return a file's text before and after the change. It is empty where the file does not
        exist.
        """
        before, after = (s.read(path) if path in s.paths else "" for s in (self.before, self.after))
        return before, after


def join(folder: str, path: str) -> str:
    """Turn a path relative to `folder` into one relative to the root. The root itself is `""`."""
    joined = posixpath.normpath(posixpath.join(folder, path.replace("\\", "/")))
    return "" if joined == "." else joined


def within(path: str, folder: str) -> bool:
    return not folder or path == folder or path.startswith(folder + "/")


def matches(path: str, pattern: str) -> bool:
    """Return whether a path matches a glob, or lies in a folder that does.

    `*` matches within one path segment, and `**` matches across folders.
    """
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
