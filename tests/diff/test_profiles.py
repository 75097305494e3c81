from dataclasses import replace

import pytest

from sentry_dagster.diff.profiles import compare_profiles
from sentry_dagster.model.diff import ColumnProfile, DiffOptions, Profile, RowCounts, Totals
from sentry_dagster.model.schema import Column, DataType, TableSchema
from sentry_dagster.model.snapshot import Snapshot

OPTIONS = DiffOptions(keys=("id",), renames={"cost": "price"}, sample_pct=10)


def profile(name="cost", total="10", **counts):
    schema = TableSchema((Column("id", DataType("int")), Column(name, DataType("int"))))
    columns = {"id": ColumnProfile(0), name: ColumnProfile(0, total)}
    return replace(Profile(schema, OPTIONS.scope, "d", 10, ("id",), columns=columns), **counts)


def compare(old, new):
    return compare_profiles(Snapshot("t", "a", 1), old, Snapshot("t", "a", 2), new, OPTIONS)


def test_net_loss_counts_as_removed_and_totals_cross_a_rename():
    diff = compare(profile(), profile("price", "7", rows=8))
    assert (diff.method, diff.sample_pct) == ("profile", None)
    assert diff.rows == RowCounts(10, 8, 0, 2, None, None)
    assert (diff.columns["price"].changed, diff.columns["price"].sum) == (None, Totals("10", "7"))


@pytest.mark.parametrize(("digest", "moved"), [("d", False), ("other", True)])
def test_only_the_digest_shows_an_edit_that_keeps_every_count(digest, moved):
    assert compare(profile(), profile(digest=digest)).moved is moved


def test_more_rows_under_the_same_repeated_key_are_a_new_duplicate():
    old, new = (profile(duplicate_keys=1, duplicate_rows=rows) for rows in (1, 5))
    assert (compare(old, new).keys.duplicate.new, compare(new, old).keys.duplicate.new) == (1, 0)


def test_without_rows_only_schemas_are_compared():
    diff = compare(profile(rows=None), profile("other", rows=None))
    assert (diff.method, diff.rows, diff.schema[0].kind) == ("schema", None, "column_removed")
