"""When the change data feed can be trusted to name every key that changed."""

from sentry_dagster.backends.spark.versions import Source, Versions
from sentry_dagster.model.spark_sql import literal

MOST_COMMITS = 1000

# The feed is complete across these operations. Any other may have switched it off for a while, or
# changed rows without listing them, as a restore, a replace or a re-added column does.
_LOGGED = frozenset(
    {"WRITE", "MERGE", "UPDATE", "DELETE", "STREAMING UPDATE", "COPY INTO"}
    | {"OPTIMIZE", "VACUUM START", "VACUUM END", "COMPUTE STATS"}
)


def change_feed(versions: Versions, base: Source, candidate: Source) -> str | None:
    """The feed between two versions of one table, as a relation, or None if in doubt."""
    old, new, table = base.snapshot, candidate.snapshot, candidate.table
    enabled = table.properties.get("delta.enableChangeDataFeed", "").lower() == "true"
    if not (enabled and old.table == new.table and new.follows(old)):
        return None
    first, last = (old.version or 0) + 1, new.version or 0
    count = last - first + 1
    commits = versions.history(new, count) if count <= MOST_COMMITS else []
    if len(commits) < count or any(commit.operation not in _LOGGED for commit in commits):
        return None
    return f"table_changes({literal(table.name.sql)}, {first}, {last})"
