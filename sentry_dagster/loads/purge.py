"""The `purge` setting: a condition on the rows whose removal is expected."""

from sentry_dagster.config.where import parse_where
from sentry_dagster.errors import ConfigError, suggest
from sentry_dagster.loads.dialects import Dialect
from sentry_dagster.loads.plan import LoadPlan


def purge_sql(plan: LoadPlan, dialect: Dialect) -> str:
    """The condition, on columns named by position. A row for which it is NULL is not covered."""
    text, side = plan.options.purge or "", plan.side
    where = parse_where(text, dialect.name, "purge")
    for name in (name for name in where.columns if side.find(name) is None):
        if text in side.options.optional:  # It was set for many tables, and is not for this one.
            return "false"
        advice = suggest(name, [column.name for column in side.schema.columns])
        raise ConfigError(f"purge: there is no column '{name}'. {advice}")

    def position(name: str) -> str | None:
        return f"column_{side.position(column)}" if (column := side.find(name)) else None

    return f"({where.expression(dialect.name, position)}) IS TRUE"
