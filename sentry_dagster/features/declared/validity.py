"""Checks that a declaration describes a valid Delta table, without looking at the live one."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from difflib import get_close_matches

from sentry_dagster.errors import suggest
from sentry_dagster.features.declared.model import TableState
from sentry_dagster.model.schema import DataType
from sentry_dagster.schema.fields import dotted, walk

COLUMN_MAPPING = "delta.columnMapping.mode"
TYPE_WIDENING = "delta.enableTypeWidening"
CHANGE_FEED = "delta.enableChangeDataFeed"
CHECK_PREFIX = "delta.constraints."

UNSTATED = DataType("unstated")
"""The placeholder type of a column declared without one, which a narrow scope allows."""

MAX_CLUSTERING_COLUMNS = 4
MAX_TAGS = 50
MAX_TAG_LENGTH = 256

_SWITCH = ("true|false", "true or false")
_DURATION = (
    r"(interval )?(\d+ (week|day|hour|minute|second|millisecond|microsecond)s? ?)+",
    "a time like 'interval 30 days'",
)
_PROPERTIES = {
    COLUMN_MAPPING: ("none|name|id", "none, name or id"),
    TYPE_WIDENING: _SWITCH,
    CHANGE_FEED: _SWITCH,
    "delta.appendOnly": _SWITCH,
    "delta.enableDeletionVectors": _SWITCH,
    "delta.deletedFileRetentionDuration": _DURATION,
    "delta.logRetentionDuration": _DURATION,
    "delta.checkpointInterval": (r"[1-9]\d*", "a number above 0"),
    "delta.dataSkippingNumIndexedCols": (r"-1|\d+", "a number"),
}
_UNORDERED = ("array", "map", "struct", "variant")
_FEED_COLUMNS = ("_change_type", "_commit_version", "_commit_timestamp")


def faults(table: TableState, renames: Mapping[str, str]) -> Iterator[str]:
    """Each fault of a declaration, with its remedy."""
    yield from _names(table, renames)
    yield from _references(table)
    yield from _layout(table)
    yield from _keys(table)
    yield from _tags(table)
    yield from _properties(table)


def _names(table: TableState, renames: Mapping[str, str]) -> Iterator[str]:
    paths = Counter(dotted(path).lower() for path, _ in walk(table.schema.columns))
    for path in (path for path, times in paths.items() if times > 1):
        yield f"{path} is declared twice, and letter case does not count. Keep one."
    for path in (path for path in (table.name, *paths) if "${" in path):
        yield f"Spark would read a setting's value into the name {path}. Leave out '${{'."
    for old, new in renames.items():
        if old.lower() in paths:
            yield f"{new} is renamed from {old}, which is still declared. Apply the rename first."


def _references(table: TableState) -> Iterator[str]:
    schema = table.schema
    fields = {dotted(path).lower() for path, _ in walk(schema.columns)}
    columns = {column.name.lower() for column in schema.columns}
    lists = [
        ("partition_by", schema.partition_by, columns),
        ("cluster_by", table.cluster_by, fields),
        ("primary_key", schema.primary_key, columns),
        *(("a foreign key", key.columns, columns) for key in schema.foreign_keys),
    ]
    for label, names, known in lists:
        for name in names:
            if name.lower() not in known:
                yield f"{label} names {name}, which is not declared. {suggest(name, sorted(known))}"
        if len({name.lower() for name in names}) < len(names):
            yield f"{label} names a column twice. Keep one."


def _layout(table: TableState) -> Iterator[str]:
    partitions = table.schema.partition_by
    types = {dotted(path).lower(): c.type.name for path, c in walk(table.schema.columns)}
    if partitions and table.cluster_by:
        yield "a table is either partitioned or clustered. Keep one."
    if partitions and len(partitions) >= len(table.schema.columns):
        yield "it cannot be partitioned by every column. Leave one out."
    if len(table.cluster_by) > MAX_CLUSTERING_COLUMNS:
        yield f"cluster_by takes at most {MAX_CLUSTERING_COLUMNS} columns. Leave some out."
    for label, names, unfit in (
        ("partition_by", partitions, _UNORDERED),
        ("cluster_by", table.cluster_by, (*_UNORDERED, "boolean", "binary")),
    ):
        for name in names:
            if (kind := types.get(name.lower())) in unfit:
                yield f"{label} cannot take {name}, of type {kind}. Choose another column."


def _keys(table: TableState) -> Iterator[str]:
    for name in table.schema.primary_key:
        column = table.schema.column(name)
        if column and column.nullable and column.type is not UNSTATED:
            yield f"{name} is in the primary key. Declare it with nullable=False."
    keys = [frozenset(map(str.lower, key.columns)) for key in table.schema.foreign_keys]
    if len(set(keys)) < len(keys):
        yield "two foreign keys have the same columns. Keep one."
    if not all(keys):
        yield "a foreign key has no columns. Name them."


def _tags(table: TableState) -> Iterator[str]:
    for owner, tags in (("the table", table.tags), *table.column_tags.items()):
        if len(tags) > MAX_TAGS:
            yield f"{owner} has over {MAX_TAGS} tags. Leave some out."
        if "" in tags or any(len(text) > MAX_TAG_LENGTH for text in (*tags, *tags.values())):
            yield f"a tag of {owner} has no name, or is over {MAX_TAG_LENGTH} characters. Mend it."


def _properties(table: TableState) -> Iterator[str]:
    for key, value in table.properties.items():
        if key.lower().startswith(CHECK_PREFIX):
            yield f"{key} would not check the rows. Use ALTER TABLE ... ADD or DROP CONSTRAINT."
        elif key in _PROPERTIES:
            pattern, expected = _PROPERTIES[key]
            if value is not None and not re.fullmatch(pattern, value, re.IGNORECASE):
                yield f"{key} cannot be '{value}'. Give {expected}."
        elif near := get_close_matches(key, _PROPERTIES, n=1, cutoff=0.9):
            yield f"{key} is not a Delta property. Did you mean '{near[0]}'?"
    if (table.properties.get(CHANGE_FEED) or "").lower() == "true":
        for name in filter(table.schema.column, _FEED_COLUMNS):
            yield f"the change data feed has its own column {name}. Give yours another name."
