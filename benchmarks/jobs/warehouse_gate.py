"""A step's first look at accepted tables on a warehouse, from signing in to disconnecting.

The answer is how many tables were open, and how many statements that took.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

from sentry_dagster import Sentry
from sentry_dagster.model.lineage import Graph
from sentry_dagster.orchestration.gate import Gate
from sentry_dagster.orchestration.locations import Locations

sys.path.append(str(Path(__file__).parents[2]))
from tests.support.standin import distant
from tests.support.standin.server import TOKEN


def prepare(url, size):
    for name in [name for name in os.environ if name.startswith("DATABRICKS_")]:
        del os.environ[name]
    os.environ.update(DATABRICKS_TOKEN=TOKEN, DATABRICKS_CONFIG_FILE=os.devnull)
    scratch, names = tempfile.TemporaryDirectory(), [f"main.sales.t{n}" for n in range(int(size))]
    config = Path(scratch.name, "sentry.yml")
    config.write_text(json.dumps(distant.settings(url, names)))

    def look(most):
        with Sentry(config) as sentry:
            project = sentry.project
            gate = Gate(project, Locations(project.config.protects, Graph()))
            gate.require(project.tables()[:most])
            return [len(gate.cleared()), project.backend().statements]

    with Sentry(config) as sentry:
        distant.accept(sentry.project, names)
    look(2)  # Much is imported on first use.

    def work():
        with scratch:
            return look(len(names))

    return work
