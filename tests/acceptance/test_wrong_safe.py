"""Sequences in which an unknown could pass for safe, or a hold have no way out."""

import pytest

from sentry_dagster import RefusedError
from sentry_dagster.acceptance.publish import last_audit
from sentry_dagster.errors import ConfigError
from sentry_dagster.reports.advice import next_step_text
from tests.support.lake import FAN_OUT, ORDERS, orders
from tests.support.outage import failing_diffs

STAGING = "main.sales_staging.orders"
WHO = {"by": "sales", "reason": "meant"}
KEYED = {"keys": "order_id"}
STRICT = {"rules": [{"when": {"any_change": True}, "then": "block"}]}


def test_an_audit_of_another_table_is_not_the_staged_loads(lake, sentry):
    lake.write(orders(0, 1500), "main.scratch.orders")
    sentry.audit(ORDERS, "main.scratch.orders")
    lake.write(orders(0, 1010), STAGING)
    with pytest.raises(RefusedError, match="has been audited"):
        last_audit(sentry.project, ORDERS)


def test_a_published_audit_does_not_stand_for_the_next_load(lake, sentry):
    lake.write(orders(0, 1010), STAGING)
    sentry.publish(sentry.audit(ORDERS).id)
    lake.write(orders(0, 1020), STAGING)
    with pytest.raises(RefusedError, match="has changed"):
        sentry.publish(last_audit(sentry.project, ORDERS).id)


def test_an_audit_lapses_with_the_policy_or_the_accepted_version(lake, sentry):
    lake.write(orders(100, 5000))
    held = sentry.check()
    lake.write(orders(0, 1001), STAGING)
    audit = sentry.audit(ORDERS)
    with pytest.raises(RefusedError, match="since the audit"):
        lake.sentry(policy=STRICT).publish(audit.id)
    sentry.approve(held.id, **WHO)
    with pytest.raises(RefusedError, match="since the audit"):
        sentry.publish(audit.id)


def test_an_audit_does_not_miss_a_constraint_that_publishing_keeps(lake, sentry):
    lake.delta().alter.add_constraint({"positive": "amount > 0"})
    lake.write(orders(0, 1010), STAGING)
    assert sentry.audit(ORDERS).verdict == "pass"


def test_a_failed_diff_neither_lifts_nor_softens_a_block(lake):
    lake.write(f"{orders()} union all {FAN_OUT}")
    policy = {
        "include_default": True,
        "rules": [{"name": "diff-failed", "when": {"diff_error": True}}],
    }
    lake.sentry(policy=policy).check()
    lake.append(orders(1000, 1001))
    with failing_diffs():
        assert lake.sentry(policy=policy).check().verdict == "block"


def test_an_older_id_does_not_approve_what_is_now_blocked_without_force(lake, sentry):
    lake.write(orders(500))
    older = sentry.check()
    lake.sentry(policy=STRICT).check()
    with pytest.raises(RefusedError, match="--force"):
        sentry.approve(older.id, **WHO)


def test_an_unnamed_rule_keeps_holding_when_another_is_added(lake, sentry):
    rules = [{"when": {"removed_pct_gt": 1}, "then": "block"}]
    lake.write(orders(100, 1100))
    lake.sentry(policy={"rules": rules}).check()
    lake.vacuum()
    assert (
        lake.sentry(policy={"rules": [{"when": {"tag": "x"}}, *rules]}).check().verdict == "block"
    )


def test_a_vacuumed_base_is_read_from_the_compaction_that_followed_it(lake, sentry):
    lake.append(orders(1000, 1010))
    sentry.check()
    lake.delta().optimize.compact()
    lake.vacuum()
    compacted = lake.delta().version()
    lake.write(orders(500, 1510))
    found = sentry.check().tables[0]
    assert (found.diff.rows.removed, found.rollback.version) == (500, compacted)
    sentry.rollback(ORDERS, execute=True)
    assert sentry.gate(ORDERS).open


