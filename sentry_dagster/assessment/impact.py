"""Who a change to a table would hurt."""

from collections.abc import Iterable

from sentry_dagster.errors import ConfigError, ReadError, suggest
from sentry_dagster.lineage.grading import Change
from sentry_dagster.lineage.walk import Walk
from sentry_dagster.model.diff import Diff
from sentry_dagster.model.lineage import BlastRadius, Impact
from sentry_dagster.model.names import TableName
from sentry_dagster.model.schema import Severity, TableSchema
from sentry_dagster.policy.data_conditions import edited_columns, edits_are_known
from sentry_dagster.project import Project


def impact(
    project: Project, table: str, *, columns: Iterable[str] = (), depth: int | None = None
) -> BlastRadius:
    """List a table's consumers.

    With `columns`, grade each by how dropping or retyping those columns would affect it.

    An unknown table or column is an error, so that a typo is never reported as having nothing
    downstream.
    """
    name, columns = TableName(table), [columns] if isinstance(columns, str) else list(columns)
    found = walk(project, name, depth)
    known = bool(found.radius.downstream) or name in project.config.settings.tables
    if columns or not known:
        _verify(project, name, columns, known)
    if not columns:
        return found.radius
    return found.graded(Change({column.lower(): "breaking" for column in columns}))


def walk(project: Project, table: TableName, depth: int | None = None) -> Walk:
    settings = project.config.settings.lineage
    if depth is not None and depth < 1:
        raise ConfigError(f"A depth of {depth} would look at nothing. Give 1 or more.")
    return Walk(project.lineage(), table, depth or settings.depth, settings.max_nodes)


def change_of(diff: Diff | None) -> Change:
    """Reduce a diff to what affects consumers: which columns break or changed, and whether whole
    rows did.
    """
    if diff is None:
        return Change(rows=True)
    columns: dict[str, Impact] = dict.fromkeys(edited_columns(diff), "at_risk")
    for change in diff.schema:
        if change.column and change.severity == Severity.BREAKING:
            for name in (change.column, change.column.split(".")[0]):
                columns[name.lower()] = "breaking"
        if change.kind == "column_renamed" and change.before:
            columns[change.before.lower()] = "breaking"
    whole_rows = diff.rows is not None and (diff.rows.added or diff.rows.removed)
    whole_table = any(c.column is None and c.severity != Severity.SAFE for c in diff.schema)
    return Change(columns, rows=bool(whole_rows or whole_table or not edits_are_known(diff)))


def live_schema(project: Project, table: TableName) -> TableSchema | None:
    backend = project.backend(table)
    snapshot = backend.snapshot(table)
    return backend.schema(snapshot) if snapshot else None


def _verify(project: Project, table: TableName, columns: list[str], known: bool) -> None:
    try:
        schema = live_schema(project, table)
    except ReadError:
        if not known:
            raise
        return  # Lineage knows the table, and can answer without its backend.
    if schema is None and not known and table not in project.known_tables():
        hint = suggest(table, {*project.tables(), *project.known_tables()})
        raise ConfigError(f"There is no table {table}, in the backend or in lineage. {hint}")
    if schema is None:
        return
    edges = [edge for provider in project.graphs() for edge in provider.column_edges]
    names = [c.name for c in schema.columns] + [e.source_column for e in edges if e.source == table]
    for column in columns:
        if column.lower() not in map(str.lower, names):
            raise ConfigError(f"{table} has no column '{column}'. {suggest(column, names)}")
