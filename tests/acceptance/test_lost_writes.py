"""Neither a publish nor a rollback loses a good write, and neither promises what it cannot do."""

import json
import shlex

import pyarrow as pa
import pytest

from sentry_dagster.backends.delta import writes
from sentry_dagster.errors import RefusedError
from tests.support.cli import run
from tests.support.delta_log import HandWritten, field
from tests.support.lake import FAN_OUT, ORDERS, orders

STAGING = "main.sales_staging.orders"
BY_ID = {ORDERS: {"keys": "order_id"}}


def live_rows(lake):
    return pa.table(lake.delta().scan()).num_rows


def rule_names(assessment):
    return [rule.name for rule in assessment.tables[0].rules]


LATE_WRITES = {
    "append": lambda lake: lake.append(orders(5000, 5003)),
    "delete": lambda lake: lake.delta().delete("order_id < 3"),
    "update": lambda lake: lake.delta().update({"amount": "0"}, predicate="order_id < 3"),
}


@pytest.mark.parametrize("write", LATE_WRITES)
def test_a_load_that_would_undo_a_later_write_waits_for_a_person(lake, sentry, write):
    lake.write(orders(0, 1010), STAGING)
    LATE_WRITES[write](lake)
    lake.append(orders(1010, 1020), STAGING)
    audit = sentry.audit(ORDERS)
    with pytest.raises(RefusedError, match=r"undoes-writes: .* after this load was staged \(v1\)"):
        sentry.publish(audit.id)
    sentry.approve(audit.id, by="ana", reason="the write was a test")
    assert sentry.publish(audit.id).accepted


def test_a_table_with_no_accepted_version_loses_no_write_either(lake):
    lake.write(orders())
    lake.write(orders(0, 1010), STAGING)
    lake.append(orders(5000, 5003))
    lake.append(FAN_OUT)
    assert "undoes-writes" in rule_names(lake.sentry(tables=BY_ID).audit(ORDERS))


def test_observe_mode_and_a_narrow_where_lose_no_write_either(lake):
    lake.write(orders())
    settings = {"keys": "order_id", "mode": "observe", "where": "order_id < 2000"}
    sentry = lake.sentry(tables={ORDERS: settings})
    lake.write(orders(0, 1010), STAGING)
    lake.append(orders(5000, 5003))
    with pytest.raises(RefusedError, match=r"would undo 3 row changes.* untouched\.$"):
        sentry.publish(sentry.audit(ORDERS).id)
    assert live_rows(lake) == 1003


def test_a_load_that_keeps_the_later_writes_or_replaces_held_ones_is_published(lake, sentry):
    lake.write(orders(0, 1010), STAGING)
    lake.append(orders(1000, 1005))
    lake.delta().optimize.compact()
    sentry.check()
    lake.append(FAN_OUT)
    assert sentry.publish(sentry.audit(ORDERS).id).accepted
    lake.delta(STAGING).delete("order_id = 1009")
    assert sentry.publish(sentry.audit(ORDERS).id).accepted
    assert live_rows(lake) == 1009


@pytest.mark.parametrize("settings", [{}, {"ignore": ["amount"]}])
def test_a_publish_that_writes_other_values_is_held(lake, monkeypatch, settings):
    def one_amount_changed(staged):
        rows = pa.table(staged.table.scan())
        amounts = pa.concat_arrays([rows["amount"][1:2].chunk(0), rows["amount"][1:].chunk(0)])
        return rows.set_column(2, "amount", amounts)

    lake.write(orders())
    sentry = lake.sentry(tables={ORDERS: {"keys": "order_id", **settings}})
    lake.write(orders(0, 1010), STAGING)
    monkeypatch.setattr(writes, "_rows", one_amount_changed)
    publication = sentry.publish(sentry.audit(ORDERS).id)
    assert not publication.accepted
    assert "its values differ" in publication.problem
    assert rule_names(sentry.check()) == ["not-as-audited"]
    assert sentry.rollback(ORDERS, execute=True).restored.version == 2


def variants(lake, name, *values):
    parts = pa.struct([pa.field(part, pa.binary(), False) for part in ("metadata", "value")])
    cells = [{"metadata": b"\x01\x00\x00", "value": bytes([12, value])} for value in values]
    table = HandWritten(lake.path(name), "variantType")
    data = pa.table({"order_id": values, "payload": pa.array(cells, parts)})
    columns = field("order_id", "long"), field("payload", "variant")
    table.commit(table.metadata(*columns), table.add(data))


