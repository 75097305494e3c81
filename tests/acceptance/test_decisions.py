"""Approval, rollback and publishing."""

import pytest

from sentry_dagster import ConfigError, RefusedError, TableHeldError
from tests.support.lake import FAN_OUT, ORDERS, orders

STAGING, REVENUE = "main.sales_staging.orders", "main.sales.revenue"
NO_REGION = f"select order_id, amount from ({orders()})"
WHO = {"by": "sales", "reason": "archived"}


@pytest.fixture
def sentry(lake):
    lake.write(orders())
    sentry = lake.sentry(lineage={"edges": {ORDERS: [REVENUE, "main.sales.old", "job:export"]}})
    sentry.check()
    return sentry


def rows(lake):
    return sum(batch.num_rows for batch in lake.delta().scan())


class TestApprove:
    @pytest.fixture
    def held(self, lake, sentry):
        lake.delta().delete("order_id < 100")
        return sentry.check().id

    def test_it_opens_the_gate_and_leaves_a_trail(self, sentry, held):
        approved = sentry.approve(held, **WHO)
        assert (approved.verdict, approved.tables[0].verdict) == ("pass", "needs_human")
        assert sentry.gate(ORDERS).assessment.approval.who == "sales (self-declared)"
        assert sentry.approve(held, by="other", reason="again") == approved
        event = next(event for event in sentry.history(ORDERS) if event.kind == "approved")
        assert (event.version, event.by, event.detail) == (1, "sales (self-declared)", "archived")

    def test_the_backends_own_user_replaces_a_declared_name(self, sentry, held, monkeypatch):
        monkeypatch.setattr(sentry.project.backend(), "user", lambda: "svc-release")
        approval = sentry.approve(held, **WHO).tables[0].approval
        assert (approval.by, approval.authenticated) == ("svc-release", True)

    def test_it_works_while_the_table_moves_and_covers_no_later_write(self, lake, sentry, held):
        lake.append(orders(1000, 1010))
        sentry.check()
        sentry.approve(held, **WHO)
        assert (sentry.gate(ORDERS).assessment.base.version, rows(lake)) == (1, 910)
        lake.delta().delete("order_id < 200")
        assert sentry.check().verdict == "needs_human"

    def test_it_is_refused_once_a_later_version_is_accepted(self, sentry, held):
        sentry.rollback(ORDERS, execute=True)
        with pytest.raises(RefusedError, match="later version"):
            sentry.approve(held, **WHO)
        assert sentry.assessment(held).tables[0].approval is None

    def test_it_is_refused_for_a_table_created_again(self, lake, sentry, held):
        lake.drop()
        lake.write(orders(0, 10))
        lake.append(orders(10, 20))
        with pytest.raises(RefusedError, match="dropped"):
            sentry.approve(held, **WHO)

    def test_a_block_needs_force_and_old_duplicates_then_stop_counting(self, lake, sentry):
        lake.append(FAN_OUT)
        blocked = sentry.check().id
        with pytest.raises(RefusedError, match="--force"):
            sentry.approve(blocked, **WHO)
        assert sentry.approve(blocked, **WHO, force=True).tables[0].approval.forced
        lake.append(orders(1000, 1010))
        assert sentry.check().verdict == "pass"

    @pytest.mark.parametrize(
        ("id", "who", "said"),
        [
            ("nope", WHO, "no assessment"),
            (None, {"reason": "x"}, "--by"),
            (None, {**WHO, "reason": " "}, "--reason"),
        ],
    )
    def test_it_needs_an_id_a_name_and_a_reason(self, sentry, held, id, who, said):
        with pytest.raises(ConfigError, match=said):
            sentry.approve(id or held, **who)

    def test_one_id_covers_the_held_tables_of_one_command(self, lake):
        for table in ("a.b.one", "a.b.two"):
            lake.write(orders(), table)
            lake.write(orders(500), table)
        sentry = lake.sentry(tables={"a.b.one": {}, "a.b.two": {}})
        sentry.approve(sentry.check().id, **WHO)
        assert [table.state for table in sentry.status().tables] == ["accepted", "accepted"]

    def test_of_a_review_it_covers_that_commit_and_those_rules(self, lake, sentry):
        def build(query, commit):
            lake.write(query, "main.sales_pr_1.orders")
            return sentry.assess(ORDERS, pr=1, commit=commit)

        sentry.approve(build(NO_REGION, "abc").id, **WHO)
        assert build(NO_REGION, "abc").verdict == "pass"
        assert build(NO_REGION, "def").verdict == "needs_human"
        assert build(f"{NO_REGION} limit 10", "abc").verdict == "needs_human"

    def test_of_a_review_it_preapproves_the_same_schema_change_once(self, lake, sentry):
        lake.write(NO_REGION, "main.sales_pr_1.orders")
        reviewed = sentry.assess(ORDERS, pr=1)
        lake.write(NO_REGION)
        assert sentry.check().verdict == "needs_human"
        sentry.approve(reviewed.id, **WHO)
        lake.write(f"select order_id from ({orders()})")
        assert sentry.check().verdict == "needs_human"
        for verdict in ("pass", "needs_human"):
            lake.write(NO_REGION)
            assert sentry.check().verdict == verdict
            lake.write(orders())
            sentry.check()


