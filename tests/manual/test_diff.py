"""The examples of docs/diff.md."""

import pyarrow.parquet as pq

from sentry_dagster import Sentry
from tests.support.cli import run
from tests.support.lake import arrow, orders
from tests.support.manual import DOCS, block, commands

PAGE = DOCS / "diff.md"


def test_its_examples_find_the_one_changed_row(lake, monkeypatch):
    edited = f"select * replace (if(order_id = 1, 'x', region) as region) from ({orders()})"
    for rows in [orders()] * 4 + [edited]:
        lake.write(rows)
    lake.write(orders(), "main.sales_pr_42.orders")
    for name, rows in (("old", orders()), ("new", edited)):
        stamped = arrow(f"select *, '{name}' as loaded_at from ({rows})")
        pq.write_table(stamped, lake.folder / f"{name}.parquet")
    lake.configure()
    monkeypatch.chdir(lake.folder)
    found = [run(*words, "--format", "json", cwd=lake.folder).json for words in commands(PAGE)]
    assert [diff["rows"]["changed"] for diff in found] == [1, 1, 1]
    assert eval(block(PAGE, "python", "Sentry"), {"Sentry": Sentry}) == 1
