"""The whole diff: counts, totals, key checks, segments and samples, and maybe an export."""

import numpy  # noqa: F401
from tpch import KEYS

from sentry_dagster.features.table_diff.workflow import diff


def prepare(base, candidate, export=None):
    def work():
        rows = diff(base, candidate, keys=KEYS, rows=export).rows
        return {"counts": [rows.added, rows.removed, rows.changed]}

    return work
