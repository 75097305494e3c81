"""Dagster's records of the runs that wrote a table, from which the causes of a hold are named."""

from collections.abc import Iterator
from datetime import UTC, datetime

import dagster as dg

from sentry_dagster.model.cause import Materialization

_FURTHEST_BACK = 100
_CODE_VERSION = "dagster/code_version"
_GIT_COMMIT = "dagster/git_commit_hash"
"""Dagster+ puts this tag on every run. Elsewhere it can be set by hand."""
_ONLY_RECORDED = ("table version", "not read")
"""The metadata of the assets that record the version of a table which they do not write."""


def materializations(instance: dg.DagsterInstance, key: dg.AssetKey) -> Iterator[Materialization]:
    """Yield an asset's latest materializations, newest first."""
    records = instance.fetch_materializations(key, _FURTHEST_BACK).records
    ids = list({record.run_id for record in records if record.run_id})
    runs = instance.get_run_records(dg.RunsFilter(run_ids=ids)) if ids else []
    by_id = {run.dagster_run.run_id: run for run in runs}
    for record in records:
        made, run = record.asset_materialization, by_id.get(record.run_id)
        if made is None or run is None or made.metadata.keys() & _ONLY_RECORDED:
            continue
        # Dagster uses the run's id as the code version of an asset that declares none.
        code = (made.tags or {}).get(_CODE_VERSION)
        yield Materialization(
            record.run_id,
            datetime.fromtimestamp(run.start_time or record.timestamp, UTC),
            datetime.fromtimestamp(record.timestamp, UTC),
            None if code == record.run_id else code,
            run.dagster_run.tags.get(_GIT_COMMIT),
        )
