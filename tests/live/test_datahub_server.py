"""Write-back against a real DataHub. It warns one entity, and then withdraws the warning."""

import os

import pytest

from sentry_dagster.config.lineage import DataHubSettings
from sentry_dagster.features.write_back.datahub import DataHubOutlet
from sentry_dagster.features.write_back.model import Notice
from sentry_dagster.lineage.datahub_client import DataHub
from sentry_dagster.model.datahub import TYPES, on
from tests.live.test_workspace import given

pytestmark = pytest.mark.live


def test_a_description_is_written_and_put_back():
    server = given("SENTRY_LIVE_DATAHUB", "a DataHub server's address")
    urn = given("SENTRY_LIVE_URN", "a dataset, chart, dashboard, job or flow that may be edited")
    hub = DataHub(DataHubSettings(server=server, token=os.environ.get("DATAHUB_TOKEN")))
    outlet, node = DataHubOutlet(hub, str), hub.node(urn)

    def description():
        (found,) = hub.entities([urn], on(TYPES, "editableProperties { description }"))
        return (found["editableProperties"] or {}).get("description") or ""

    before = description()
    try:
        assert outlet.show(node, [Notice("t", "hold", "datahub", node, "at_risk", "A test.")])
        assert "A test." in description()
    finally:
        outlet.show(node, [])
    assert description() == before
