"""What the report of a real diff says about long values, and about where a change is."""

import pytest

from sentry_dagster.reports.diff import diff_document
from sentry_dagster.reports.markdown import to_markdown
from tests.support.lake import ORDERS, orders


def compare(lake, before, after, **options):
    lake.write(before)
    lake.write(after)
    found = lake.sentry(tables={}).diff(f"{ORDERS}@v0", ORDERS, keys="order_id", **options)
    return found, to_markdown(diff_document(found))


@pytest.mark.parametrize("length", [500, 5000])
def test_a_long_value_shows_its_end_if_that_is_what_changed(lake, length):
    row = f"select 1 as order_id, repeat('x', {length - 3}) || '{{}}' as note"
    _, report = compare(lake, row.format("old"), row.format("new"))
    for end in ("old", "new"):
        assert f"`…{'x' * 40}{end} ({length:,} characters)`" in report


def edited(condition):
    return f"select * replace (amount + ({condition})::int as amount) from ({orders(0, 4000)})"


def test_a_change_that_is_everywhere_is_said_to_be(lake):
    sides = edited("false"), edited("order_id % 5 = 0")
    _, report = compare(lake, *sides, segment_by="region")
    assert "spread evenly: no value of `region` stands out" in report
    lake.drop()
    assert "spread out" in compare(lake, *sides)[1]


@pytest.mark.parametrize(("changed", "segments"), [(160, 0), (4000, 1)])
def test_a_handful_of_sampled_rows_shows_no_concentration(lake, changed, segments):
    after = edited(f"order_id < {changed} and region = 'APAC'")
    found, report = compare(lake, edited("false"), after, segment_by="region", sample_pct=10)
    assert found.rows.changed > 0
    assert (len(found.segments), "spread" in report) == (segments, False)
