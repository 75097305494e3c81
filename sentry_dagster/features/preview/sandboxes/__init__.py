"""Sandboxes: disposable copies of a table, in which one write is tried.

`base` has the request and result types. `spark` makes a sandbox in a warehouse, and `local` makes
one with DuckDB, in a temporary folder from `folders`.
"""

from contextlib import AbstractContextManager

from sentry_dagster.backends.base import Backend
from sentry_dagster.backends.capabilities import RunsSparkSql
from sentry_dagster.features.preview.sandboxes.base import Sandbox, SandboxRequest


def try_write(backend: Backend, request: SandboxRequest) -> AbstractContextManager[Sandbox]:
    """Copy the table and run the write on the copy, which is gone when the block ends."""
    if isinstance(backend, RunsSparkSql):
        from sentry_dagster.features.preview.sandboxes.spark import spark_sandbox

        return spark_sandbox(backend, request)
    from sentry_dagster.features.preview.sandboxes.local import local_sandbox

    return local_sandbox(backend, request)
