"""Each condition, through a real review of two Delta tables."""

import pytest

from sentry_dagster.config.policy import When
from sentry_dagster.policy.evaluate import CONDITIONS
from tests.support.lake import FAN_OUT, ORDERS, Lake, orders

BASE = f"({orders()})"
LINEAGE = {
    "edges": {ORDERS: ["main.sales.revenue"], "main.sales.revenue": ["dashboard:Revenue"]},
    "owners": {ORDERS: "sales", "main.sales.revenue": "finance"},
    "tags": {
        ORDERS: {"tier": "gold", "pii": "false"},
        "main.sales.revenue": {"certified": True},
    },
    "column_tags": {ORDERS: {"Amount": ["money"]}},
}
# For each candidate: the conditions that must fire, and those that must not.
CASES = {
    "same": (
        orders(),
        [
            {"table": "MAIN.sales.*"},
            {"table": ["x.*", "*.orders"]},
            {"context": "review"},
            {"tag": "gold"},
            {"tag": "Tier"},
            {"tag": {"tier": "GOLD"}},
            {"downstream_tag": "certified"},
            {"downstream_tag": {"certified": True}},
            {"downstream_kind": ["job", "dashboard"]},
            {"downstream_count_gt": 1},
            {"any_change": False},
            {"diff_error": False},
        ],
        [
            {"table": "main.hr.*"},
            {"context": "run"},
            {"tag": "pii"},
            {"tag": {"tier": "silver"}},
            {"downstream_tag": "gold"},
            {"downstream_kind": "job"},
            {"downstream_count_gt": 2},
            {"any_change": True},
            {"diff_error": True},
            {"lineage_error": True},
            {"sum_change_pct_gt": 0},
            {"expectation_failures_gt": 0},
            {"load_anomaly": "unusual", "aspect": "volume"},
            {"tag": "gold", "any_change": True},
        ],
    ),
    "70 removed, 20 added": (
        orders(70, 1020),
        [
            {"removed_pct_gt": 6.9},
            {"removed_pct_lt": 7.1, "added_pct_lt": 2.1, "changed_pct_lt": 0.1},
            {"row_count_drop_pct_lt": 5.1, "row_count_change_pct_lt": 5.1},
            {"sum_change_pct_lt": 50, "null_increase_lt": 1},
            {"downstream_count_lt": 3, "expectation_failures_lt": 1},
            {"added_pct_gt": 1.9},
            {"row_count_drop_pct_gt": 4.9},
            {"row_count_change_pct_gt": 4.9},
            {"any_change": True},
        ],
        [
            {"removed_pct_gt": 7},
            {"removed_pct_lt": 7},
            {"added_pct_lt": 2},
            {"changed_pct_lt": 0},
            {"sum_change_pct_lt": 1},
            {"downstream_count_lt": 2},
            {"added_pct_gt": 2},
            {"row_count_drop_pct_gt": 5},
            {"row_count_change_pct_gt": 5},
            {"changed_pct_gt": 0},
            {"column_tag": "money"},
        ],
    ),
    "grown": (
        orders(0, 1100),
        [{"row_count_change_pct_gt": 9}, {"sum_change_pct_gt": 9.9}],
        [{"row_count_drop_pct_gt": 0}, {"sum_change_pct_gt": 10}, {"duplicate_keys": True}],
    ),
    "amounts up 10%": (
        f"select * replace ((amount * 1.1)::decimal(10, 2) as amount) from {BASE}",
        [
            {"changed_pct_gt": 99},
            {"column": "AMOUNT", "sum_change_pct_gt": 9.9},
            {"column": "amount", "any_change": True},
            {"column_tag": "money"},
        ],
        [
            {"column": "amount", "sum_change_pct_gt": 10},
            {"column": "region", "any_change": True},
            {"column_tag": "pii"},
        ],
    ),
    "NULLs": (
        f"""select nullif(order_id, 0) as order_id, if(order_id < 5, null, region) as region, amount
            from {BASE}""",
        [{"null_increase_gt": 4}, {"column": "region", "null_increase_gt": 4}, {"null_keys": True}],
        [{"null_increase_gt": 5}, {"column": "amount", "null_increase_gt": 0}],
    ),
    "fanned out": (
        f"{orders()} union all {FAN_OUT}",
        [{"duplicate_keys": True}],
        [{"duplicate_keys": False}, {"duplicate_rows": True}, {"null_keys": True}],
    ),
    "a column dropped": (
        f"select order_id, amount from {BASE}",
        [{"column_removed": True}, {"schema_severity": "warning"}, {"any_change": True}],
        [{"column_added": True}, {"column": "amount", "column_removed": True}],
    ),
    "a column added": (
        f"select *, 1 as more from {BASE}",
        [{"column_added": True}, {"schema_severity": "SAFE"}],
        [{"schema_severity": "WARNING"}, {"column_type_changed": True}],
    ),
    "a column retyped": (
        f"select * replace (amount::decimal(12, 4) as amount) from {BASE}",
        [{"column_type_changed": True}],
        [{"changed_pct_gt": 0}, {"sum_change_pct_gt": 0}],
    ),
}


