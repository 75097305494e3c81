"""Runs a command in a child that is killed at its Nth durable step. Used as a program.

A step is the moment before and the moment after each ledger commit and each Delta write. The
parent imports everything once, and forks a child for each line of JSON that it reads.
"""

import importlib
import json
import os
import signal
import sys

import sqlalchemy as sa

from sentry_dagster.backends.catalogs.delta import DeltaCatalog
from sentry_dagster.backends.delta import DeltaBackend
from sentry_dagster.cli.main import main
from sentry_dagster.ledger import leases


def run(folder, arguments, fatal_step):
    steps = iter(range(1000))

    def step(*_):
        if next(steps) == fatal_step:
            os.kill(os.getpid(), signal.SIGKILL)

    def bracketed(method):
        def call(*arguments, **options):
            step()
            result = method(*arguments, **options)
            step()
            return result

        return call

    sa.engine.default.DefaultDialect.do_commit = bracketed(
        sa.engine.default.DefaultDialect.do_commit
    )
    for name in ("restore", "publish"):
        setattr(DeltaBackend, name, bracketed(getattr(DeltaBackend, name)))
    DeltaCatalog.run = bracketed(DeltaCatalog.run)
    leases.SECONDS = 0.05
    os.chdir(folder)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    os._exit(main(arguments))


if __name__ == "__main__":
    workflows = ("sentry", "check", "approve", "rollback", "publish", "plan")
    for module in (*(f"workflows.{name}" for name in workflows), "ledger", "reports.terminal"):
        importlib.import_module(f"sentry_dagster.{module}")
    for line in sys.stdin:
        if (child := os.fork()) == 0:
            run(*json.loads(line))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
