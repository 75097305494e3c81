"""Keeps the tests on this machine, and says so when a program that they need is missing."""

import os
import shutil
import signal

import pytest

from tests.support.demo import demo  # noqa: F401
from tests.support.killing import killed  # noqa: F401
from tests.support.lake import Lake
from tests.support.object_store import (  # noqa: F401
    azure_server,
    find_azurite,
    find_minio,
    s3,
    s3_server,
    store,
)
from tests.support.postgres import find_postgres, postgres_server, postgres_url  # noqa: F401
from tests.support.programs import find_chromium
from tests.support.spark_site import spark_lake  # noqa: F401
from tests.support.standin.jars import find_jars
from tests.support.warehouse import spark_session, warehouse  # noqa: F401

for name in list(os.environ):
    if name.startswith(("SENTRY_DAGSTER_", "GITHUB_", "DAGSTER_", "DATABASE_URL")):
        del os.environ[name]
os.environ.update(
    DAGSTER_DISABLE_TELEMETRY="1",
    DAGSTER_CLI_TELEMETRY_ENABLED="false",
    DAGSTER_DG_UPDATE_CHECK_ENABLED="0",
    DBT_SEND_ANONYMOUS_USAGE_STATS="false",
    DO_NOT_TRACK="1",
    AWS_EC2_METADATA_DISABLED="true",
)

# A background job ignores Ctrl-C, and so would the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

NEEDS = {
    "spark": (
        "Java 17 (javac), or Delta Lake (`make jars`, which needs Maven),",
        lambda: shutil.which("javac") and find_jars(),
    ),
    "postgres": ("PostgreSQL (initdb)", find_postgres),
    "s3": ("MinIO (run .ci/stores)", find_minio),
    "azure": ("Azurite (run .ci/stores)", find_azurite),
    "browser": ("Chromium", find_chromium),
}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests of one server share a worker, so that it starts once."""
    for item in items:
        for marker in ("spark", "postgres", "s3", "azure"):
            if item.get_closest_marker(marker):
                item.add_marker(pytest.mark.xdist_group(marker))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    for marker, (program, find) in NEEDS.items():
        if item.get_closest_marker(marker) and not find():
            stop = pytest.fail if os.environ.get("CI") else pytest.skip
            stop(f"{program} is not installed")


@pytest.fixture(autouse=True)
def _no_real_workspace(request, monkeypatch):
    if not request.node.get_closest_marker("live"):
        for name in list(os.environ):
            if name.startswith("DATABRICKS_"):
                monkeypatch.delenv(name)
        monkeypatch.setenv("DATABRICKS_CONFIG_FILE", os.devnull)


@pytest.fixture
def lake(tmp_path):
    with Lake(tmp_path) as lake:
        yield lake