class TestRollback:
    def test_the_plan_lists_what_it_undoes_and_changes_nothing(self, lake, sentry):
        lake.write("select 1 as x", "main.sales.old")
        lake.append(FAN_OUT)
        lake.write("select 1 as x", REVENUE)
        lake.append(orders(1000, 1010))
        plan = sentry.rollback(ORDERS)
        assert (plan.version, [commit.version for commit in plan.undoes]) == (0, [2, 1])
        assert (plan.stale, plan.restored, lake.delta().version()) == ((REVENUE,), None, 2)
        assert plan.expires_at > plan.undoes[0].at
        assert "streaming" in plan.notes[0]

    def test_the_restore_is_accepted_whatever_the_policy(self, lake, sentry):
        lake.append(FAN_OUT)
        strict = lake.sentry(policy={"default": "block"})
        assert strict.rollback(ORDERS, execute=True).restored.version == 2
        assert (strict.gate(ORDERS).snapshot.version, rows(lake)) == (2, 1000)

    def test_it_goes_only_to_a_version_that_was_accepted(self, lake, sentry):
        lake.append(FAN_OUT)
        lake.write(orders(0, 2000))
        sentry.check()
        with pytest.raises(RefusedError, match=r"never accepted.*earlier: 0"):
            sentry.rollback(ORDERS, to=1)
        with pytest.raises(RefusedError, match="nothing to undo"):
            sentry.rollback(ORDERS, execute=True)
        sentry.rollback(ORDERS, to=0, execute=True)
        assert (sentry.check().verdict, rows(lake)) == ("pass", 1000)

    def test_a_vacuumed_version_is_refused_before_anything_is_written(self, lake, sentry):
        lake.write(orders(500))
        lake.vacuum()
        before = lake.delta().version()
        with pytest.raises(RefusedError, match="Repair the table"):
            sentry.rollback(ORDERS, execute=True)
        assert lake.delta().version() == before

    @pytest.mark.parametrize(("first", "state"), [("false", "accepted"), ("true", "held")])
    def test_with_nothing_accepted_the_restore_is_judged(self, lake, first, state):
        lake.write(f"{orders()} union all {orders(0, 1)} where {first}")
        lake.append(FAN_OUT)
        sentry = lake.sentry()
        assert not sentry.rollback(ORDERS, execute=True).accepted
        assert sentry.status().tables[0].state == state

    def test_a_repair_lists_the_tables_built_from_the_bad_data(self, lake, sentry):
        lake.write("select 1 as x", "main.sales.old")
        lake.append(FAN_OUT)
        lake.write("select 1 as x", REVENUE)
        sentry.check()
        lake.write(orders())
        assert sentry.check().tables[0].stale == (REVENUE,)
        lake.append(orders(1000, 1001))
        assert sentry.check().tables[0].stale == ()

    def test_a_version_that_is_only_judged_again_leaves_nothing_to_rebuild(self, lake, sentry):
        lake.append(FAN_OUT)
        lake.write("select 1 as x", REVENUE)
        sentry.check()
        lenient = lake.sentry(policy={"rules": []}, lineage={"edges": {ORDERS: REVENUE}})
        found = lenient.check().tables[0]
        assert (found.held, found.stale) == (False, ())


