"""docs/operating.md, followed as written."""

from datetime import UTC, datetime, timedelta

import pytest

from sentry_dagster import TableHeldError
from sentry_dagster.acceptance.bypass import covering, parse_bypass
from sentry_dagster.errors import ConfigError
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
    by_hand = block(PAGE, "text", "until=").replace("YYYY-MM-DD", tomorrow)
    for text, table in [(typed(unrecorded)["text"], None), (by_hand, ORDERS)]:
        monkeypatch.setenv("SENTRY_DAGSTER_BYPASS", text)
        assert sentry.gate(ORDERS).bypass.table == table


@pytest.mark.parametrize(
    "text", ["", block(PAGE, "text", "until="), "table=*;until=2999-01-01;reason=x"]
)
def test_the_example_in_the_error_about_a_bypass_is_itself_in_force(text):
    with pytest.raises(ConfigError) as caught:
        parse_bypass(text, "a tag")
    assert covering(parse_bypass(str(caught.value).partition("for all: ")[2], "a tag"), ORDERS)
