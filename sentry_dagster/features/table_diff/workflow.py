"""Diff two tables, named or given by path. Nothing is judged or recorded."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sentry_dagster.assessment.masking import masked
from sentry_dagster.backends import paths
from sentry_dagster.backends.capabilities import ReadsRowsLocally
from sentry_dagster.backends.local.backend import compare_sources
from sentry_dagster.backends.local.source import Source
from sentry_dagster.errors import ConfigError, LedgerError, ReadError, suggest
from sentry_dagster.model.diff import Diff, DiffOptions, Profile, Tolerance
from sentry_dagster.model.lineage import BlastRadius
from sentry_dagster.model.names import TableName
from sentry_dagster.model.snapshot import Snapshot

if TYPE_CHECKING:
    from sentry_dagster.backends.base import Backend
    from sentry_dagster.project import Project

_VERSIONED = re.compile(r"(.+)@[vV](\d{1,18})", re.DOTALL)
_MOST_SAMPLES = 1000
_WORTH_THE_LEDGER = 200_000_000
"""The size in bytes above which a stored profile is used. Counting a smaller table is faster than
opening the ledger.
"""


@dataclass(frozen=True)
class _Named:
    project: "Project"
    backend: "Backend"
    snapshot: Snapshot
    source: Source | None = None
    """The opened rows, if this process can read them. Keeping them saves loading a log again."""


def diff(
    base: str | os.PathLike[str],
    candidate: str | os.PathLike[str],
    *,
    project: "Project | Callable[[], Project] | None" = None,
    keys: str | Sequence[str] = (),
    ignore: str | Sequence[str] = (),
    tolerance: Mapping[str, float | Tolerance] | None = None,
    renames: Mapping[str, str] | None = None,
    where: str | None = None,
    segment_by: str | Sequence[str] = (),
    sample_pct: float | None = None,
    max_samples: int | None = None,
    memory_limit: int | None = None,
) -> Diff:
    """Compare two tables. Each is a name, a Delta folder or a Parquet path, with `@vN` for a
    version.

    Only names need the project, which may be given as a function that opens it. A named table's
    configured settings and masks apply, and each argument given here overrides its setting.
    """
    given = {
        "keys": _names(keys),
        "ignore": _names(ignore),
        "tolerance": {name: _bound(name, value) for name, value in (tolerance or {}).items()},
        "renames": dict(renames or {}),
        "where": where,
        "segment_by": _names(segment_by),
        "sample_pct": sample_pct,
        "max_samples": max_samples,
    }
    overrides: dict[str, Any] = {k: v for k, v in given.items() if v not in (None, (), {})}
    _check_ranges(sample_pct, max_samples)
    opened = cache(lambda: project() if callable(project) else project)
    old, new = (_open(os.fspath(side), opened) for side in (base, candidate))
    named = [side for side in (new, old) if isinstance(side, _Named)]
    options = replace(_settings(named) if named else DiffOptions(), **overrides)
    if options.where is not None and not options.where.strip():
        options = replace(options, where=None)
    options, notes = masked(options, [*map(_tagged, {s.snapshot.table: s for s in named}.values())])
    try:
        known = _stored_profile(old, options) if isinstance(old, _Named) else None
    except (LedgerError, ConfigError):
        known, notes = None, (*notes, "The ledger cannot be used, so the base was counted afresh.")
    found = _compare(old, new, options, memory_limit, known)
    return replace(found, notes=(*found.notes, *notes))


def _compare(
    old: Source | _Named,
    new: Source | _Named,
    options: DiffOptions,
    memory_limit: int | None,
    known: Profile | None,
) -> Diff:
    if isinstance(old, _Named) and isinstance(new, _Named) and _share_a_warehouse(old, new):
        return new.backend.compare(old.snapshot, new.snapshot, options, known).diff
    backends = (side.backend for side in (new, old) if isinstance(side, _Named))
    limits = (each.memory_limit for each in backends if isinstance(each, ReadsRowsLocally))
    limit = memory_limit or next(filter(None, limits), None)
    return compare_sources(_source(old), _source(new), options, limit, known)


def _tagged(side: _Named) -> BlastRadius:
    from sentry_dagster.lineage.walk import Walk

    return Walk(side.project.catalogs(), side.snapshot.table, 0, 1).radius


def _stored_profile(base: _Named, options: DiffOptions) -> Profile | None:
    """The ledger's profile of a large accepted version, which saves counting it."""
    project, snapshot = base.project, base.snapshot
    if snapshot.version is None or not project.config.protects(snapshot.table):
        return None
    size = base.source.size() if base.source else base.backend.size(snapshot)
    if (size or 0) <= _WORTH_THE_LEDGER:
        return None
    found = project.ledger.baselines.accepted_at(
        snapshot.table, snapshot.identity, snapshot.version
    )
    return (
        found.profile if found and found.profile and found.profile.scope == options.scope else None
    )


