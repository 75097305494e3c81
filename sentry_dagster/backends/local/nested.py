"""SQL that converts the parts of an array, a map or a struct."""

from collections.abc import Callable

from sentry_dagster.diff.duckdb.spelling import identifier
from sentry_dagster.diff.types import parts_of
from sentry_dagster.model.schema import DataType


def rebuilt(sql: str, kind: DataType, item: str, convert: Callable[[str, int], str]) -> str:
    """Build a value of type `kind` from the parts of `sql`. `item` names the lambda's variable.

    `convert` takes the SQL of a part and its position in `parts_of(kind)`.
    """
    inside = {"array": [item], "map": [f"{item}.key", f"{item}.value"]}.get(kind.name) or [
        f"struct_extract_at({sql}, {place + 1})" for place in range(len(kind.fields))
    ]
    parts = {name: convert(inside[place], place) for place, name in enumerate(parts_of(kind))}
    if kind.name == "array":
        return f"list_transform({sql}, lambda {item}: {parts['element']})"
    packed = f"struct_pack({', '.join(f'{identifier(n)} := {part}' for n, part in parts.items())})"
    if kind.name == "map":
        return f"map_from_entries(list_transform(map_entries({sql}), lambda {item}: {packed}))"
    return f"CASE WHEN {sql} IS NOT NULL THEN {packed} END"
