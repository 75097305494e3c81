import os
import subprocess
from pathlib import Path

import yaml

# Like a Python that was unpacked away from where it was built, it cannot start without its `lib`.
# `-m venv` makes an environment whose programs have the same need.
MOVED_PYTHON = """#!/bin/sh
[ "$LD_LIBRARY_PATH" = "$TOOL/lib:/opt/theirs" ] || exit 127
basename "$0"
[ "$3" = venv ] || exit 0
mkdir -p "$4/bin" && cp "$0" "$4/bin/pip" && cp "$0" "$4/bin/sentry-dagster"
"""


def test_each_step_finds_libpython_on_a_self_hosted_runner(tmp_path):
    python = tmp_path / "tool cache" / "bin" / "python"
    python.parent.mkdir(parents=True)
    python.write_text(MOVED_PYTHON)
    python.chmod(0o755)
    runner = {
        "PATH": os.environ["PATH"],
        "TOOL": str(python.parents[1]),
        "LD_LIBRARY_PATH": "/opt/theirs",
        "RUNNER_TEMP": str(tmp_path),
        "GITHUB_OUTPUT": str(tmp_path / "outputs"),
    }
    action = yaml.safe_load((Path(__file__).parents[2] / "action.yml").read_text())
    started = []
    for step in action["runs"]["steps"][1:]:
        given = {name: str(python) for name, value in step["env"].items() if "python-path" in value}
        script = ["bash", "-eo", "pipefail", "-c", step["run"]]
        started += subprocess.check_output(script, env=runner | given, text=True).split()
    assert started == ["python", "pip", "sentry-dagster"]