@pytest.mark.parametrize("column", ["home.zip", "home.zpi"])
@pytest.mark.parametrize("condition", [{"any_change": True}, {"null_increase_gt": 0}])
def test_a_rule_on_a_nested_field_is_reported(lake, column, condition):
    for zip in ("1", "null"):
        lake.write(f"select 1 as order_id, {{'zip': {zip}::int}} as home")
    policy = {"rules": [{"when": {"column": column, **condition}, "then": "block"}]}
    assert lake.sentry(tables={ORDERS: KEYED}, policy=policy).check().verdict == "warn"


def test_a_rule_that_no_table_matches_or_that_lineage_was_cut_for_is_reported(lake, sentry):
    lake.append(orders(1000, 1001))
    rules = [{"when": {"table": "sales.orders"}}, {"when": {"downstream_tag": "certified"}}]
    lineage = {"edges": {ORDERS: ["a", "b"]}, "max_nodes": 1}
    found = lake.sentry(policy={"rules": rules}, lineage=lineage).check().tables[0]
    assert (found.verdict, "matches no protected table" in found.notes[0]) == ("warn", True)


def test_the_reader_of_a_renamed_column_is_broken(lake, sentry):
    lake.write(f"select * rename (amount as price) from ({orders()})")
    tables = {ORDERS: {**KEYED, "renames": {"amount": "price"}}}
    lineage = {"column_edges": {f"{ORDERS}.amount": "revenue.total"}}
    found = lake.sentry(tables=tables, lineage=lineage).check().tables[0]
    assert found.downstream[0].impact == "breaking"


def test_no_rollback_is_advised_for_duplicates_that_were_always_there(lake):
    lake.write(f"{orders()} union all {FAN_OUT}")
    lake.append(orders(1000, 1100))
    assert "--execute" not in next_step_text(lake.sentry().check().tables[0])


def test_no_rollback_command_is_advised_to_a_version_that_was_never_accepted(lake):
    lake.write(orders())
    lake.write(f"select * replace (amount + 1 as amount) from ({orders()})")
    advice = next_step_text(lake.sentry().check().tables[0])
    assert ("RESTORE TABLE" in advice, "--to" in advice) == (True, False)


def test_a_publish_inherits_nothing_once_its_staging_table_is_another(lake, sentry):
    lake.write(orders(500), STAGING)
    audit = sentry.approve(sentry.audit(ORDERS).id, **WHO).tables[0]
    backend, table = sentry.project.backend(), sentry.project.protected(ORDERS)
    backend.publish(audit.candidate, table, backend.snapshot(table), audit.id)
    lake.drop(STAGING)
    lake.write(orders(), STAGING)
    assert sentry.check().verdict == "needs_human"


def test_a_shared_setting_may_name_a_column_that_a_table_lacks(lake, sentry):
    lake.append(orders(1000, 1001))
    shared = {"ignore": "loaded_at", "tolerance": {"fee": 1}, "segment_by": "country"}
    with pytest.raises(ConfigError, match="no column 'loaded_at'"):
        lake.sentry(tables={ORDERS: {**KEYED, **shared}}).check()
    assert lake.sentry(defaults=shared, tables={ORDERS: KEYED}).check().verdict == "pass"


def test_a_glob_that_names_a_staging_schema_protects_it(lake):
    config = lake.sentry(tables={"main.*": {}, "main.dbt_staging.*": {}}).project.config
    assert (config.protects("main.dbt_staging.t"), config.protects(STAGING)) == (True, False)


def test_a_backtest_lets_a_load_settle(lake, sentry):
    lake.delta().delete()
    lake.append(orders())
    settling = lake.sentry(tables={ORDERS: {**KEYED, "settle_for": "1h"}})
    assert [replay.held for replay in sentry.backtest(ORDERS).commits] == [False, True, False]
    assert [replay.commit.version for replay in settling.backtest(ORDERS).commits] == [2]
