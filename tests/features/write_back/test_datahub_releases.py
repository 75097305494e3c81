import pytest

from sentry_dagster.config.lineage import DataHubSettings
from sentry_dagster.errors import RefusedError
from sentry_dagster.features.write_back.datahub import DataHubOutlet
from sentry_dagster.features.write_back.model import Notice
from sentry_dagster.lineage.datahub_client import DataHub
from tests.support.datahub import MODEL, TOTALS, hub  # noqa: F401

OTHERS = (
    "urn:li:chart:(looker,7)",
    "urn:li:dashboard:(looker,9)",
    "urn:li:dataFlow:(airflow,nightly,PROD)",
    "urn:li:dataJob:(urn:li:dataFlow:(airflow,nightly,PROD),load)",
)


def warn(hub, urn):  # noqa: F811
    client = DataHub(DataHubSettings(**hub.settings))
    notice = Notice("main.sales.orders", "hold", "datahub", client.node(urn), "at_risk", "Held.")
    return DataHubOutlet(client, str).show(notice.entity, [notice])


@pytest.mark.parametrize("describes_all", [False, True])
def test_every_type_is_warned(hub, describes_all):  # noqa: F811
    hub.describes_all = describes_all
    for urn in OTHERS:
        hub.add(urn)
    for urn in (TOTALS, MODEL, *OTHERS):
        assert warn(hub, urn)
        assert hub.edited[urn].endswith("warning:** Held.")


def test_an_edited_name_is_never_erased(hub):  # noqa: F811
    hub.edited[TOTALS], hub.edited_names[TOTALS] = "Ours.", "Daily totals"
    with pytest.raises(RefusedError, match="could erase the name"):
        warn(hub, TOTALS)
    assert (hub.tags[TOTALS], hub.edited_names[TOTALS]) == ({"sentry-at-risk"}, "Daily totals")


def test_policies_are_blamed_only_for_a_refusal_of_rights(hub):  # noqa: F811
    hub.read_only.add(TOTALS)
    with pytest.raises(RefusedError, match="Check its policies"):
        warn(hub, TOTALS)
    hub.answer = 200, '{"errors": [{"message": "An unknown error occurred."}]}'
    with pytest.raises(RefusedError, match="Check its version"):
        warn(hub, TOTALS)
