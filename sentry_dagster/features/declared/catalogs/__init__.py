"""Reads and alters table definitions: `base` is the interface, which `delta` and `spark`
implement.
"""

from sentry_dagster.backends.base import Backend
from sentry_dagster.backends.capabilities import RunsSparkSql, StoresDeltaFolders
from sentry_dagster.features.declared.catalogs.base import Catalog


def open_catalog(backend: Backend) -> Catalog | None:
    """Return the catalog for a backend, or None if the backend has no Delta tables."""
    if isinstance(backend, RunsSparkSql):
        from sentry_dagster.features.declared.catalogs.spark import SparkCatalog

        return SparkCatalog(backend)
    if isinstance(backend, StoresDeltaFolders):
        from sentry_dagster.features.declared.catalogs.delta import DeltaCatalog

        return DeltaCatalog(backend)
    return None
