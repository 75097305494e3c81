"""Reading and altering the definitions of tables, on each engine that can."""

from sentry_dagster.backends.base import Backend
from sentry_dagster.features.declared.catalogs.base import Catalog


def open_catalog(backend: Backend) -> Catalog | None:
    """None for a backend that holds no Delta tables."""
    from sentry_dagster.backends.spark import SparkBackend

    if isinstance(backend, SparkBackend):
        from sentry_dagster.features.declared.catalogs.spark import SparkCatalog

        return SparkCatalog(backend)
    from sentry_dagster.backends.delta import DeltaBackend

    if isinstance(backend, DeltaBackend):
        from sentry_dagster.features.declared.catalogs.delta import DeltaCatalog

        return DeltaCatalog(backend)
    return None
