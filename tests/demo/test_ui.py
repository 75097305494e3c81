"""The real Dagster UI, in headless Chromium, on what `demo --ui` serves."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from functools import partial

import dagster as dg
import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from sentry_dagster import Sentry
from tests.support.lake import ORDERS
from tests.support.postgres import free_port
from tests.support.programs import open_browser
from tests.support.sensors import dagster_home, eventually

pytestmark = [pytest.mark.slow, pytest.mark.browser, pytest.mark.xdist_group("demo")]
PATIENCE_MS = 240_000
COMMAND = """
import json, sys
from sentry_dagster.cli import main
from sentry_dagster.demo import folder, story
from sentry_dagster.model.codec import load
from sentry_dagster.demo.model import Demo

# The folder has the runs already.
folder.write_project, story.play = print, lambda *_: load(Demo, json.loads(sys.argv[1]))
main.main(sys.argv[2:])
"""


@contextmanager
def served(demo, folder):
    """The address that the command prints."""
    words = ["demo", folder, "--ui", "--port", str(free_port())]
    command = [sys.executable, "-c", COMMAND, json.dumps(demo), *words]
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


def spare_processes(folder):
    """No process for each step, no run queue to wait in, and no run that reads lineage."""
    dagster_home(folder / ".dagster")
    with (folder / ".dagster/dagster.yaml").open("a") as instance:
        instance.write("nux: {enabled: false}\n")
    with (folder / "sentry.yml").open("a") as config:
        config.write("sensors: {lineage: {enabled: false}}\n")
    with (folder / "definitions.py").open("a") as code:
        code.write("defs = defs.merge(defs, dg.Definitions(executor=dg.in_process_executor))\n")


def test_a_failed_check_halts_revenue_until_it_is_approved_and_run_again(demo, tmp_path):
    from playwright.sync_api import expect

    expect.set_options(timeout=PATIENCE_MS)
    shutil.copytree(demo["folder"], tmp_path, dirs_exist_ok=True)
    spare_processes(tmp_path)
    lake = tmp_path / "lake/main/sales"
    faulty = pa.table(DeltaTable(lake / "orders", version=2).scan())
    write_deltalake(lake / "orders", faulty, mode="overwrite")
    revenue = DeltaTable(lake / "daily_revenue").version()
    with served(demo, tmp_path) as check_page, open_browser(1280, 860) as page:
        page.set_default_timeout(PATIENCE_MS)
        site = check_page.split("/assets")[0]
        page.goto(f"{site}/assets/main/sales/daily_revenue")

        def visit(address):
            """Go to another page as the UI's own links do, which saves loading the UI again."""
            page.evaluate("address => history.pushState({}, '', address)", address)
            page.evaluate("dispatchEvent(new PopStateEvent('popstate', {state: {}}))")

        def materialize_revenue():
            visit("/assets/main/sales/daily_revenue")
            with page.expect_response(re.compile("op=Launch(Pipeline|Run)")) as launched:
                page.get_by_role("button", name="Materialize").first.click()
            (launch,) = launched.value.json()["data"].values()
            visit(f"/runs/{launch['run']['id']}")

        materialize_revenue()
        expect(page.get_by_text("Failure", exact=True).first).to_be_visible()
        expect(page.get_by_text(re.compile("is held .block. by fan-out")).first).to_be_visible()
        assert DeltaTable(lake / "daily_revenue").version() == revenue

        visit(check_page)  # The drift sensor runs the checks, as no run wrote the table.
        approve = page.get_by_role("link", name="sentry_approve")
        expect(approve).to_be_in_viewport()
        expect(page.get_by_role("link", name="sentry_rollback")).to_be_in_viewport()
        expect(page.get_by_text("100% of affected rows are region = APAC")).to_be_in_viewport()
        expect(page.get_by_role("button", name="Show more")).to_have_count(0)
        if picture := os.environ.get("SCREENSHOT"):
            page.screenshot(path=picture)
        launchpad = approve.get_attribute("href")
        assert launchpad.startswith("/locations/shop/jobs/sentry_approve/")

        with dg.DagsterInstance.from_config(str(tmp_path / ".dagster")) as instance:
            status = partial(
                instance.get_latest_materialization_event, dg.AssetKey("sentry_status")
            )
            eventually(lambda: "1 held" in status().asset_materialization.description)
        visit("/assets/sentry_status")
        held = page.get_by_text(re.compile("Held since .* fan-out.* Waiting: .*daily_revenue"))
        expect(held).to_be_in_viewport()

        page.goto(site + launchpad)
        for field, text in [("by", "sales"), ("reason", "The stores did move")]:
            page.locator(".CodeMirror-line", has_text=f'{field}: ""').click()
            for key in ("End", "ArrowLeft"):
                page.keyboard.press(key)
            page.keyboard.insert_text(text)
        page.get_by_role("button", name="Launch Run").click()
        expect(page.get_by_text("Success", exact=True).first).to_be_visible()
        visit(check_page)
        expect(page.get_by_text("Approved by sales (self-declared)").first).to_be_visible()
        expect(page.get_by_text("Passed", exact=True).first).to_be_visible()

        materialize_revenue()
        expect(page.get_by_text("Success", exact=True).first).to_be_visible()
    assert DeltaTable(lake / "daily_revenue").version() == revenue + 1
    with Sentry(tmp_path / "sentry.yml") as sentry:
        assert sentry.gate(ORDERS).assessment.approval.reason == "The stores did move"
