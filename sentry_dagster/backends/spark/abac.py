"""Unity Catalog's ABAC policies, which can filter and mask a table without stopping time travel.

Every other row filter or column mask makes `VERSION AS OF` fail, so it is noticed when the table is
read. Databricks allows the two together only with catalog-managed commits and column mapping.
"""

from sentry_dagster.backends.spark.catalog import Description, in_unity_catalog
from sentry_dagster.backends.spark.runner import Runner, StatementError
from sentry_dagster.model.snapshot import Commit
from sentry_dagster.model.text import listing

LISTS_POLICIES = "READ METADATA"
"""The privilege that is needed to list a table's policies."""

_EXEMPT = "If no policy applies to this user, set `abac_exempt: true` under `backend:`."
_MAY_DROP_COLUMNS = ("COLUMNS", "RENAME", "SCHEMA", "REPLACE", "CLONE", "RESTORE")


def travels_under_policies(table: Description) -> bool:
    mapped = table.properties.get("delta.columnMapping.mode", "none").lower() != "none"
    return in_unity_catalog(table.name) and mapped and table.catalog_commits


def policy_warning(runner: Runner, table: Description) -> str | None:
    """Say why this user may not see all of a table, or return None if no policy can hide any of it.

    The listing includes policies whose tags do not match the table, and those that exempt this
    user, so it can only prove that nothing is hidden.
    """
    if not travels_under_policies(table):
        return None
    try:
        rows = runner.rows(f"SHOW EFFECTIVE POLICIES ON TABLE {table.name.sql}")
    except StatementError as error:
        if error.is_a("PARSE_SYNTAX_ERROR"):
            return None  # This engine has no policies.
        if not error.denied:
            raise error.within(f"Could not list the policies of {table.name}") from None
        return (
            f"{table.name} may be under a row filter or a column mask, and its policies cannot be "
            f"listed without {LISTS_POLICIES} on it. {_EXEMPT}"
        )
    hiding = ("ROW_FILTER", "COLUMN_MASK")
    if names := [row["Policy Name"] for row in rows if row["Policy Type"].endswith(hiding)]:
        return f"{table.name} may be filtered or masked by {listing(names)}. {_EXEMPT}"
    return None


def may_drop_columns(commit: Commit) -> bool:
    """An overwrite counts, since the history does not show whether it replaced the schema."""
    named = any(word in commit.operation for word in _MAY_DROP_COLUMNS)
    return commit.overwrite or (named and commit.operation != "ADD COLUMNS")
