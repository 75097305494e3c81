"""Which protected tables a change touches."""

import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from sentry_dagster.changes.dbt import trace_dbt
from sentry_dagster.changes.files import Change, join, matches
from sentry_dagster.changes.trace import Trace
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
    untraced: tuple[TableName, ...] = ()
    """Protected tables that no file is known to write, so that no change can touch them."""


def touched_tables(
    config: Config, protected: Sequence[TableName], change: Change, folder: str = ""
) -> Touched:
    """Trace a change through `paths`, dbt and bundles. `folder` leads to sentry.yml's folder."""
    reasons: dict[TableName, list[str]] = {}
    traced, unprotected, unresolved = set(), set(), []
    for table in protected:
        globs = _globs(config, table, folder)
        if found := sorted(p for p in change.paths if any(matches(p, glob) for glob in globs)):
            reasons[table] = [listing(found, 3)]
        elif not globs or not any(matches(p, g) for g in globs for p in change.after.paths):
            continue
        traced.add(table)
    names = _Names(config, protected)
    for trace in _traces(config, change, folder):
        unresolved += trace.unresolved
        traced.update(table for name in trace.known for table in names.meant_by(name))
        for name, reason in trace.writes.items():
            tables = names.meant_by(name)
            for table in tables:
                perhaps = f" (as {name})" if "*" in name else ""
                reasons.setdefault(table, []).append(reason + perhaps)
            if not tables:
                unprotected.add(name)
    return Touched(
        {table: tuple(dict.fromkeys(reasons[table])) for table in sorted(reasons)},
        tuple(dict.fromkeys(unresolved)),
        tuple(sorted(unprotected)),
        tuple(table for table in protected if table not in traced and table not in reasons),
    )


def _globs(config: Config, table: TableName, folder: str) -> list[str]:
    places = dict(zip(("table", "schema", "catalog"), reversed(table.parts), strict=False))
    return [
        join(folder, re.sub(r"\{(\w+)\}", lambda m: places.get(m[1], m[0]), glob)).lstrip("/")
        for glob in config.table(table).paths
    ]


def _traces(config: Config, change: Change, folder: str) -> Iterator[Trace]:
    ci = config.settings.ci
    if manifest := config.settings.dbt_manifest:
        project = _dbt_folder(config, manifest, change, folder)
        yield trace_dbt(change, read_manifest(manifest), project, follow=ci.follow_dependencies)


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
        if "*" in name:
            glob = name.replace("[", "[[]").replace("?", "[?]")
            return [table for table in self._protected if fnmatchcase(_in_full(table), glob)]
        table = TableName(name)
        if table in self._protected or self._config.protects(table):
            return [table]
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


def _in_full(table: TableName) -> str:
    return ".".join(("", "", *table.parts)[-3:])
