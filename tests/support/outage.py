"""Makes diffs fail, as when the store is down."""

from unittest import mock

from sentry_dagster.backends.delta import DeltaBackend
from sentry_dagster.errors import ReadError


def failing_diffs():
    return mock.patch.object(DeltaBackend, "compare", side_effect=ReadError("The store is down."))