def test_a_variant_is_published_as_a_variant_or_not_at_all(lake):
    variants(lake, STAGING, 1, 2)
    sentry = lake.sentry(tables=BY_ID)
    with pytest.raises(RefusedError, match=r"payload changed from variant.* CREATE OR REPLACE"):
        sentry.publish(sentry.audit(ORDERS).id)
    assert not lake.path().exists()
    variants(lake, ORDERS, 1)
    publication = sentry.publish(sentry.audit(ORDERS).id)
    assert publication.accepted
    assert sentry.project.backend().schema(publication.snapshot).columns[1].type.name == "variant"


def test_a_column_mapped_table_takes_a_load_with_its_own_columns(lake):
    table = HandWritten(lake.path(), "columnMapping")
    settings = {"columnMapping.mode": "name", "columnMapping.maxColumnId": "1"}
    metadata = table.metadata(field("order_id", "long", "col-1", 1), **settings)
    table.commit(metadata, table.add(pa.table({"col-1": [0, 1]})))
    sentry = lake.sentry(tables=BY_ID)
    lake.write("select range as order_id from range(3)", STAGING)
    assert sentry.publish(sentry.audit(ORDERS).id).accepted
    lake.write("select range as order_id, 1 as more from range(3)", STAGING)
    with pytest.raises(RefusedError, match=r"column-mapped.* Production is untouched"):
        sentry.publish(sentry.audit(ORDERS).id)


def test_a_rollback_leaves_a_good_load_alone_unless_told_where_to_go(lake, sentry):
    lake.append(orders(1000, 1500))
    assert "has not been checked" in sentry.rollback(ORDERS).notes[-1]
    with pytest.raises(RefusedError, match=r"is not held.* Accepted earlier: 0"):
        sentry.rollback(ORDERS, execute=True)
    assert live_rows(lake) == 1500
    sentry.rollback(ORDERS, to=0, execute=True)
    assert live_rows(lake) == 1000


def test_the_plans_command_undoes_only_what_the_plan_listed(lake, sentry):
    lake.append(FAN_OUT)
    outdated = shlex.split(sentry.rollback(ORDERS).command)[1:]
    lake.append(orders(1000, 1010))
    refused = run(*outdated, "--config", lake.config)
    assert (refused.code, live_rows(lake)) == (2, 1050)
    assert "The plan was for version 1" in refused.err
    current = shlex.split(sentry.rollback(ORDERS).command)[1:]
    lake.delta().optimize.compact()
    assert run(*current, "--config", lake.config).code == 0
    assert live_rows(lake) == 1000


def test_with_nothing_to_undo_the_plan_lists_earlier_versions(lake, sentry):
    for start in (1000, 1010):
        lake.append(orders(start, start + 10))
        sentry.check()
    lake.delta().optimize.compact()
    sentry.check()
    plan = sentry.rollback(ORDERS)
    assert (plan.sql, plan.command, plan.earlier) == ("", None, (1, 0))
    shown = run("rollback", ORDERS, "--config", lake.config).out
    assert "--to 1" in shown
    assert "RESTORE" not in shown


@pytest.mark.parametrize(
    "feature", ["clustering", "rowTracking", "identityColumns", "typeWidening"]
)
def test_a_table_that_deltalake_cannot_write_gets_the_sql_for_spark(lake, feature):
    table = HandWritten(lake.path())
    first = table.add(pa.table({"order_id": [1, 2]}))
    table.commit(table.metadata(field("order_id", "long")), first)
    protocol = {"minReaderVersion": 1, "minWriterVersion": 7, "writerFeatures": [feature]}
    if feature == "typeWidening":
        protocol |= {"minReaderVersion": 3, "readerFeatures": [feature]}
    table.commit({"protocol": protocol})
    sentry = lake.sentry(tables=BY_ID)
    sentry.check()
    table.commit(table.add(pa.table({"order_id": [1]})))
    (held,) = sentry.check().tables
    plan = run("rollback", ORDERS, "--config", lake.config, "--format", "json")
    assert (plan.code, json.loads(plan.out)["command"]) == (2, None)
    for said in (plan.err, run("doctor", "--config", lake.config).out):
        assert feature in said
        assert "RESTORE TABLE" in " ".join(said.split())
    assert "--execute" not in run("show", held.id, "--config", lake.config).out
    with pytest.raises(RefusedError, match="run this on Spark: RESTORE TABLE"):
        sentry.rollback(ORDERS, execute=True)
