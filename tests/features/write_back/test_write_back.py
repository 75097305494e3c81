# ruff: noqa: F811
import dagster as dg
import pytest

from sentry_dagster.errors import ConfigError
from sentry_dagster.features.write_back import workflow as write_back
from tests.support.cli import run
from tests.support.datahub import FEATURE, FEATURES, MODEL, RAW, TOTALS, dataset, hub  # noqa: F401
from tests.support.lake import FAN_OUT, ORDERS, orders


@pytest.fixture
def sentry(lake, hub):
    return lake.sentry(lineage=hub.lineage, write_back={"to": "datahub"})


@pytest.fixture
def fanned_out(lake):
    lake.write(orders())
    lake.append(FAN_OUT)


def marks(hub):
    return {urn: tags for urn, tags in hub.tags.items() if tags}


def actions(result):
    return [delivery.action for delivery in result.deliveries]


@pytest.mark.slow
def test_a_hold_warns_each_consumer_once_and_its_end_undoes_that(sentry, hub, fanned_out):
    hub.edited[MODEL], hub.tags[MODEL] = "Ranks *items*.\n", {"gold"}
    assert sentry.check().verdict == "block"
    at_risk = {urn: {"sentry-at-risk"} for urn in (FEATURES, TOTALS, FEATURE)}
    assert marks(hub) == {**at_risk, MODEL: {"gold", "sentry-at-risk"}}
    assert hub.edited[MODEL].startswith("Ranks *items*.\n\n\n> **sentry-dagster warning:** At risk")
    assert hub.edited[FEATURES].startswith("From ingestion.\n\n> ")
    assert "APAC" not in str(hub.edited)
    requests = hub.requests
    sentry.check()
    assert hub.requests == requests

    hub.edited[TOTALS] += "\n\nAdded during the hold."
    sentry.rollback(ORDERS, execute=True)
    assert marks(hub) == {MODEL: {"gold"}}
    kept = {urn: text.lstrip() for urn, text in hub.edited.items() if text}
    assert kept == {MODEL: "Ranks *items*.\n", TOTALS: "Added during the hold."}


@pytest.mark.slow
def test_a_plan_has_a_dry_run_and_is_idempotent(lake, sentry, hub):
    ran = run("write-back", ORDERS, "--column", "region", "--dry-run", cwd=lake.folder)
    assert (ran.code, ran.out.count("would write")) == (0, 3)
    assert (hub.mutations, hub.defined_tags) == ([], set())
    assert actions(sentry.write_back(ORDERS, columns=["region"])) == ["written"] * 3
    assert marks(hub)[FEATURES] == {"sentry-breaking"}
    assert set(hub.mutations) == {FEATURES, FEATURE, MODEL}
    hub.mutations.clear()
    assert actions(sentry.write_back(ORDERS, columns=["region"])) == ["unchanged"] * 3
    assert not hub.mutations
    assert actions(sentry.write_back(ORDERS, clear=True)) == ["removed"] * 3
    assert not marks(hub)


@pytest.mark.slow
def test_two_causes_share_a_consumer_and_clearing_a_plan_keeps_the_hold(sentry, hub, fanned_out):
    sentry.check()
    sentry.write_back(ORDERS, columns=["amount"])
    assert (hub.tags[TOTALS], hub.edited[TOTALS].count("warning:")) == ({"sentry-breaking"}, 2)
    sentry.write_back(ORDERS, clear=True)
    assert (hub.tags[TOTALS], hub.edited[TOTALS].count("warning:")) == ({"sentry-at-risk"}, 1)


@pytest.mark.slow
def test_a_dead_catalog_changes_no_verdict_and_is_tried_again(lake, hub, fanned_out, monkeypatch):
    lineage = {"datahub": hub.settings, "edges": {ORDERS: ["main.sales.totals", "main.a.absent"]}}
    sentry = lake.sentry(lineage=lineage, write_back={"to": "datahub"})
    hub.answer = (503, "")
    assert sentry.check().verdict == sentry.check().verdict == "block"
    assert hub.requests == 1
    monkeypatch.setattr(write_back, "_RETRY_SECONDS", 0)
    ran = run("write-back", ORDERS, cwd=lake.folder)
    assert (ran.code, "HTTP 503" in ran.out) == (2, True)
    hub.answer = None
    sentry.check()
    assert marks(hub) == {TOTALS: {"sentry-at-risk"}}


def test_one_refusal_does_not_stop_the_rest(sentry, hub):
    hub.read_only.add(FEATURES)
    result = sentry.write_back(ORDERS, columns=["region"])
    assert actions(result) == ["failed", "written", "written"]
    assert "Unauthorized" in result.deliveries[0].error


def test_unknown_lineage_withdraws_nothing_and_names_stay_text(lake, sentry, hub):
    odd = dataset("main.a.<b>[x]")
    hub.add(odd, [RAW])
    sentry.write_back(ORDERS, columns=["amount"])
    assert "<b>" not in hub.edited[odd].replace("\\<", "")
    before = marks(hub)
    del hub.stored[RAW]
    assert "DataHub has no" in sentry.write_back(ORDERS, columns=["amount"]).notes[0]
    assert marks(hub) == before


def test_write_back_is_off_by_default(lake, hub, fanned_out):
    sentry = lake.sentry(lineage=hub.lineage)
    assert sentry.check().verdict == "block"
    with pytest.raises(ConfigError, match="Write-back is off"):
        sentry.write_back(ORDERS)
    assert not hub.mutations


@pytest.mark.slow
def test_dagster_assets_are_observed_at_a_hold_and_at_its_end(lake, fanned_out):
    from sentry_dagster import protect

    @dg.asset(deps=[ORDERS.split(".")])
    def revenue():
        pass

    sentry = lake.sentry(write_back={"to": "dagster"})
    definitions = protect(dg.Definitions(assets=[revenue]), config=lake.config)
    job = definitions.resolve_implicit_global_asset_job_def()

    def observed(instance):
        job.execute_in_process(instance=instance, raise_on_error=False)
        records = instance.fetch_observations(revenue.key, limit=9, ascending=True).records
        return [r.asset_observation.metadata["sentry impact"].value for r in records]

    with dg.DagsterInstance.ephemeral() as instance:
        assert observed(instance) == ["at_risk"]
        assert observed(instance) == ["at_risk"]
        sentry.rollback(ORDERS, execute=True)
        assert observed(instance) == ["at_risk", "none"]
