"""Finds rules that can never fire because they name a column or a table that does not exist."""

from collections.abc import Collection, Iterator
from weakref import WeakKeyDictionary

from sentry_dagster.assessment.impact import live_schema
from sentry_dagster.config.policy import When
from sentry_dagster.diff.types import paths
from sentry_dagster.errors import ReadError, suggest
from sentry_dagster.model.names import TableName
from sentry_dagster.model.schema import TableSchema
from sentry_dagster.model.verdict import Context, SkippedRule
from sentry_dagster.policy.scope_conditions import covers
from sentry_dagster.project import Project

_column_cache: WeakKeyDictionary[Project, dict[str, set[str]]] = WeakKeyDictionary()
"""The column paths of each table whose schema was read, kept for as long as its project lives."""


def column_paths(schema: TableSchema) -> set[str]:
    """Every column and nested field, as a rule would name it, in lower case."""
    return {path.lower() for column in schema.columns for path in paths(column.name, column.type)}


def unmatched_rules(project: Project) -> Iterator[str]:
    """Yield a note for each rule whose `table` matches no protected table."""
    scoped = [rule for rule in project.config.settings.policy.rules if rule.when.table]
    tables = project.tables() if scoped else []
    for rule in scoped:
        if not any(covers(rule.when, table) for table in tables):
            yield f"The rule '{rule.name}' never fires: its `table` matches no protected table."


def unusable_rules(
    project: Project, table: TableName, context: Context, columns: Collection[str]
) -> Iterator[SkippedRule]:
    """Yield the rules for this table that name a column which none of their tables has.

    `columns` are this table's column paths, in lower case.
    """
    for rule in project.config.settings.policy.rules:
        when = rule.when
        if not when.column or not covers(when, table) or when.context not in (None, context):
            continue
        names = {when.column.lower()}
        if names.isdisjoint(columns) and not _elsewhere(project, table, when, names):
            hint = suggest(when.column, columns)
            yield SkippedRule(rule.name, f"none of its tables has a column '{when.column}'. {hint}")


def _elsewhere(project: Project, table: TableName, when: When, names: set[str]) -> bool:
    """Whether another table that the rule covers has, or may have, one of these columns.

    Tables already known to have it are tried first, so that usually no schema has to be read.
    """
    cached = _column_cache.setdefault(project, {})
    others = [other for other in project.tables() if other != table and covers(when, other)]
    for other in sorted(others, key=lambda t: names.isdisjoint(cached.get(t, ()))):
        if other not in cached:
            try:
                schema = live_schema(project, other)
            except ReadError:
                # The table may have the column. Its own check reports that it is unreadable.
                return True
            if schema is None:
                # The table may have the column once it is created.
                return True
            cached[other] = column_paths(schema)
        if not names.isdisjoint(cached[other]):
            return True
    return False
