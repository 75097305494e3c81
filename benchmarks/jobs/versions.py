"""`diff` of versions 0 and 1 of a Delta table: `full`, `cold`, or with version 0 `accepted`."""

import numpy  # noqa: F401
from lake import TABLE, project

from sentry_dagster import Sentry
from sentry_dagster.backends.delta.version import DeltaVersion


def prepare(path, way):
    config = project(path, accepted=way == "accepted")
    if way == "full":
        DeltaVersion.split = lambda *_: None

    def work():
        with Sentry(config) as sentry:
            return sentry.diff(f"{TABLE}@v0", TABLE).to_dict()

    return work
