"""Which notebooks the jobs and pipelines run, directly or through other notebooks."""

import glob
import posixpath
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from sentry_dagster.features.scan.inventory import Inventory, Script

_ENDING = re.compile(r"\.(py|sql|scala|r|ipynb)$", re.I)
_UNKNOWN = re.compile(r"\$?\{+[^{}]*\}+")


def stem(path: str) -> str:
    """Return a notebook's path without its extension or `/Workspace` prefix, as `%run`
    writes it.
    """
    return _ENDING.sub("", re.sub(r"^/Workspace(?=/)", "", path))


def exactly(path: str) -> str:
    """A glob for one path, in which any part that is filled in at run time matches anything."""
    return "*".join(map(glob.escape, _UNKNOWN.split(stem(path))))


def anywhere(path: str) -> str:
    """Return a glob that matches a file of this name in any folder.

    It is for paths that are relative to something other than the scanned folder, such as a Git
    source.
    """
    return "*/" + exactly(posixpath.basename(path))


def matching(inventory: Inventory, patterns: Iterable[str]) -> list[Script]:
    globs = list(patterns)
    exact, wild = set(globs), [pattern for pattern in globs if set(pattern) & set("*[")]
    return [
        script
        for script in inventory.scripts.values()
        if script.kind in ("file", "notebook")
        and (
            (path := stem(script.name)) in exact
            or any(fnmatchcase(path, p) or fnmatchcase(f"/{path}", p) for p in wild)
        )
    ]


def scheduled(inventory: Inventory) -> set[str]:
    """Return globs for every file that a job or pipeline runs, directly or through other
    notebooks.
    """
    found: set[str] = set()
    new = {*inventory.also_run, *(pattern for job in inventory.jobs for pattern in job.runs)}
    while new:
        found |= new
        new = {
            _called(inventory, script.name, run.path)
            for script in matching(inventory, new)
            for code in script.readings
            for run in code.runs
        } - found
    return found


def _called(inventory: Inventory, caller: str, path: str) -> str:
    if _UNKNOWN.match(path) or (path.startswith("/") and inventory.type == "folder"):
        return anywhere(path)
    return exactly(posixpath.normpath(posixpath.join(posixpath.dirname(caller), path)))


def why_unknown(inventory: Inventory) -> str | None:
    """Return the reason why orphan notebooks cannot be identified, or None if they can."""
    gaps = [gap for gap in inventory.gaps if not gap.unparsed]
    if any(gap.collection in ("jobs", "pipelines") for gap in inventory.gaps):
        return "not all jobs and pipelines were read"
    if not inventory.job_folders:
        return "there is no Asset Bundle here to say which jobs exist"
    collection = inventory.collection("notebook")
    read = {exactly(script.name) for script in inventory.scripts.values()}
    for pattern in scheduled(inventory) - read:
        if any(g.covers(collection, pattern) or exactly(g.name or "") == pattern for g in gaps):
            return "a notebook that a job runs was not read, and it may run others"
    return None
