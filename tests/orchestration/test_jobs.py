"""Resolving a hold, and publishing, through real Dagster runs."""

import dagster as dg
import pytest

from sentry_dagster import build_publish_assets, protect
from tests.support.lake import FAN_OUT, ORDERS, orders
from tests.support.runs import T, accepted, asset, blank_instance, chain, run

pytestmark = pytest.mark.slow
STAGING = "main.sales_staging.orders"


@pytest.fixture
def instance():
    return blank_instance()


def launch(defs, instance, name, tags=None, **config):
    job = defs.resolve_job_def(f"sentry_{name}")
    return job.execute_in_process(
        {"ops": {name: {"config": config}}}, instance, raise_on_error=False, tags=tags
    )


def passed(result):
    return {found.check_name: found.passed for found in result.get_asset_check_evaluations()}


def error(result):
    return result.get_step_failure_events()[0].event_specific_data.error.message


class TestApprove:
    @pytest.fixture
    def held(self, lake):
        sentry = accepted(lake)
        lake.delta().delete("order_id < 100")
        return protect(dg.Definitions(assets=chain()), lake.config), sentry, sentry.check().id

    def test_it_turns_the_check_green_and_the_rebuild_runs_what_was_halted(self, held, instance):
        defs, sentry, id = held
        assert run(defs, instance=instance).made == {"orders", "other"}
        assert "Nothing was rebuilt" in error(launch(defs, instance, "rebuild", table=ORDERS))
        result = launch(
            defs, instance, "approve", {"user": "typed"}, assessment=id, by="sales", reason="x"
        )
        assert set(passed(result).values()) == {True}
        assert sentry.assessment(id).tables[0].approval.who == "sales (self-declared)"
        assert launch(defs, instance, "rebuild", table=ORDERS).success
        assert {key.path[0] for key in instance.get_runs()[0].asset_selection} == {"d1", "d2"}
        assert instance.get_runs()[0].is_success

    def test_the_check_stays_red_if_a_later_write_is_held(self, lake, held, instance):
        defs, _, id = held
        lake.append(FAN_OUT + " and range >= 100")
        assert not passed(launch(defs, instance, "approve", assessment=id, by="a", reason="x"))[
            "policy"
        ]

    def test_on_dagster_plus_the_approver_is_who_launched_it(self, held, instance, monkeypatch):
        defs, sentry, id = held
        monkeypatch.setenv("DAGSTER_CLOUD_DEPLOYMENT_NAME", "prod")
        launch(
            defs,
            instance,
            "approve",
            {"user": "on-call@shop.example"},
            assessment=id,
            by="x",
            reason="x",
        )
        assert sentry.assessment(id).tables[0].approval.who == "on-call@shop.example"


def test_a_rollback_is_followed_by_a_rebuild_of_just_what_read_the_bad_data(lake, instance):
    sentry = accepted(lake)
    defs = protect(dg.Definitions(assets=[*chain(), asset("idle", T)]), lake.config)
    run(defs, instance=instance)
    lake.append(FAN_OUT)
    sentry.bypass(None, reason="month end")
    assert run(defs, ["d1"], instance).made == {"d1"}
    sentry.end_bypass(None)
    assert passed(launch(defs, instance, "rollback", table=ORDERS, dry_run=True)) == {}
    assert lake.delta().version() == 1
    assert passed(launch(defs, instance, "rollback", table=ORDERS))["policy"]
    assert "nothing to undo" in error(launch(defs, instance, "rollback", table=ORDERS))
    for _ in range(2):  # The second finds nothing left to do.
        assert launch(defs, instance, "rebuild", table=ORDERS).success
    rebuilds = instance.get_runs(dg.RunsFilter(tags={"sentry/rebuild": ORDERS}))
    assert [found.asset_selection for found in rebuilds] == [{dg.AssetKey("d1")}]


class TestPublish:
    def project(self, lake, query):
        accepted(lake)

        @dg.asset
        def staged():
            lake.write(query, STAGING)

        assets = [staged, *build_publish_assets(ORDERS, staged, lake.config), asset("d1", T)]
        return protect(dg.Definitions(assets=assets), lake.config)

    def test_a_good_load_is_audited_published_and_read_in_one_run(self, lake):
        result = run(self.project(lake, orders(0, 1010)))
        assert (result.made, result.failed_checks) == ({"staged", "orders", "d1"}, set())
        assert lake.delta().version() == 1

    def test_a_rejected_load_cannot_be_published_until_it_is_approved(self, lake):
        defs = self.project(lake, orders(500))
        result = run(defs)
        assert result.made == {"staged"}
        assert "production untouched" in result.checks["policy"].description
        assert "rows-removed" in str(run(defs, [T]).failures)
        assert run(defs, ["d1"]).made == {"d1"}
        assert lake.delta().version() == 0
        lake.sentry().approve(
            result.checks["policy"].metadata["assessment"].value, by="a", reason="x"
        )
        assert run(defs, [T]).made == {"orders"}

    @pytest.mark.parametrize(
        ("moved", "said"),
        [(None, "has been audited"), (STAGING, "has changed"), (ORDERS, "overwrite")],
    )
    def test_alone_it_ships_nothing_unaudited_or_out_of_date(self, lake, moved, said):
        defs = self.project(lake, orders(0, 1010))
        staged = dg.AssetSelection.assets("staged")
        run(defs, staged if moved else staged.without_checks())
        if moved:
            lake.append(orders(5000, 5001), moved)
        before = lake.delta().version()
        assert said in str(run(defs, [T]).failures)
        assert lake.delta().version() == before
