"""Digests are stored, so what goes into one must not change."""

from sentry_dagster.diff.plan import SidePlan
from sentry_dagster.diff.tally import Tally, to_profile
from sentry_dagster.model.diff import DiffOptions
from sentry_dagster.model.schema import Column, DataType, TableSchema


def test_the_digest_of_nested_collations_is_the_released_one():
    text = DataType("string", collation="UTF8_LCASE")
    fields = Column("a.b", DataType("array", element=text)), Column("plain", DataType("string"))
    columns = Column("name", text), Column("nested", DataType("struct", fields=fields))
    profile = to_profile(Tally(2, 7), SidePlan(TableSchema(columns), DiffOptions()), "hasher")
    assert profile.digest == "bd4a56bdbe076f72-2-0000000000000007"
