"""Lakeflow expectations, from the event log of the pipeline that writes a table."""

import json

from sentry_dagster.backends.spark.runner import Runner, StatementError
from sentry_dagster.errors import ReadError
from sentry_dagster.model.names import TableName

PIPELINE_KINDS = ("STREAMING_TABLE", "MATERIALIZED_VIEW")

_EXPECTATION = "array<struct<dataset: string, failed_records: bigint>>"


def failed_records(runner: Runner, table: TableName, published_log: str | None = None) -> int:
    """Failures of the table's expectations, in the last update that ran a flow into it.

    A row that fails two expectations counts twice. Only a pipeline's owner may call `event_log`,
    so others name the table that the pipeline publishes its log to.
    """
    log = TableName(published_log).sql if published_log else f"event_log(TABLE({table.sql}))"
    # Depending on the pipeline's age, a dataset goes by its full name or by the last part.
    is_ours = "array_contains(from_json(:names, 'array<string>'), lower(replace({}, '`')))"
    statement = f"""
        WITH progress AS (
          SELECT timestamp, origin.update_id, origin.flow_name, from_json(
            get_json_object(details, '$.flow_progress.data_quality.expectations'), '{_EXPECTATION}'
          ) AS expectations
          FROM {log} WHERE event_type = 'flow_progress'
        )
        SELECT sum(expectation.failed_records) FILTER (
          WHERE {is_ours.format("expectation.dataset")}) AS failed
        FROM progress LATERAL VIEW OUTER explode(expectations) AS expectation
        WHERE {is_ours.format("flow_name")} OR {is_ours.format("expectation.dataset")}
        GROUP BY update_id ORDER BY max(timestamp) DESC LIMIT 1"""
    names = [".".join(table.parts[start:]) for start in range(len(table.parts))]
    try:
        rows = runner.rows(statement, {"names": json.dumps(names)})
    except StatementError as error:
        raise ReadError(
            f"Could not read the expectations of {table}. Only its pipeline's owner can read the "
            "event log: have the pipeline publish it as a table, and name that under "
            f"`backend.event_logs`. {error}"
        ) from None
    return int(rows[0]["failed"] or 0) if rows else 0
