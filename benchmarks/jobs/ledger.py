"""A check, a status and a history, on a ledger that holds this many earlier assessments."""

import json
import tempfile
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
from deltalake import write_deltalake

from sentry_dagster import Sentry

TABLE = "main.sales.orders"


def prepare(size):
    scratch = tempfile.TemporaryDirectory()
    config, path = Path(scratch.name, "sentry.yml"), Path(scratch.name, "lake", *TABLE.split("."))
    config.write_text(json.dumps({"tables": {TABLE: {"keys": "id"}}}))
    write_deltalake(path, pa.table({"id": [1]}))
    sentry = Sentry(config)
    first, ledger = sentry.check().tables[0], sentry.project.ledger
    with ledger.database.write():
        for number in range(int(size)):
            baseline = ledger.baselines.current(TABLE)
            ledger.assessments.add(replace(first, id=str(number)), baseline=baseline.assessment)
            following = replace(baseline, assessment=str(number))
            ledger.baselines.accept(TABLE, following, over=baseline.assessment)
    write_deltalake(path, pa.table({"id": [2]}), mode="append")

    def work():
        with scratch, sentry:
            return [
                sentry.check().verdict,
                sentry.status().tables[0].state,
                len(sentry.history(TABLE)),
            ]

    return work
