"""What people and agents are shown of a load."""

import re

import yaml

from sentry_dagster.reports.agents import without_values
from sentry_dagster.reports.assessment import table_document
from sentry_dagster.reports.html import to_html
from sentry_dagster.reports.terminal import to_terminal
from tests.support.cli import run
from tests.support.daily import SETTINGS, checked, days, edited, in_cents, learned, load
from tests.support.lake import ORDERS


def offered_settings(table):
    text = to_terminal(table_document(table))
    found = re.search(r"^  tables:\n(?:    .*\n)+", text, re.MULTILINE)
    return yaml.safe_load(found[0])["tables"][ORDERS] if found else None


def test_the_report_leads_with_the_finding_and_draws_it_over_its_band(lake):
    table = load(lake, learned(lake), in_cents(days(40)))
    assert table.summary.startswith("The typical amount is ")
    assert offered_settings(table) is None
    band = table.load.findings[0].band
    chart = re.search(r"<svg.*?</svg>", to_html(table_document(table)), re.DOTALL)[0]
    top, height = map(float, re.search(r'y="([\d.]+)%" height="([\d.]+)%"', chart).groups())
    *earlier, this = map(float, re.findall(r'cy="([\d.]+)%"', chart))
    assert len(earlier) == len(band.history) > 7
    assert this < top < min(earlier) <= max(earlier) < top + height


def test_an_agent_that_may_see_no_values_is_told_only_the_kind_of_finding(lake):
    table = load(lake, learned(lake), edited(days(40), region="'Atlantis'"))
    assert "Atlantis" in repr(table.load)
    bare = without_values(table)
    assert "Atlantis" not in repr(bare)
    assert re.match(r"The load has an extreme finding on \w+ in region\. ", bare.summary)


def test_new_nulls_are_the_news_and_the_total_of_a_surrogate_key_is_not(lake):
    rows = "select range as order_id, {} as customer_sk, 10.0 as amount from range({})"
    lake.write(rows.format("range", "1000"))
    sentry = lake.sentry(tables={ORDERS: SETTINGS})
    checked(sentry)
    table = load(lake, sentry, rows.format("if(range % 2, null, range)", "1000, 1010"))
    assert "5 new NULLs in customer_sk. The total of amount rose by 1%." in table.summary
    assert "total of customer_sk" not in table.summary
    lines = to_terminal(table_document(table)).splitlines()
    listed = [line.split()[0] for line in lines if line.startswith(("amount", "customer_sk"))]
    assert listed == ["amount", "customer_sk"]


def test_the_setting_that_is_offered_for_a_purge_clears_its_hold(lake):
    sentry = learned(lake)
    lake.write(days(5, 39))
    held = checked(sentry)
    assert held.held
    declared = lake.sentry(tables={ORDERS: {**SETTINGS, **offered_settings(held)}})
    assert checked(declared).verdict == "pass"


def test_rows_lost_from_the_middle_are_not_called_a_purge(lake):
    sentry = learned(lake)
    lake.write(f"{days(0, 9)} union all {days(15, 39)}")
    held = checked(sentry)
    assert (held.held, offered_settings(held)) == (True, None)


def test_a_restamped_audit_column_is_offered_to_be_ignored(lake):
    rows = "select range as order_id, timestamp '2024-01-0{}' as loaded_at from range(500)"
    lake.write(rows.format(1))
    sentry = lake.sentry(tables={ORDERS: SETTINGS})
    checked(sentry)
    lake.write(rows.format(2))
    assert offered_settings(checked(sentry)) == {"ignore": ["loaded_at"]}


def test_learned_prints_the_limits_that_a_load_is_then_held_by(lake):
    sentry = learned(lake)
    printed = run("learned", ORDERS, cwd=lake.folder).out
    assert re.search(r"values +The typical amount +\d+\S* +under \S+ or over \S+", printed)
    statistics = run("learned", ORDERS, "--format", "json", cwd=lake.folder).json["statistics"]
    (band,) = (s["band"] for s in statistics if s["band"]["statistic"] == "The typical `amount`")
    assert band["low"] < band["value"] < band["high"]
    factor = 1.2 * band["high"] / band["value"]
    assert load(lake, sentry, edited(days(40), amount=f"amount * {factor}")).held


def test_doctor_names_the_default_rules_that_a_policy_lacks(lake):
    lake.write(days(0))

    def said(**policy):
        return [p.detail for p in lake.sentry(policy=policy).doctor().probes if p.name == "rules"]

    rules = [{"name": "mine", "when": {"duplicate_keys": True}, "then": "block"}]
    (detail,) = said(rules=rules)
    assert ("extreme-load" in detail, "fan-out" in detail) == (True, False)
    assert said(rules=rules, include_default=True) == []
