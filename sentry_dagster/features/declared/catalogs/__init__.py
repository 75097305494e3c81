"""Reads and alters table definitions: `base` is the interface, which `delta` and `spark`
implement.
"""

from sentry_dagster.backends.base import Backend
from sentry_dagster.features.declared.catalogs.base import Catalog


def open_catalog(backend: Backend) -> Catalog | None:
    """Return the catalog for a backend, or None if the backend has no Delta tables."""
    from sentry_dagster.backends.spark import SparkBackend

    if isinstance(backend, SparkBackend):
        from sentry_dagster.features.declared.catalogs.spark import SparkCatalog

        return SparkCatalog(backend)
    from sentry_dagster.backends.delta import DeltaBackend

    if isinstance(backend, DeltaBackend):
        from sentry_dagster.features.declared.catalogs.delta import DeltaCatalog

        return DeltaCatalog(backend)
    return None