def _open(text: str, project: Callable[[], "Project | None"]) -> Source | _Named:
    version = None
    if (pinned := _VERSIONED.fullmatch(text)) and not os.path.exists(text):  # noqa: PTH110
        text, version = pinned[1], int(pinned[2])
    if _is_path(text):
        return paths.open_path(text, version)
    try:
        opened = project()
    except ConfigError as error:
        raise ConfigError(
            f"'{text}' is no file or folder, so it is a table's name. {error}"
        ) from None
    if opened is None:
        raise ConfigError(f"'{text}' is no file or folder, and a table's name needs a sentry.yml.")
    table = TableName(text)
    backend = opened.backend(table)
    if isinstance(backend, ReadsRowsLocally):
        if source := backend.open_source(table, version):
            return _Named(opened, backend, source.snapshot, source)
    elif snapshot := backend.snapshot(table, version):
        return _Named(opened, backend, snapshot)
    raise ConfigError(f"There is no table {table}. {_nearest(opened, table)}".rstrip())


def _is_path(text: str) -> bool:
    """Return whether an argument is a path and not a table's name.

    A bare word is a name, unless the working folder has a table at that path.
    """
    if not text.strip():
        raise ConfigError("A side is empty. Give a table's name, a Delta folder or a Parquet file.")
    if "`" not in text and (set(text) & {"/", os.sep} or text.startswith((".", "~"))):
        return True
    is_file_name = text.lower().endswith(".parquet") and text.count(".") != 2
    return is_file_name or (os.path.exists(text) and paths.is_table(Path(text)))  # noqa: PTH110


def _nearest(project: "Project", table: TableName) -> str:
    known = project.config.protected()
    if len(table.parts) > 1:
        try:
            known += project.backend(table).tables(TableName.of(*table.parts[:-1]))
        except ReadError as error:
            return f"Its schema could not be listed: {error}"
    return suggest(table, (name for name in known if name != table))


def _settings(named: list[_Named]) -> DiffOptions:
    """Return the diff options of the first protected table, or the defaults if neither is
    protected.
    """
    project, tables = named[0].project, [side.snapshot.table for side in named]
    protected = filter(project.config.protects, tables)
    return project.config.table(next(protected, tables[0])).diff_options


def _share_a_warehouse(old: _Named, new: _Named) -> bool:
    return old.backend is new.backend and new.source is None


def _source(side: Source | _Named) -> Source:
    if isinstance(side, Source):
        return side
    if side.source is None:
        raise ConfigError(
            f"{side.snapshot.table} can be compared only with a table of the same backend, "
            "since its rows never leave it."
        )
    return side.source


def _names(names: str | Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def _bound(name: str, value: float | Tolerance) -> Tolerance:
    bound = value if isinstance(value, Tolerance) else Tolerance(value)
    if not (0 <= bound.abs < float("inf") and 0 <= bound.rel < float("inf")):
        raise ConfigError(f"The tolerance of '{name}' must be a finite number, zero or more.")
    return bound


def _check_ranges(sample_pct: float | None, max_samples: int | None) -> None:
    if sample_pct is not None and not 0 < sample_pct <= 100:
        raise ConfigError(f"sample_pct is {sample_pct:g}. It must be above 0, and at most 100.")
    if max_samples is not None and not 0 <= max_samples <= _MOST_SAMPLES:
        raise ConfigError(f"max_samples is {max_samples}. It must be from 0 to {_MOST_SAMPLES}.")
