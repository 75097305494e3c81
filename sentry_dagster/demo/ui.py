"""Opening the Dagster UI on the demo's runs."""

import os
import signal
import socket
import subprocess
import sys
import time
import webbrowser
from collections.abc import Callable
from pathlib import Path

from sentry_dagster.demo.folder import HOME
from sentry_dagster.errors import ConfigError

_PAGE = "assets/main/sales/orders?view=checks&checkDetail=policy"


def serve(folder: Path, port: int, progress: Callable[[str], None]) -> None:
    """Run `dagster dev` until it is interrupted, and open the orders' policy check."""
    if _listening(port):
        raise ConfigError(f"Port {port} is in use. Choose another with --port.")
    log = folder / HOME / "dev.log"
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    environment = {**os.environ, "DAGSTER_HOME": str(folder / HOME), "PATH": path}
    command = [sys.executable, "-m", "dagster", "dev", "-w", "workspace.yaml", "-p", str(port)]
    # A child process inherits ignored signals, and Dagster could then not be stopped.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    progress("Starting Dagster...")
    with (
        log.open("w") as output,
        subprocess.Popen(command, cwd=folder, env=environment, stdout=output, stderr=output) as dev,
    ):
        try:
            while dev.poll() is None and not _listening(port):
                time.sleep(0.2)
            if dev.poll() is None:
                url = f"http://127.0.0.1:{port}/{_PAGE}"
                progress(f"Dagster is at {url}\nStop it with Ctrl-C.")
                webbrowser.open(url)
            if dev.wait():
                raise ConfigError(f"Dagster stopped. Its log is {log}.")
        finally:
            dev.terminate()
            dev.wait()


def _listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
