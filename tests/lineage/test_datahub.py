# ruff: noqa: F811
import pytest

from sentry_dagster.config.lineage import DataHubSettings
from sentry_dagster.lineage import datahub
from sentry_dagster.lineage.datahub_client import DataHub
from tests.support.datahub import FEATURE, MODEL, RAW, TOKEN, TOTALS, dataset, hub, tagged  # noqa: F401
from tests.support.lake import ORDERS

FEATURE_ID, MODEL_ID = "feature:user_features,region_affinity", "model:mlflow,recommender,PROD"


def grades(radius):
    assert radius.error is None
    return {consumer.name: consumer.impact for consumer in radius.downstream}


def test_a_column_is_traced_through_a_feature_to_its_model(lake, hub):
    radius = lake.sentry(lineage=hub.lineage).impact(ORDERS, columns=["region"])
    assert grades(radius) == {
        "main.ml.user_features": "breaking",
        "main.sales.totals": "unaffected",
        "region_affinity": "at_risk",
        "recommender": "at_risk",
    }
    model = radius.downstream[-1]
    assert (model.kind, model.owner, model.depth) == ("model", "ranking", 3)
    column = "main.ml.user_features.region_affinity"
    assert model.path == (f"{ORDERS}.region", column, FEATURE_ID, MODEL_ID)


def test_a_model_breaks_with_a_feature_whose_column_is_declared(lake, hub):
    edges = {"main.ml.user_features.region_affinity": FEATURE_ID}
    sentry = lake.sentry(lineage={**hub.lineage, "column_edges": edges})
    assert grades(sentry.impact(ORDERS, columns=["region"]))["recommender"] == "breaking"
    by_amount = grades(sentry.impact(ORDERS, columns=["amount"]))
    assert (by_amount["main.sales.totals"], by_amount["recommender"]) == ("breaking", "unaffected")


def test_tags_are_read_but_not_our_own(lake, hub):
    hub.tags[TOTALS] = {"certified", "tier:gold", "sentry-breaking"}
    hub.add(RAW, schemaMetadata={"fields": [{"fieldPath": "region", "tags": tagged(["PII"])}]})
    radius = lake.sentry(lineage=hub.lineage).impact(ORDERS, depth=1)
    assert radius.entity.column_tags == {"region": {"PII": ""}}
    assert radius.downstream[1].tags == {"certified": "", "tier": "gold"}


def test_every_page_of_readers_is_read(lake, hub, monkeypatch):
    monkeypatch.setattr(datahub, "PAGE", 2)
    for number in range(3):
        hub.add(f"urn:li:chart:(looker,{number})", [RAW])
    radius = lake.sentry(lineage=hub.lineage).impact(ORDERS, depth=1)
    assert [consumer.kind for consumer in radius.downstream] == ["dashboard"] * 3 + ["table"] * 2


@pytest.mark.parametrize(
    ("settings", "answer", "said"),
    [
        ({"token": "wrong"}, None, "HTTP 401"),
        ({"env": "DEV"}, None, "DataHub has no urn:li:dataset"),
        ({}, (200, "<html>"), "JSONDecodeError"),
        ({}, (200, '{"data": {}}'), "without any entities"),
        ({}, (200, f'{{"errors": [{{"message": "bad {TOKEN}"}}]}}'), "declined: bad ***"),
    ],
)
def test_unreadable_lineage_is_unknown_and_not_empty(lake, hub, settings, answer, said):
    hub.settings.update(settings)
    hub.answer = answer
    assert said in lake.sentry(lineage=hub.lineage).impact(ORDERS).error


@pytest.mark.parametrize(
    ("urn", "node"),
    [
        (dataset("eu.main.a.b"), "main.a.b"),
        (dataset("eu.main.a.b%2Cc"), "main.a.b,c"),
        (dataset("eu.Main.A.B"), "dataset:databricks,eu.Main.A.B,PROD"),
        (dataset("main.a.b"), "dataset:databricks,main.a.b,PROD"),
        (dataset("eu.main.a.b", "snowflake"), "dataset:snowflake,eu.main.a.b,PROD"),
        (FEATURE, FEATURE_ID),
        (MODEL, MODEL_ID),
        (
            "urn:li:dataJob:(urn:li:dataFlow:(airflow,f,PROD),t)",
            "datahub:dataJob:(urn:li:dataFlow:(airflow,f,PROD),t)",
        ),
        (None, "dashboard:Revenue, Europe"),
        (None, "model:recommender"),
    ],
)
def test_a_node_and_its_urn_give_each_other(urn, node):
    client = DataHub(DataHubSettings(server="http://127.0.0.1", platform_instance="eu"))
    assert client.urn(node) == urn
    assert urn is None or client.node(urn) == node
