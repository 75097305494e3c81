"""What the reader of DataHub's lineage and the writer of warnings both know of its schema."""

from collections.abc import Iterable

WITH_PROPERTIES = ("Dataset", "Chart", "Dashboard", "DataJob", "DataFlow")
"""The entity types whose name and ingested description are under `properties`."""
MACHINE_LEARNING = ("MLFeature", "MLFeatureTable", "MLPrimaryKey", "MLModel", "MLModelGroup")
"""Those that have them at the top."""
TYPES = (*WITH_PROPERTIES, *MACHINE_LEARNING)

TAGS = {"breaking": "sentry-breaking", "at_risk": "sentry-at-risk"}
"""The id of the tag for each impact."""


def on(types: Iterable[str], fields: str) -> str:
    """The same fields, asked of each of these entity types."""
    return " ".join(f"... on {name} {{ {fields} }}" for name in types)
