"""The advice for a change of type that the default backend cannot make."""

from sentry_dagster.declare import Column, Table
from tests.support.lake import ORDERS


def test_a_narrowed_type_is_not_sent_to_another_backend_as_a_widening_is(lake):
    lake.write("select 1::int as fee")
    sentry = lake.sentry()

    def refusals(kind):
        (table,) = sentry.plan([Table(ORDERS, [Column("fee", kind)])]).tables
        return [refusal.rule for refusal in table.refusals]

    assert refusals("smallint") == ["type_not_widened"]
    assert refusals("bigint") == ["unsupported", "type_widening_off"]
