"""A sandbox for `databricks` and `spark`: a shallow clone, or a copy where that is refused."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from sqlglot import exp

from sentry_dagster.backends.capabilities import RunsSparkSql
from sentry_dagster.backends.spark import SparkBackend
from sentry_dagster.backends.spark.runner import StatementError
from sentry_dagster.backends.spark.versions import relation
from sentry_dagster.errors import ConfigError, ReadError, RefusedError, SentryError
from sentry_dagster.features.preview.sandboxes.base import (
    Sandbox,
    SandboxRequest,
    made_at,
    write_failed,
)
from sentry_dagster.features.preview.write import Read, to_sql
from sentry_dagster.model.diff import Comparison, DiffOptions, Profile
from sentry_dagster.model.names import TableName
from sentry_dagster.model.snapshot import Snapshot
from sentry_dagster.model.spark_sql import literal

_MARK = "sentry_dagster.sandbox"
"""A table property whose value is the sandbox's own name. A user's clone of a sandbox inherits the
value but has another name, so cleanup leaves it alone.
"""
_NO_SCHEMA = (
    *("SCHEMA_NOT_FOUND", "SCHEMA_DOES_NOT_EXIST", "NO_SUCH_CATALOG", "CATALOG_NOT_FOUND"),
    "REQUIRES_SINGLE_PART_NAMESPACE",  # Open-source Spark says this of an unknown catalog.
)
_BEFORE_ANY_ROW = (
    *("UNRESOLVED_", "AMBIGUOUS_", "DATATYPE_MISMATCH", "PARSE_SYNTAX_ERROR", "FIELD_NOT_FOUND"),
    *("TABLE_OR_VIEW_NOT_FOUND", "INSERT_COLUMN_ARITY", "INCOMPATIBLE_DATA_FOR_TABLE"),
    *("WRONG_NUM_ARGS", "MISSING_AGGREGATION", "NUM_COLUMNS_MISMATCH", "COLUMN_ALREADY_EXISTS"),
    *("DELTA_MERGE_UNRESOLVED_EXPRESSION", "DELTA_METADATA_MISMATCH", "UNSUPPORTED_SUBQUERY"),
)
_log = logging.getLogger(__name__)


@contextmanager
def spark_sandbox(backend: RunsSparkSql, request: SandboxRequest) -> Iterator[Sandbox]:
    write, name = request.write, request.name
    described = backend.describe(write.target)
    if described and "VIEW" in described.kind:
        raise RefusedError(
            f"{write.target} is a {described.noun}, which cannot be written to. "
            "Build the new one under another name, and assess that as the candidate."
        )
    try:
        notes = _create(backend, request)
        if not write.replaces:
            own = Read(write.target)
            tree = write.redirected(name, lambda read: Read(name) if read == own else read)
            _write(backend, request, to_sql(tree, "databricks"))
        snapshot = backend.snapshot(name)
        if snapshot is None:
            raise ReadError(
                f"The sandbox {name} was dropped while in use. Preview the write again."
            )
        yield Sandbox(_WithCopy(backend, same_schema=not write.replaces), snapshot, notes)
    finally:
        try:
            drop(backend, name)
        except SentryError as error:
            _log.warning("The sandbox %s may be left. Drop it. %s", name, error)


def sandbox_tables(backend: RunsSparkSql, schema: TableName) -> list[TableName]:
    """List the sandboxes in a schema: tables that have both a sandbox's name and the `_MARK`
    property.
    """
    try:
        tables = backend.tables(schema)
    except ReadError as error:
        if not any(sign in str(error) for sign in _NO_SCHEMA):
            raise
        return []
    named = ((table, backend.describe(table)) for table in tables if made_at(table.parts[-1]))
    return [t for t, found in named if found and found.properties.get(_MARK) == t.parts[-1]]


def drop(backend: RunsSparkSql, name: TableName) -> None:
    try:
        backend.runner.write(f"DROP TABLE IF EXISTS {name.sql}")
    except StatementError as error:
        if not error.is_a(*_NO_SCHEMA):
            raise


class _WithCopy(SparkBackend):
    """A backend that ignores schema differences between production and its sandbox.

    A copy lacks some of production's metadata, such as constraints. With `same_schema` the write
    cannot have changed the schema, so any such difference comes from copying and is not reported.
    """

    def __init__(self, production: RunsSparkSql, *, same_schema: bool) -> None:
        super().__init__(production.runner, workspace=production.workspace)
        self._same_schema = same_schema

    def compare(
        self,
        base: Snapshot | None,
        candidate: Snapshot,
        options: DiffOptions,
        base_profile: Profile | None = None,
    ) -> Comparison:
        found = super().compare(base, candidate, options, base_profile)
        diff, rows = found.diff, found.diff.rows
        if not (self._same_schema and found.base and rows and diff.schema):
            return found
        unseen = diff.sample_pct or diff.not_compared
        moved = bool(rows.added or rows.removed or rows.changed or unseen)
        profile = replace(found.candidate, schema=found.base.schema)
        return Comparison(replace(diff, schema=(), moved=moved), found.base, profile)


def _create(backend: RunsSparkSql, request: SandboxRequest) -> tuple[str, ...]:
    """Create the sandbox as a shallow clone, or else as a full copy, and return notes for the
    report.

    A clone cannot be replaced by a table, so a CREATE OR REPLACE is instead run directly under the
    sandbox's name.
    """
    name, target, base = request.name, request.write.target, request.base
    if request.write.replaces or base is None:
        _write(backend, request, _replacement(request, _readable_version(backend, base)))
        return ()
    mark = f"TBLPROPERTIES ({literal(_MARK)} = {literal(name.parts[-1])})"
    try:
        source = relation(target, base.version)
        backend.runner.write(f"CREATE TABLE {name.sql} SHALLOW CLONE {source} {mark}")
    except StatementError as error:
        if error.denied or error.is_a(*_NO_SCHEMA):
            raise _no_sandbox(request, error) from None
        why = error.error_class or "no reason given"
    else:
        return ()
    request.check_copy_size(backend.size(base))
    source = relation(target, _readable_version(backend, base))
    _write(
        backend, request, f"CREATE TABLE {name.sql} USING DELTA {mark} AS SELECT * FROM {source}"
    )
    return (
        f"A shallow clone was refused ({why}), so the rows were copied. The copy has no "
        "constraints, defaults or generated columns.",
    )


def _readable_version(backend: RunsSparkSql, base: Snapshot | None) -> int | None:
    """Return the base's version, or None if time travel is refused, as under a row filter or column
    mask.
    """
    if base is None:
        return None
    try:
        backend.verify_restorable(base)
    except RefusedError:
        return None
    return base.version


def _replacement(request: SandboxRequest, version: int | None) -> str:
    own = Read(request.write.target)
    tree = request.write.redirected(
        request.name, lambda r: Read(own.table, version) if r == own else r
    )
    mark = exp.Property(
        this=exp.Literal.string(_MARK), value=exp.Literal.string(request.name.parts[-1])
    )
    given = tree.args["properties"].expressions if tree.args.get("properties") else []
    delta = exp.FileFormatProperty(this=exp.var("DELTA"))
    tree.set("properties", exp.Properties(expressions=[delta, *given, mark]))
    tree.set("replace", False)
    return to_sql(tree, "databricks")


def _write(backend: RunsSparkSql, request: SandboxRequest, statement: str) -> None:
    """Run a statement in the sandbox.

    An error from before any row was read is shown in full. Others may quote a row's values, so only
    their class is shown.
    """
    try:
        backend.runner.write(statement)
    except StatementError as error:
        leading = bool(error.error_class) and str(error).startswith(f"[{error.error_class}]")
        if leading and (error.denied or error.is_a(*_NO_SCHEMA)):
            raise _no_sandbox(request, error) from None
        if leading and error.is_a(*_BEFORE_ANY_ROW):
            raise write_failed(str(error)) from None
        kind = f"[{error.error_class}]" if leading else "an error"
        raise write_failed(
            f"the engine raised {kind}, whose text is in the query history"
        ) from None


def _no_sandbox(request: SandboxRequest, error: StatementError) -> ConfigError:
    schema = TableName.of(*request.name.parts[:-1])
    return ConfigError(
        f"Cannot use a sandbox in {schema}: {error} A preview needs that schema "
        "(`sandbox_schema`) to exist, CREATE TABLE on it, and SELECT on what the write reads."
    )
