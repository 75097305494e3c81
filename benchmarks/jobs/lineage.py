"""Reading a sentry.yml with this many lineage edges, and walking them all."""

import json
import tempfile
from pathlib import Path

from sentry_dagster import Sentry


def prepare(size):
    edges = {}
    for node in range(1, int(size) + 1):
        edges.setdefault(f"a.b.t{(node - 1) // 4}", []).append(f"a.b.t{node}")
    scratch = tempfile.TemporaryDirectory()
    config = Path(scratch.name, "sentry.yml")
    config.write_text(json.dumps({"lineage": {"edges": edges, "depth": 100, "max_nodes": 10**6}}))

    def work():
        with scratch, Sentry(config) as sentry:
            return len(sentry.impact("a.b.t0").downstream)

    return work
