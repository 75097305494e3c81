"""Facts about DataHub's GraphQL schema that both lineage and write-back need."""

from collections.abc import Iterable

WITH_PROPERTIES = ("Dataset", "Chart", "Dashboard", "DataJob", "DataFlow")
"""The entity types whose name and ingested description are under `properties`."""
MACHINE_LEARNING = ("MLFeature", "MLFeatureTable", "MLPrimaryKey", "MLModel", "MLModelGroup")
"""The entity types whose name and description are top-level fields."""
TYPES = (*WITH_PROPERTIES, *MACHINE_LEARNING)

TAGS = {"breaking": "sentry-breaking", "at_risk": "sentry-at-risk"}
"""The id of the tag for each impact."""


def on(types: Iterable[str], fields: str) -> str:
    """Build the GraphQL fragments that request the same fields from each of these entity types."""
    return " ".join(f"... on {name} {{ {fields} }}" for name in types)
