"""The worked example, run once by the real command."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

COMMAND = str(Path(sys.executable).with_name("sentry-dagster"))


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The demo's JSON report. Tests that change its `folder` work on a copy."""
    folder = tmp_path_factory.mktemp("demo")
    done = subprocess.run([COMMAND, "demo", "--format", "json"], cwd=folder, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return json.loads(done.stdout)