@pytest.fixture(scope="module")
def production(tmp_path_factory):
    with Lake(tmp_path_factory.mktemp("policy")) as lake:
        lake.write(orders())
        yield lake


def review(lake, candidate, conditions, **policy):
    lake.write(candidate, "main.dev.orders")
    rules = [{"name": str(when), "when": when} for when in conditions]
    sentry = lake.sentry(lineage=LINEAGE, policy={"rules": rules, **policy})
    return sentry.assess(ORDERS, candidate="main.dev.orders").tables[0]


@pytest.mark.parametrize(("candidate", "firing", "silent"), CASES.values(), ids=CASES)
def test_conditions_fire_exactly_when_they_hold(production, candidate, firing, silent):
    found = review(production, candidate, firing + silent)
    assert [rule.name for rule in found.rules] == [str(when) for when in firing]
    assert found.not_evaluated == ()


def test_every_condition_has_a_meaning_and_a_case():
    assert set(CONDITIONS) == set(When.model_fields) - {"column", "aspect"}
    used = {name for _, *groups in CASES.values() for whens in groups for w in whens for name in w}
    assert used == set(When.model_fields)


def test_the_default_applies_only_when_no_rule_matches(production):
    assert review(production, orders(), [{"any_change": True}], default="block").verdict == "block"
    assert review(production, orders(1), [{"any_change": True}], default="block").verdict == "warn"


def test_owners_are_notified_from_the_configured_verdict(production):
    assert review(production, orders(1), [{"any_change": True}]).notify == ()
    found = review(production, orders(1), [{"any_change": True}], notify_owners_on="warn")
    assert found.notify == ("finance", "sales")


def test_a_rule_on_a_column_that_no_table_has_is_reported(production):
    found = review(production, orders(1), [{"column": "amuont", "sum_change_pct_gt": 1}])
    assert found.verdict == "warn"
    assert "Did you mean 'amount'?" in found.not_evaluated[0].reason


def test_a_rule_on_another_tables_column_is_no_alarm(lake):
    lake.write(orders())
    lake.append(orders(1000, 1010))
    lake.write("select 1 as id, 2 as fee", "main.sales.fees")
    policy = {"rules": [{"when": {"column": "fee", "sum_change_pct_gt": 1}}]}
    sentry = lake.sentry(tables={ORDERS: {}, "main.sales.fees": {}}, policy=policy)
    assert sentry.check(ORDERS).verdict == "pass"


def test_growth_from_zero_exceeds_any_threshold(lake):
    lake.write(orders(0, 0))
    found = review(lake, orders(0, 1), [{"added_pct_gt": 1e9}, {"sum_change_pct_gt": 1e9}])
    assert len(found.rules) == 2


@pytest.mark.parametrize(
    ("settings", "verdict"),
    [({"keys": "order_id"}, "needs_human"), ({"keys": "order_id", "full_refresh": True}, "pass")],
)
def test_a_full_refresh_is_judged_by_net_row_loss(lake, settings, verdict):
    lake.write(orders())
    lake.write(orders(500, 1500))
    assert lake.sentry(tables={ORDERS: settings}).check().verdict == verdict


def test_a_keyless_table_is_judged_by_net_loss_and_new_duplicate_rows(lake):
    lake.write(orders())
    lake.write(f"{orders(50, 1050)} union all {orders(60, 62)}")
    found = lake.sentry(tables={ORDERS: {}}).check().tables[0]
    assert [(r.name, r.reason) for r in found.rules] == [("duplicate-rows", "2 new duplicate rows")]


def test_a_sample_cannot_hide_net_row_loss(lake):
    lake.write(orders())
    lake.write(orders(0, 980))
    found = lake.sentry(sample_pct=0.5).check().tables[0]
    assert (found.verdict, found.diff.sample_pct) == ("needs_human", 0.5)
