"""Runs `sentry-dagster` in this process."""

import io
import json
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import dataclass

from sentry_dagster.cli.main import main


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.out, self.err
        return json.loads(self.out)


def run(*arguments, cwd="."):
    """`run("check", "--format", "json", cwd=lake.folder)`. A crash fails the test."""
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    with chdir(cwd), redirect_stdout(out), redirect_stderr(err):
        code = main([str(argument) for argument in arguments])
    ran = Ran(code, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())
    assert "This is a fault in sentry-dagster" not in ran.err, ran.err
    return ran
