"""Which protected tables a change touches."""

import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from sentry_dagster.code_analysis.facts import TableUse, is_exact, is_vague
from sentry_dagster.code_analysis.files import Change, join, matches, within
from sentry_dagster.config.dbt import read_manifest
from sentry_dagster.config.load import Config
from sentry_dagster.config.tables import fill_pattern
from sentry_dagster.errors import ConfigError
from sentry_dagster.features.review.changes.bundle_trace import trace_bundles
from sentry_dagster.features.review.changes.dbt import trace_dbt
from sentry_dagster.features.review.changes.trace import Trace
from sentry_dagster.model.names import TableName
from sentry_dagster.model.text import listing


@dataclass(frozen=True)
class Touched:
    """The protected tables that a change affects, each with the reasons why.

    `unresolved` lists code that could not be traced. If there is any, more tables may be affected.
    """

    tables: dict[TableName, tuple[str, ...]]
    unresolved: tuple[str, ...] = ()
    unprotected: tuple[str, ...] = ()
    """Tables that the change affects and no entry of `tables:` covers."""
    partial: tuple[str, ...] = ()
    """Written names that are partly unknown, but cannot match any protected table."""
    untraced: tuple[TableName, ...] = ()
    """Protected tables that no file is known to write, so no change can be traced to them."""
    everything: bool = False
    """Whether `tables` has every protected table, in which case unresolved code cannot hide one."""


def touched_tables(
    config: Config, protected: Sequence[TableName], change: Change, folder: str = ""
) -> Touched:
    """Trace a change to protected tables through their `paths`, through dbt and through bundles.

    `folder` is the folder of sentry.yml, relative to the repository's root.
    """
    reasons: dict[TableName, list[str]] = {}
    unrelated = [join(folder, glob).lstrip("/") for glob in config.settings.ci.unrelated]
    explained = {path for path in change.paths if any(matches(path, glob) for glob in unrelated)}
    traced = set()
    for table in protected:
        globs = _globs(config, table, folder)
        if found := sorted({path for glob in globs for path in _matching(change.paths, glob)}):
            reasons[table] = [listing(found, 3)]
            explained.update(found)
        if any(any(_matching(change.after.paths, glob)) for glob in globs):
            traced.add(table)
    names, traces = _Names(config, protected), _traces(config, change, folder, explained)
    traced.update(t for trace in traces for name in trace.known for t in names.meant_by(name))
    untraced, unmatched = [table for table in protected if table not in traced], set()
    for name, reason in (write for trace in traces for write in trace.writes.items()):
        # A development target changes the catalog and schema, so fall back to matching by the
        # table's own name.
        tables = names.meant_by(name) or [t for t in untraced if name.endswith(f".{t.parts[-1]}")]
        for table in tables:
            alias = "" if name == table else f" (as {name})"
            reasons.setdefault(table, []).append(reason + alias)
        if not tables:
            unmatched.add(name)
    return Touched(
        tables={table: tuple(dict.fromkeys(reasons[table])) for table in sorted(reasons)},
        unresolved=tuple(dict.fromkeys(line for trace in traces for line in trace.unresolved)),
        unprotected=tuple(filter(is_exact, sorted(unmatched))),
        partial=tuple(name for name in sorted(unmatched) if not is_exact(name)),
        untraced=tuple(table for table in untraced if table not in reasons),
        everything=not config.globs and reasons.keys() >= set(protected),
    )


def _matching(paths: Iterable[str], glob: str) -> Iterator[str]:
    """Yield the changed paths that match a glob.

    Git reports a changed submodule as one path, so that path matches any glob inside it.
    """
    start = re.split(r"[*?[]", glob)[0].rstrip("/")
    return (
        path
        for path in paths
        if (path.startswith(start) and matches(path, glob)) or within(start, path)
    )


def _globs(config: Config, table: TableName, folder: str) -> list[str]:
    placeholders = dict(zip(("table", "schema", "catalog"), reversed(table.parts), strict=False))
    return [
        join(folder, re.sub(r"\{(\w+)\}", lambda m: placeholders.get(m[1], m[0]), glob)).lstrip("/")
        for glob in config.table(table).paths
    ]


def _traces(config: Config, change: Change, folder: str, explained: set[str]) -> list[Trace]:
    ci, traces = config.settings.ci, []
    if manifest := config.settings.dbt_manifest:
        project = _dbt_folder(config, manifest, change, folder)
        follow = ci.follow_dependencies
        traces.append(trace_dbt(change, read_manifest(manifest), project, follow=follow))
        explained = explained | traces[0].files
    return [*traces, trace_bundles(change, ci, folder, explained)]


def _dbt_folder(config: Config, manifest: Path, change: Change, folder: str) -> str:
    projects = [posixpath.dirname(path) for path in change.after.named("dbt_project.yml")]
    if (named := config.settings.ci.dbt_project) is not None:
        projects = [project for project in projects if project == join(folder, named)]
    elif len(projects) > 1:
        above = [join(folder, os.path.relpath(p, config.folder)) for p in manifest.parents]
        projects = [project for project in above if project in projects][:1]
    if not projects:
        raise ConfigError(
            f"Cannot tell which dbt project in the repository {manifest} is of. Set "
            f"`ci.dbt_project` in {config.path.name} to the folder that has its dbt_project.yml."
        )
    return projects[0]


class _Names:
    """The protected tables that a name in code can mean, in production or in a CI build."""

    def __init__(self, config: Config, protected: Sequence[TableName]) -> None:
        self._config, self._protected = config, dict.fromkeys(protected)
        self._by_pattern: dict[str, list[TableName]] = {}
        for name in (*protected, *config.globs):
            tables = self._by_pattern.setdefault(config.table(name).candidate, [])
            tables += [] if name in config.globs else [TableName(name)]

    def meant_by(self, name: str) -> list[TableName]:
        use = TableUse(name, 0)
        table = use.table
        if table and table in self._protected:
            return [table]
        if table is None or not is_exact(name):
            return [] if is_vague(name) else list(filter(use.may_be, self._protected))
        return [table] if self._config.protects(table) else sorted(set(self._built_as(table)))

    def _built_as(self, build: TableName) -> Iterator[TableName]:
        """Yield the protected tables whose `candidate` pattern produces the name `build`.

        The table's name is also recovered from the pattern, since a table that is protected by a
        glob may not be listed anywhere.
        """
        for pattern, tables in self._by_pattern.items():
            pieces = re.split(r"\{(\w+)\}", pattern.lower())
            found = re.fullmatch("(.+)".join(map(re.escape, pieces[::2])), build)
            if found is None:
                continue
            placeholders = dict(zip(pieces[1::2], found.groups(), strict=True))
            parts = [
                placeholders.get(placeholder, "") for placeholder in ("catalog", "schema", "table")
            ]
            spelled = [TableName.of(*parts)] if all(parts) else []
            alike = [t for t in tables if t.parts[-1] in build or "table" not in placeholders]
            for table in filter(self._config.protects, [*spelled, *alike]):
                own = self._config.table(table).candidate
                if fill_pattern(own, table, placeholders.get("pr", "0")) == build:
                    yield table
