"""The fixture that drives kill.py."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def killed():
    """Whether a command was killed at that step, rather than finishing before it."""
    command = [sys.executable, "-m", "tests.support.kill"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], text=True, **pipes) as server:

        def killed(folder, arguments, step):
            print(json.dumps([str(folder), arguments, step]), file=server.stdin, flush=True)
            return int(server.stdout.readline()) == -signal.SIGKILL

        yield killed
