from dataclasses import replace

import pytest

from sentry_dagster.reports.assessment import table_document
from sentry_dagster.reports.html import to_html
from tests.support.programs import open_browser
from tests.support.results import BOARD, REVENUE, blocked

pytestmark = [pytest.mark.slow, pytest.mark.browser]


def test_the_report_draws_its_pictures_and_fetches_nothing(tmp_path):
    name = "<img src=missing.png>"
    report = tmp_path / "report.html"
    table = blocked(downstream=(REVENUE, replace(BOARD, name=name)))
    report.write_text(to_html(table_document(table)), encoding="utf-8")
    requests = []
    with open_browser(420, 800) as page:
        page.on("request", lambda request: requests.append(request.url))
        page.goto(report.as_uri(), timeout=120_000)
        nodes = page.locator(".node b").all()
        assert [node.inner_text() for node in nodes] == [table.table, REVENUE.name, name]
        lefts = [node.bounding_box()["x"] for node in nodes]
        assert lefts[0] < lefts[1] < lefts[2]
        track, bar, mark = (page.locator(s).bounding_box() for s in (".track", ".track i", "u"))
        assert bar["width"] == pytest.approx(track["width"])
        assert mark["x"] - track["x"] == pytest.approx(track["width"] / 4, abs=1)
        assert page.evaluate("document.documentElement.scrollWidth") <= 420
    assert requests == [report.as_uri()]
