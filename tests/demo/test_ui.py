"""The real Dagster UI, in headless Chromium, on what `demo --ui` serves."""

import json
import os
import re
import subprocess
from contextlib import contextmanager

import httpx
import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from sentry_dagster import Sentry
from tests.support.demo import COMMAND
from tests.support.lake import ORDERS
from tests.support.postgres import free_port
from tests.support.programs import open_browser

pytestmark = [pytest.mark.slow, pytest.mark.browser]
PATIENCE_MS = 240_000


@contextmanager
def served(folder):
    """The address that the command prints."""
    command = [COMMAND, "demo", folder, "--ui", "--port", str(free_port())]
    environment = {**os.environ, "BROWSER": "true"}
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=environment, text=True, **pipes) as process:
        try:
            said = []
            for line in process.stderr:
                said.append(line)
                if found := re.search(r"http://\S+", line):
                    break
            assert found, "".join(said)
            yield found[0]
        finally:
            process.terminate()


def test_a_failed_check_halts_revenue_until_it_is_approved_and_run_again(tmp_path):
    from playwright.sync_api import expect

    expect.set_options(timeout=PATIENCE_MS)
    lake = tmp_path / "lake/main/sales"
    with served(tmp_path) as check_page, open_browser(1280, 860) as page:
        page.set_default_timeout(PATIENCE_MS)
        site = check_page.split("/assets")[0]
        faulty = pa.table(DeltaTable(lake / "orders", version=2).scan())
        write_deltalake(lake / "orders", faulty, mode="overwrite")
        revenue = DeltaTable(lake / "daily_revenue").version()

        def materialize_revenue():
            page.goto(f"{site}/assets/main/sales/daily_revenue")
            with page.expect_response(re.compile("op=Launch(Pipeline|Run)")) as launched:
                page.get_by_role("button", name="Materialize").first.click()
            (launch,) = launched.value.json()["data"].values()
            page.goto(f"{site}/runs/{launch['run']['id']}")

        materialize_revenue()
        expect(page.get_by_text("Failure", exact=True).first).to_be_visible()
        expect(page.get_by_text(re.compile("is held .block. by fan-out")).first).to_be_visible()
        assert DeltaTable(lake / "daily_revenue").version() == revenue

        page.goto(check_page)  # The drift sensor runs the checks, as no run wrote the table.
        advice = page.get_by_text(f"sentry-dagster rollback {ORDERS} --execute")
        expect(advice).to_be_in_viewport()
        expect(page.get_by_text("100% of affected rows are region = APAC").first).to_be_visible()
        if picture := os.environ.get("SCREENSHOT"):
            page.screenshot(path=picture)

        id = re.search(r"approve (\w+)", page.get_by_text("sentry-dagster approve").inner_text())[1]
        config = {"assessment": id, "by": "sales", "reason": "The stores did move", "force": True}
        query = httpx.QueryParams(config=json.dumps({"ops": {"approve": {"config": config}}}))
        page.goto(f"{site}/locations/shop/jobs/sentry_approve/playground/setup?{query}")
        page.get_by_role("button", name="Launch Run").click()
        expect(page.get_by_text("Success", exact=True).first).to_be_visible()
        page.goto(check_page)
        expect(page.get_by_text("Approved by sales (self-declared)").first).to_be_visible()
        expect(page.get_by_text("Passed", exact=True).first).to_be_visible()

        materialize_revenue()
        expect(page.get_by_text("Success", exact=True).first).to_be_visible()
    assert DeltaTable(lake / "daily_revenue").version() == revenue + 1
    with Sentry(tmp_path / "sentry.yml") as sentry:
        assert sentry.gate(ORDERS).assessment.approval.reason == "The stores did move"
