"""A log may misstate what a commit did or what a file contains. Neither is believed."""

import json
import sqlite3
from contextlib import closing

import pyarrow as pa
import pytest

from sentry_dagster.features.table_diff.workflow import diff
from sentry_dagster.model.snapshot import _LEAVE_DATA_ALONE
from tests.support.delta_log import HandWritten, field
from tests.support.lake import ORDERS, orders

ID = field("order_id", "long")


def ids(start, stop):
    return pa.table({"order_id": range(start, stop)})


def upkeep(table, operation, *actions):
    quiet = [
        {kind: {**body, "dataChange": False} if "path" in body else body}
        for action in actions
        for kind, body in action.items()
    ]
    table.commit({"commitInfo": {"operation": operation}}, *quiet)


def removal(added):
    return {"remove": added["add"]}


def with_stats(added, **stats):
    return {"add": {**added["add"], "stats": json.dumps(stats) if stats else None}}


@pytest.fixture
def table(lake):
    """Ids 0 to 99 in the file `table.first`, accepted by `table.sentry`."""
    table = HandWritten(lake.path(), "deletionVectors")
    table.first = table.add(ids(0, 100))
    table.commit(table.metadata(ID), table.first)
    table.sentry = lake.sentry(tables={ORDERS: {"keys": "order_id"}})
    assert table.sentry.check().verdict == "pass"
    return table


def test_no_name_of_upkeep_hides_doubled_rows(table):
    backend = table.sentry.project.backend()
    for version, operation in enumerate(sorted(_LEAVE_DATA_ALONE), 1):
        upkeep(table, operation, table.add(ids(0, 100)))
        before, after = (backend.snapshot(ORDERS, n) for n in (version - 1, version))
        assert not backend.only_rearranged(before, after)
    (held,) = table.sentry.check().tables
    assert (held.verdict, held.diff.rows.candidate) == ("block", 100 + 100 * version)
    assert len(table.sentry.rollback(ORDERS).undoes) == version


FAULTS = {
    "removes a file that is not live": lambda t: (removal(t.add(ids(0, 100))), t.add(ids(0, 100))),
    "loses its output": lambda t: (removal(t.first),),
    "overstates its output": lambda t: (
        removal(t.first),
        with_stats(t.add(ids(0, 50)), numRecords=100),
    ),
    "has no statistics": lambda t: (removal(t.first), with_stats(t.add(ids(0, 50)))),
    "adds a deletion vector": lambda t: t.delete(t.first, *range(10)),
    "drops a column": lambda t: (t.metadata(field("other", "long")),),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_upkeep_that_changes_the_data_is_held(table, fault):
    upkeep(table, "OPTIMIZE", *FAULTS[fault](table))
    upkeep(table, "VACUUM END")
    assert table.sentry.status().tables[0].state == "unchecked"
    (held,) = table.sentry.check().tables
    assert held.held
    assert [write.version for write in held.writes] == [1]


def test_honest_upkeep_of_deleted_rows_is_accepted_unread(table):
    removed, added = table.delete(table.first, 0)
    table.commit(removed, added)
    assert not table.sentry.check().tables[0].held
    compacted = with_stats(table.add(ids(1, 100)))
    upkeep(table, "REORG", removal(added), compacted)
    upkeep(table, "COMPUTE STATS", with_stats(compacted, numRecords=99))
    assert "no data was read" in table.sentry.check().tables[0].summary


def test_upkeep_that_brings_deleted_rows_back_is_diffed(table):
    removed, added = table.delete(table.first, 0)
    table.commit(removed, added)
    table.sentry.check()
    upkeep(table, "OPTIMIZE", removal(added), table.add(ids(0, 100)))
    assert table.sentry.check().tables[0].diff.rows.added == 1


def test_a_vacuumed_base_is_not_replaced_by_false_upkeep(lake, table):
    upkeep(table, "OPTIMIZE", removal(table.first), table.add(ids(0, 50)))
    (lake.path() / table.first["add"]["path"]).unlink()
    (held,) = table.sentry.check().tables
    assert (held.held, held.diff.method, held.diff.rows.removed) == (True, "profile", 50)


@pytest.mark.parametrize("next_commit", ["append", "compact"])
def test_a_wrong_stored_profile_is_not_carried_forward(lake, sentry, next_commit):
    lake.append(orders(1000, 1010))
    sentry.check()
    with closing(sqlite3.connect(lake.folder / ".sentry/ledger.db")) as ledger, ledger:
        ledger.execute("UPDATE sentry_baselines SET body = json_set(body, '$.profile.rows', 500)")
    if next_commit == "append":
        lake.append(orders(1010, 1011))
    else:
        lake.delta().optimize.compact()
    rows = sentry.check().tables[0].diff.rows
    assert (rows.base, rows.candidate) == (1010, 1010 + (next_commit == "append"))


def test_nulls_are_counted_whatever_the_statistics_say(tmp_path):
    table = HandWritten(tmp_path)
    data = pa.table({"order_id": [1, None]})
    added = with_stats(table.add(data), numRecords=2, nullCount={"order_id": 0, "note": 0})
    table.commit(table.metadata(ID, field("note", "string")), added)
    columns = diff(tmp_path, tmp_path).columns
    assert (columns["order_id"].nulls.base, columns["note"].nulls.base) == (1, 2)


def test_a_base_that_expired_with_the_writes_after_it_is_compared_by_profile(lake, sentry):
    for start in (1000, 1010, 1020):
        lake.append(orders(start, start + 10))
    lake.delta().create_checkpoint()
    for version in range(3):
        (lake.path() / f"_delta_log/{version:020}.json").unlink()
    (found,) = sentry.check().tables
    assert (found.held, found.diff.method, found.diff.rows.added) == (False, "profile", 30)


def test_a_first_version_without_a_schema_is_no_base(lake):
    table = HandWritten(lake.path())
    metadata = table.metadata(ID)
    table.commit(
        {"metaData": {k: v for k, v in metadata["metaData"].items() if k != "schemaString"}}
    )
    protocol = {"protocol": {"minReaderVersion": 1, "minWriterVersion": 2}}
    table.commit(protocol, metadata, table.add(ids(0, 2)))
    (found,) = lake.sentry(tables={ORDERS: {"keys": "order_id"}}).check().tables
    assert (found.verdict, found.base) == ("pass", None)
