"""Diff two tables, and export the rows that differ. Nothing is judged or recorded."""

import os
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sentry_dagster.assessment.masking import masked
from sentry_dagster.errors import ConfigError, LedgerError, RefusedError
from sentry_dagster.features.table_diff.csv_side.style import csv_style
from sentry_dagster.features.table_diff.engines import TRANSFER_LIMIT, Comparing
from sentry_dagster.features.table_diff.rows_file import for_export, rows_file
from sentry_dagster.features.table_diff.sides import CsvPath, Side, Sides, Stored, path_of
from sentry_dagster.model.assessment import TableAssessment
from sentry_dagster.model.diff import Diff, DiffOptions, Profile, Tolerance
from sentry_dagster.model.lineage import BlastRadius
from sentry_dagster.model.snapshot import Snapshot

if TYPE_CHECKING:
    import pyarrow

    from sentry_dagster.project import Project

_MOST_SAMPLES = 1000
_WORTH_THE_LEDGER = 200_000_000
"""The size in bytes above which a stored profile is used. Counting a smaller table is faster than
opening the ledger.
"""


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
    rows: str | os.PathLike[str] | None = None,
    csv: Mapping[str, str] | None = None,
    transfer_limit: int | None = None,
) -> Diff:
    """Compare two tables, and with `rows` write every differing row to that file.

    Each is a name, a Delta folder, a Parquet or CSV path, or a PostgreSQL URL. Only names need the
    project, which may be given as a function that opens it. A named table's configured settings and
    masks apply, and each argument given here overrides its setting.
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
    if rows is not None and sample_pct not in (None, 100):
        raise ConfigError("An export has every differing row, so it takes no sample_pct. Drop one.")
    style, texts = csv_style(csv or {}), [os.fspath(side) for side in (base, candidate)]
    sides = Sides(cache(lambda: project() if callable(project) else project))
    old, new = map(sides.open, texts)
    if csv and not any(isinstance(side, CsvPath) for side in (old, new)):
        raise ConfigError("--csv describes a CSV file, and neither side is one. Leave it out.")
    options, notes = _options([new, old], overrides, exporting=rows is not None)
    try:
        known = _stored_profile(old, options)
    except (LedgerError, ConfigError):
        known, notes = None, (*notes, "The ledger cannot be used, so the base was counted afresh.")
    paths = [
        path_of(t) for t, s in zip(texts, (old, new), strict=True) if not isinstance(s, Stored)
    ]
    with nullcontext() if rows is None else rows_file(rows, paths) as file:
        limit = TRANSFER_LIMIT if transfer_limit is None else transfer_limit
        found = Comparing(options, file, memory_limit, limit, style).run(old, new, known)
        if file:
            file.verify(found)
    return replace(
        found,
        base=found.base and _labelled(found.base, old),
        candidate=_labelled(found.candidate, new),
        notes=(*found.notes, *notes),
    )


def stream_rows(write: Callable[[Path], object]) -> "pyarrow.RecordBatchReader":
    """Stream the rows that `write` exports to a temporary file, which goes with the reader."""
    import pyarrow
    from pyarrow.parquet import ParquetFile

    def schema_and_batches() -> Iterator[Any]:
        with ExitStack() as stack:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="sentry-dagster-"))
            write(path := Path(folder, "rows.parquet"))
            file = stack.enter_context(ParquetFile(path))
            yield file.schema_arrow
            for group in range(file.num_row_groups):
                yield from file.iter_batches(row_groups=[group])

    stream = schema_and_batches()
    return pyarrow.RecordBatchReader.from_batches(next(stream), stream)


def export_assessed(project: "Project", id: str, path: str | os.PathLike[str]) -> int:
    """Write the rows that differed in a recorded assessment to a file, and return their number.

    The ledger keeps no rows, so the two versions are compared again.
    """
    table = _only_table(project, id)
    recorded = _comparable_again(table)
    backend = project.backend(table.table)
    new = Stored.at(project, backend, recorded.candidate)
    old = recorded.base and Stored.at(project, backend, recorded.base)
    own = Stored(project, backend, replace(recorded.candidate, table=table.table))
    options, _ = _options([own, new], {}, exporting=True)
    with rows_file(path) as file:
        comparing = Comparing(options, file)
        found = comparing.run(old, new) if old else comparing.creation(new)
        file.verify(found)
        if found.rows != recorded.rows and not recorded.sample_pct:
            raise RefusedError(
                f"The rows or the settings of {table.table} have changed since {table.id}, so an "
                "export would not match its report. Use `sentry-dagster diff` with --rows."
            )
    return file.rows


def _only_table(project: "Project", id: str) -> TableAssessment:
    tables = project.ledger.assessments.get(id).tables
    if len(tables) != 1:
        choices = ", ".join(f"{table.id} for {table.table}" for table in tables) or "it has none"
        raise ConfigError(f"A file takes the rows of one table. Give that table's id: {choices}.")
    return tables[0]


def _comparable_again(table: TableAssessment) -> Diff:
    if table.diff is None:
        why = f"its diff failed: {table.error}"
    elif table.preview:
        why = "it is a preview, whose sandbox has been deleted"
    elif table.diff.method in ("profile", "schema"):
        why = f"it compared only {table.diff.method}s, and paired no rows"
    else:
        return table.diff
    raise RefusedError(f"{table.id} has no rows to export, as {why.rstrip('.')}.")


def _options(
    sides: Sequence[Side], overrides: Mapping[str, Any], exporting: bool
) -> tuple[DiffOptions, tuple[str, ...]]:
    """Return the options and any notes on them. The first protected side's settings apply."""
    named = {s.snapshot.table: s.project for s in sides if isinstance(s, Stored) and s.project}
    ranked = sorted(named, key=lambda table: not named[table].config.protects(table))
    settings = [named[table].config.table(table).diff_options for table in ranked]
    options = replace(settings[0] if settings else DiffOptions(), **overrides)
    if options.where is not None and not options.where.strip():
        options = replace(options, where=None)
    tagged = [_tagged(project, table) for table, project in named.items()]
    if exporting:
        options = for_export(options, settings, any(table.tags_unknown for table in tagged))
    return masked(options, tagged)


def _tagged(project: "Project", table: str) -> BlastRadius:
    from sentry_dagster.lineage.walk import Walk

    return Walk(project.catalogs(), table, 0, 1).radius


def _stored_profile(base: Side, options: DiffOptions) -> Profile | None:
    """The ledger's profile of a large accepted version, which saves counting it."""
    if not (isinstance(base, Stored) and base.project):
        return None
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


def _labelled(snapshot: Snapshot, side: Side) -> Snapshot:
    label = side.label if isinstance(side, Stored) else None
    return replace(snapshot, table=label or snapshot.table)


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
