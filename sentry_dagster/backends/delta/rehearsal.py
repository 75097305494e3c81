"""Finds out what deltalake would do to a table, by doing it to an empty copy first.

deltalake can read more table features than it can write, and the list changes with its releases.
"""

import json
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from deltalake import DeltaTable

from sentry_dagster.backends.delta.causes import is_from_store, one_line
from sentry_dagster.backends.delta.schemas import table_schema
from sentry_dagster.errors import RefusedError
from sentry_dagster.model.schema import TableSchema


def rehearse(write: Callable[[str], object], *versions: DeltaTable) -> TableSchema:
    """Write to a temporary table with no rows, and return the schema that it has afterwards.

    The table has one commit for each of `versions`, with that version's protocol, schema and
    properties. `write` is given its path. If deltalake refuses, `RefusedError` has its reason.
    """
    with tempfile.TemporaryDirectory(prefix="sentry-dagster-") as folder:
        log = Path(folder, "_delta_log")
        for number, table in enumerate(versions):
            log.mkdir(exist_ok=True)
            info = {"commitInfo": {"timestamp": number, "inCommitTimestamp": number}}
            actions = (info, {"protocol": _protocol(table)}, {"metaData": _metadata(table)})
            (log / f"{number:020}.json").write_text("\n".join(map(json.dumps, actions)))
        try:
            write(folder)
            return table_schema(DeltaTable(folder))
        except BaseException as error:
            if not is_from_store(error):
                raise
            raise RefusedError(one_line(error).rstrip(".")) from None


def _protocol(table: DeltaTable) -> dict[str, Any]:
    protocol = table.protocol()
    fields = {
        "minReaderVersion": protocol.min_reader_version,
        "minWriterVersion": protocol.min_writer_version,
        "readerFeatures": protocol.reader_features,
        "writerFeatures": protocol.writer_features,
    }
    return {name: value for name, value in fields.items() if value is not None}


def _metadata(table: DeltaTable) -> dict[str, Any]:
    metadata = table.metadata()
    return {
        "id": str(metadata.id),
        "format": {"provider": "parquet", "options": {}},
        "schemaString": table.schema().to_json(),
        "partitionColumns": metadata.partition_columns,
        "configuration": metadata.configuration,
    }
