"""The Delta property that forbids every engine to restore or overwrite a table."""

from collections.abc import Mapping

from sentry_dagster.model.names import TableName

_PROPERTY = "delta.appendOnly"


def append_only_obstacle(table: str, properties: Mapping[str, str]) -> str | None:
    """If the table is append-only, say so and how to lift that."""
    if properties.get(_PROPERTY, "").lower() != "true":
        return None
    return (
        f"{table} is append-only, so it can be neither rolled back nor published to. To allow "
        f"that, run: ALTER TABLE {TableName(table).sql} SET TBLPROPERTIES ('{_PROPERTY}' = 'false')"
    )