class TestPublish:
    def test_an_accepted_load_is_one_commit_that_carries_its_audit(self, lake, sentry):
        lake.write(orders(0, 1100), STAGING)
        audit = sentry.audit(ORDERS)
        assert (audit.verdict, lake.delta().version()) == ("pass", 0)
        published = sentry.publish(audit.id)
        assert (published.snapshot.version, published.accepted, rows(lake)) == (1, True, 1100)
        assert audit.id in str(list(lake.delta().history(1)))
        assert sentry.status().tables[0].state == "accepted"
        assert (sentry.publish(audit.id), lake.delta().version()) == (published, 1)

    def test_a_rejected_load_waits_for_approval_and_leaves_production_open(self, lake, sentry):
        lake.write(orders(500), STAGING)
        audit = sentry.audit(ORDERS)
        with pytest.raises(RefusedError, match=r"rows-removed.*untouched"):
            sentry.publish(audit.id)
        sentry.approve(audit.id, **WHO)
        assert (sentry.gate(ORDERS).snapshot.version, sentry.audit(ORDERS).verdict) == (0, "pass")
        sentry.publish(audit.id)
        assert (sentry.gate(ORDERS).snapshot.version, rows(lake)) == (1, 500)

    @pytest.mark.parametrize(("moved", "said"), [(STAGING, "has changed"), (ORDERS, "overwrite")])
    def test_it_is_refused_when_either_table_has_moved(self, lake, sentry, moved, said):
        lake.write(orders(0, 1100), STAGING)
        audit = sentry.audit(ORDERS)
        lake.append(orders(5000, 5001), moved)
        with pytest.raises(RefusedError, match=said):
            sentry.publish(audit.id)
        assert rows(lake) <= 1001

    def test_an_audit_sees_a_production_write_that_nobody_has_checked(self, lake, sentry):
        lake.append(orders(1000, 2000))
        lake.write(orders(0, 1010), STAGING)
        assert sentry.audit(ORDERS).tables[0].diff.rows.removed == 990

    def test_it_creates_a_table_and_repairs_a_held_one(self, lake):
        sentry = lake.sentry()
        lake.write(orders(), STAGING)
        assert sentry.publish(sentry.audit(ORDERS).id).accepted
        lake.append(FAN_OUT)
        with pytest.raises(TableHeldError):
            sentry.gate(ORDERS)
        assert sentry.publish(sentry.audit(ORDERS).id).accepted
        assert (sentry.gate(ORDERS).snapshot.version, rows(lake)) == (2, 1000)

    def test_only_an_audit_can_be_published(self, lake, sentry):
        lake.write(orders(), "main.sales_pr_1.orders")
        for assessment in (sentry.check(), sentry.assess(ORDERS, pr=1)):
            with pytest.raises(RefusedError, match="not the audit"):
                sentry.publish(assessment.id)

    def test_a_commit_that_does_not_follow_its_audit_inherits_nothing(self, lake, sentry):
        lake.write(orders(0, 1010), STAGING)
        audit = sentry.audit(ORDERS).tables[0]
        lake.append(orders(1000, 2000))
        sentry.check()
        backend, table = sentry.project.backend(), sentry.project.protected(ORDERS)
        backend.publish(audit.candidate, table, backend.snapshot(table), audit.id)
        assert sentry.check().verdict == "needs_human"
