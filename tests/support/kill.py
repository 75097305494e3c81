"""Runs a command in a child that is killed at its Nth durable step. Used as a program.

A step is the moment before each ledger commit or Delta write, which is also a moment after the
one before it, and the moment after a Delta write, which may be the last. The parent does once
what every child would, and forks one for each line of JSON that it reads.
"""

import importlib
import json
import os
import signal
import sys
import time
from types import SimpleNamespace

import sqlalchemy as sa

from sentry_dagster.backends.delta import DeltaBackend
from sentry_dagster.backends.delta.revert import DeltaReverter
from sentry_dagster.cli.main import main
from sentry_dagster.config.load import load_config
from sentry_dagster.features.declared.catalogs.delta import DeltaCatalog
from sentry_dagster.ledger import leases


def run(folder, arguments, fatal_step):
    steps = iter(range(1000))

    def step(*_):
        if next(steps) == fatal_step:
            os.kill(os.getpid(), signal.SIGKILL)

    def fatal(method):
        def call(*arguments, **options):
            step()
            result = method(*arguments, **options)
            step()
            return result

        return call

    sa.event.listen(sa.Engine, "commit", step)
    for name in ("restore", "publish"):
        setattr(DeltaBackend, name, fatal(getattr(DeltaBackend, name)))
    for name in ("save", "_write_files", "commit"):
        setattr(DeltaReverter, name, fatal(getattr(DeltaReverter, name)))
    DeltaCatalog.run = fatal(DeltaCatalog.run)
    # The child's clock is behind, so that the next command finds its leases expired.
    leases.time = SimpleNamespace(time=lambda: time.time() - 2 * leases.SECONDS, sleep=time.sleep)
    os.chdir(folder)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    os._exit(main(arguments))


if __name__ == "__main__":
    core = (f"acceptance.{name}" for name in ("check", "approve", "revert", "rollback", "publish"))
    for module in (*core, "api", "features.declared.workflow", "ledger", "reports.terminal"):
        importlib.import_module(f"sentry_dagster.{module}")
    for line in sys.stdin:
        folder, arguments, step = json.loads(line)
        load_config(f"{folder}/sentry.yml")  # Builds the settings' validators.
        if (child := os.fork()) == 0:
            run(folder, arguments, step)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
