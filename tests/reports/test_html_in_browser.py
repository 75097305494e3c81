from dataclasses import replace

import pytest

from sentry_dagster.model.diff import Sample
from sentry_dagster.model.load import Band, Load, LoadFinding
from sentry_dagster.reports.assessment import table_document
from sentry_dagster.reports.html import to_html
from tests.support.programs import open_browser
from tests.support.results import BOARD, FANNED_OUT, REVENUE, blocked

pytestmark = [pytest.mark.slow, pytest.mark.browser]

_OVERFLOWING = "all => all.filter(e => e.scrollWidth > e.clientWidth).map(e => e.innerText)"
_NARROWEST = "all => Math.min(...all.map(e => e.offsetWidth))"


def test_the_report_draws_its_pictures_and_fetches_nothing(tmp_path):
    name = "<img src=missing.png>"
    report = tmp_path / "report.html"
    table = blocked(downstream=(REVENUE, replace(BOARD, name=name)))
    report.write_text(to_html(table_document(table)), encoding="utf-8")
    requests = []
    with open_browser(1280, 800) as page:
        page.on("request", lambda request: requests.append(request.url))
        page.goto(report.as_uri(), timeout=120_000)
        nodes = page.locator(".node b").all()
        assert [node.inner_text() for node in nodes] == [table.table, REVENUE.name, name]
        lefts = [node.bounding_box()["x"] for node in nodes]
        assert lefts[0] < lefts[1] < lefts[2]
        track, bar, mark = (page.locator(s).bounding_box() for s in (".track", ".track i", "u"))
        assert bar["width"] == pytest.approx(track["width"])
        assert mark["x"] - track["x"] == pytest.approx(track["width"] / 4, abs=1)
    assert requests == [report.as_uri()]


def test_nothing_is_cut_off_or_crushed_on_a_phone_or_a_desktop(tmp_path):
    sample = Sample("changed", {"order_id": "4"}, {"token": "a" * 900}, {"token": "b" * 900})
    band = Band("The typical amount", "number", 7000, 45, 120, tuple(range(60, 90)))
    finding = LoadFinding("values", "amount", None, "extreme", "", "", "It is 7,000.", band=band)
    table = blocked(
        diff=replace(FANNED_OUT, samples=(sample,)),
        load=Load(40, 30, (finding,)),
        downstream=(REVENUE, replace(BOARD, owner="x" * 300)),
    )
    report = tmp_path / "report.html"
    report.write_text(to_html(table_document(table)), encoding="utf-8")
    with open_browser(390, 800) as page:
        page.goto(report.as_uri(), timeout=120_000)
        for width in (390, 1280):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.locator("html, pre, figure, .wide").evaluate_all(_OVERFLOWING) == []
            assert page.locator(".node").evaluate_all(_NARROWEST) > 180
            flag = page.locator("pre span", has_text="--execute")
            assert flag.evaluate("flag => flag.getClientRects().length") == 1
            key = page.locator("td[data-label=Key] > span")
            assert key.is_visible(), "the examples are open"
            assert key.bounding_box()["height"] < 30, "the key stays on one line"
            usual, judged, limits = (
                page.locator(part).bounding_box()
                for part in ("circle >> nth=0", "circle.hold", ".series rect")
            )
            assert judged["y"] < limits["y"] < usual["y"] < limits["y"] + limits["height"]
            assert page.locator(".series small").all_inner_texts() == ["7,000", "120", "45"]
