"""Versions 0 and 1 of a Delta table: `full`, `cold`, or with the profile `stored`."""

from pathlib import Path

import numpy  # noqa: F401
from tpch import KEYS

from sentry_dagster.backends.delta import DeltaBackend
from sentry_dagster.backends.delta.version import DeltaVersion
from sentry_dagster.model.diff import DiffOptions
from sentry_dagster.model.names import TableName
from sentry_dagster.workflows.diff import diff


def prepare(path, way):
    backend, table = DeltaBackend(str(Path(path).parent)), TableName(Path(path).name)
    options, old = DiffOptions(keys=tuple(KEYS)), backend.snapshot(table, 0)
    profile = backend.profile(old, options) if way == "stored" else None
    if way == "full":
        DeltaVersion.split = lambda *_: None

    def work():
        if profile:
            result = backend.compare(old, backend.snapshot(table), options, profile).diff
        else:
            result = diff(f"{path}@v0", path, keys=KEYS)
        return {**result.to_dict(), "base": None, "candidate": None}

    return work
