"""Who reads a table: the graph, and the blast radius walked from it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from sentry_dagster.model.names import TableName

KINDS = (
    *("table", "view", "asset", "job", "notebook", "pipeline"),
    *("dashboard", "query", "alert", "genie", "feature", "model", "path"),
)

Tags = Mapping[str, str]
Impact = Literal["breaking", "at_risk", "unaffected"]


def node_id(text: str) -> str:
    """A node's one spelling: a table's name, or `kind:name` for anything else."""
    kind, name = split_node(text)
    return str(TableName(name)) if kind == "table" else f"{kind}:{name}"


def split_node(node: str) -> tuple[str, str]:
    """A node's kind and name."""
    kind, colon, name = node.partition(":")
    return (kind.lower(), name.strip()) if colon and kind.isidentifier() else ("table", node)


def has_tag(tags: Tags, name: str) -> bool:
    """Whether a tag has that name and is not switched off, or has that value. Case is ignored."""
    return any(
        name.lower() == value.lower()
        or (name.lower() == key.lower() and value.lower() not in ("false", "no", "0"))
        for key, value in tags.items()
    )


@dataclass(frozen=True)
class Entity:
    """What a catalog knows of one node. `name` and `kind` replace those in the node's id."""

    name: str | None = None
    kind: str | None = None
    owner: str | None = None
    tags: Tags = field(default_factory=dict)
    column_tags: Mapping[str, Tags] = field(default_factory=dict)
    url: str | None = None


@dataclass(frozen=True)
class ColumnEdge:
    """A column that feeds a node. `target_column` is None when the node has no columns."""

    source: str
    source_column: str
    target: str
    target_column: str | None = None


@dataclass(frozen=True)
class Graph:
    """Lineage in memory, which comes from the configuration, from Dagster or from a stored copy of
    a catalog's.
    """

    edges: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    entities: Mapping[str, Entity] = field(default_factory=dict)
    column_edges: tuple[ColumnEdge, ...] = ()


@dataclass(frozen=True)
class Downstream:
    """One consumer. `path` leads to it from the changed table, by column where that is known."""

    id: str
    name: str
    kind: str
    depth: int
    owner: str | None = None
    tags: Tags = field(default_factory=dict)
    url: str | None = None
    via: str | None = None
    """The node one hop nearer the changed table."""
    impact: Impact = "at_risk"
    path: tuple[str, ...] = ()
    columns: Mapping[str, Tags] = field(default_factory=dict)
    """Its columns that the changed columns feed, with their tags."""


@dataclass(frozen=True)
class BlastRadius:
    """A table and its consumers. With `error` set the list is incomplete: the rest is unknown."""

    table: str
    entity: Entity = field(default_factory=Entity)
    downstream: tuple[Downstream, ...] = ()
    error: str | None = None
    cut_short: str | None = None
    """Why the walk stopped while there was more to find."""
    overflowed: bool = False
    """True if the walk stopped at `max_nodes`, so that some consumers within its depth are missing.
    """
    tags_unknown: bool = False
    """The catalog gave no owners or tags, so any column may be sensitive."""
    untraced: tuple[str, ...] = ()
    """If columns were followed, the table's direct consumers to which no column lineage leads."""
