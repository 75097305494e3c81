"""Reads plain DESCRIBE TABLE EXTENDED, for the tables that Databricks does not describe as JSON.

Those are foreign tables and, on older runtimes, materialized views and streaming tables.
"""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from sentry_dagster.backends.spark.runner import Row

_FIELDS = {
    "catalog_name": "Catalog",
    "schema_name": "Database",
    "table_name": "Table",
    "type": "Type",
    "provider": "Provider",
    "comment": "Comment",
}


def as_json(rows: Sequence[Row]) -> dict[str, Any]:
    """Return the fields that the JSON form would have had, except for columns and properties."""
    sections: dict[str, dict[str, str]] = defaultdict(dict)
    heading = ""
    for row in rows:
        name = (row["col_name"] or "").strip()
        if name.startswith("# ") and not row["data_type"]:
            heading = name
        elif name and name != "# col_name":
            sections[heading][name] = row["data_type"]
    facts = sections["# Detailed Table Information"]
    return {
        **{field: facts[label] for field, label in _FIELDS.items() if label in facts},
        "created_time": _iso_time(facts.get("Created Time", "")),
        "partition_columns": list(sections["# Partition Information"]),
        "clustering_columns": list(sections["# Clustering Information"]),
    }


def _iso_time(text: str) -> str:
    """Spell a time as the JSON form does, so that a table keeps its identity on a newer runtime."""
    try:
        at = datetime.strptime(text, "%a %b %d %H:%M:%S UTC %Y").replace(tzinfo=UTC)
    except ValueError:
        return "" if text == "UNKNOWN" else text
    return f"{at:%Y-%m-%dT%H:%M:%SZ}"
