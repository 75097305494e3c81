"""docs/operating.md, followed as written."""

from datetime import UTC, datetime, timedelta

import pytest

from sentry_dagster import TableHeldError
from tests.support.cli import run
from tests.support.lake import FAN_OUT, ORDERS, orders
from tests.support.manual import DOCS, block, commands

PAGE = DOCS / "operating.md"
PRODUCTS = "main.sales.products"


def test_its_commands_approve_publish_and_bypass(lake, monkeypatch):
    backtest, approve, audit, publish, bypass, end, unrecorded = commands(PAGE)
    sentry = lake.sentry(tables={ORDERS: {"keys": "order_id"}, PRODUCTS: {}})

    def typed(words, id=None):
        ran = run(*(id if word == "ID" else word for word in words), "-f", "json", cwd=lake.folder)
        assert ran.code == 0, ran
        return ran.json

    lake.write(orders())
    lake.delta().delete("order_id < 100")
    assert [commit["held"] for commit in typed(backtest)["commits"]] == [False, True]
    typed(approve, sentry.check(ORDERS).id)
    assert sentry.gate(ORDERS).assessment.approval.reason == approve[-1]

    lake.write("select 1 as sku", "main.sales_staging.products")
    assert typed(publish, typed(audit)["id"])["accepted"]
    assert sentry.gate(PRODUCTS).snapshot.version == 0

    lake.append(f"{FAN_OUT} union all {FAN_OUT}")
    typed(bypass)
    assert sentry.gate(ORDERS).bypass.reason == bypass[-1]
    typed(end)
    with pytest.raises(TableHeldError):
        sentry.gate(ORDERS)
    tomorrow = str((datetime.now(UTC) + timedelta(days=2)).date())
    by_hand = block(PAGE, "text", "until=").replace("2030-01-31", tomorrow)
    for text, table in [(typed(unrecorded)["text"], None), (by_hand, ORDERS)]:
        monkeypatch.setenv("SENTRY_DAGSTER_BYPASS", text)
        assert sentry.gate(ORDERS).bypass.table == table
