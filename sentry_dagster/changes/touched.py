"""Which protected tables a change touches."""

import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from sentry_dagster.changes.bundle_trace import trace_bundles
from sentry_dagster.changes.dbt import trace_dbt
from sentry_dagster.changes.files import Change, join, matches, within
from sentry_dagster.changes.trace import Trace, is_exact, is_vague
from sentry_dagster.code.facts import TableUse
from sentry_dagster.config.dbt import read_manifest
from sentry_dagster.config.load import Config
from sentry_dagster.config.tables import fill_pattern
from sentry_dagster.errors import ConfigError
from sentry_dagster.model.names import TableName
from sentry_dagster.model.text import listing


@dataclass(frozen=True)
class Touched:
    """`tables` gives the reasons for each. While anything is `unresolved`, there may be more."""

    tables: dict[TableName, tuple[str, ...]]
    unresolved: tuple[str, ...] = ()
    unprotected: tuple[str, ...] = ()
    """Tables that the change affects and no entry of `tables:` covers."""
    partial: tuple[str, ...] = ()
    """Names that are partly unknown, and cannot be any protected table whatever the rest is."""
    untraced: tuple[TableName, ...] = ()
    """Protected tables that no file is known to write, so that no change can touch them."""


def touched_tables(
    config: Config, protected: Sequence[TableName], change: Change, folder: str = ""
) -> Touched:
    """Trace a change through `paths`, dbt and bundles. `folder` leads to sentry.yml's folder."""
    reasons: dict[TableName, list[str]] = {}
    traced, explained = set(), set[str]()
    for table in protected:
        globs = _globs(config, table, folder)
        if found := sorted({path for glob in globs for path in _matching(change.paths, glob)}):
            reasons[table] = [listing(found, 3)]
            explained.update(found)
        if any(any(_matching(change.after.paths, glob)) for glob in globs):
            traced.add(table)
    names, traces = _Names(config, protected), _traces(config, change, folder, explained)
    traced.update(t for trace in traces for name in trace.known for t in names.meant_by(name))
    writes = [(name, reason) for trace in traces for name, reason in trace.writes.items()]
    for name, reason in writes:
        for table in names.meant_by(name):
            reasons.setdefault(table, []).append(
                reason if name == table else f"{reason} (as {name})"
            )
    unmatched = sorted({name for name, _ in writes if not names.meant_by(name)})
    return Touched(
        tables={table: tuple(dict.fromkeys(reasons[table])) for table in sorted(reasons)},
        unresolved=tuple(dict.fromkeys(line for trace in traces for line in trace.unresolved)),
        unprotected=tuple(filter(is_exact, unmatched)),
        partial=tuple(name for name in unmatched if not is_exact(name)),
        untraced=tuple(t for t in protected if t not in traced and t not in reasons),
    )


def _matching(paths: Iterable[str], glob: str) -> Iterator[str]:
    """A submodule changes as one path, which then stands for all that a glob names inside it."""
    start = re.split(r"[*?[]", glob)[0].rstrip("/")
    return (
        path
        for path in paths
        if (path.startswith(start) and matches(path, glob)) or within(start, path)
    )


def _globs(config: Config, table: TableName, folder: str) -> list[str]:
    places = dict(zip(("table", "schema", "catalog"), reversed(table.parts), strict=False))
    return [
        join(folder, re.sub(r"\{(\w+)\}", lambda m: places.get(m[1], m[0]), glob)).lstrip("/")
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
            f"`ci.dbt_project` in {config.path.name} to the folder that holds its dbt_project.yml."
        )
    return projects[0]


class _Names:
    """The protected tables that a name in code can mean, in production or in a CI build."""

    def __init__(self, config: Config, protected: Sequence[TableName]) -> None:
        self._config = config
        self._aliases: dict[str, list[TableName]] = {}
        for table in protected:
            settings = config.table(table)
            builds = [fill_pattern(p, table, "0") for p in (settings.candidate, settings.staging)]
            for alias in (table, *builds):
                self._aliases.setdefault(_any_number(alias), []).append(table)
        self._protected = dict.fromkeys(protected)

    def meant_by(self, name: str) -> list[TableName]:
        use = TableUse(name, 0)
        table = use.table
        if table and (
            table in self._protected or (is_exact(name) and self._config.protects(table))
        ):
            return [table]
        if table is None or not is_exact(name):
            return [] if is_vague(name) else list(filter(use.may_be, self._protected))
        return [t for t in self._aliases.get(_any_number(table), ()) if self._builds(t, table)]

    def _builds(self, table: TableName, name: TableName) -> bool:
        settings = self._config.table(table)
        return any(
            fill_pattern(pattern, table, number) == name
            for pattern in (settings.candidate, settings.staging)
            for number in ["0", *re.findall(r"\d+", name)]
        )


def _any_number(name: str) -> str:
    return re.sub(r"\d+", "0", name)
