"""A user's own check keeps its name, and ours steps aside."""

import dagster as dg

from sentry_dagster import protect
from tests.support.lake import ORDERS, orders


def test_a_check_named_duplicate_keys_loads_beside_ours(lake):
    lake.write(orders())
    lake.sentry()
    table = dg.asset(key=ORDERS.split("."))(lambda: None)
    own = dg.asset_check(asset=table, name="duplicate_keys")(
        lambda: dg.AssetCheckResult(passed=True)
    )
    defs = protect(dg.Definitions([table], asset_checks=[own]), lake.config)
    names = {key.name for key in defs.resolve_asset_graph().asset_check_keys}
    assert {"duplicate_keys", "sentry_duplicate_keys"} <= names
