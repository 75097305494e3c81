"""The `console` examples of the manual print what the pages show, in a copy of the demo project.

`$ cat FILE` writes the lines under it to that file. Any other command is run, and the lines under
it must appear in its output in the same order. Ids, times and column widths may differ.
"""

import re
import shlex
import shutil
import subprocess
import sys

import pytest

from sentry_dagster.demo.model import Demo
from sentry_dagster.demo.report import demo_document
from sentry_dagster.model.codec import load
from sentry_dagster.reports.terminal import to_terminal
from tests.support.cli import run
from tests.support.manual import DOCS, block, blocks

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("demo")]

PAGES = [page for page in sorted(DOCS.glob("*.md")) if "\n$ sentry-dagster " in page.read_text()]


def comparable(text):
    text = re.sub(r"\d{4}-\d\d-\d\d \d\d:\d\d UTC", "TIME", text)
    text = re.sub(r"\b[0-9a-f]{8,12}\b", "ID", text)
    lines = (" ".join(line.replace("─", "").split()) for line in text.splitlines())
    return [line for line in lines if line not in ("", "...")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_its_commands_print_what_it_shows(page, demo, tmp_path, monkeypatch):
    folder = shutil.copytree(demo["folder"], tmp_path / "shop")
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.delenv("DATABASE_URL", raising=False)
    _, *steps = re.split(r"^\$ ", "".join(blocks(page, "console")), flags=re.MULTILINE)
    assert steps
    for step in steps:
        command, _, shown = step.partition("\n")
        program, *arguments = shlex.split(command)
        if program == "cat":
            (folder / arguments[0]).write_text(shown)
        elif program == "sentry-dagster":
            ran = run(*arguments, cwd=folder)
            printed = iter(comparable(ran.out))
            missing = next((line for line in comparable(shown) if line not in printed), None)
            assert (missing, ran.code in (0, 1)) == (None, True), f"{command}\n{ran.out}{ran.err}"
        else:
            program = sys.executable if program == "python" else program
            subprocess.run([program, *arguments], cwd=folder, check=True)


def test_getting_started_shows_what_the_demo_prints(demo):
    report = to_terminal(demo_document(load(Demo, demo)))
    printed = " ".join(comparable(report))
    shown = comparable(block(DOCS / "getting-started.md", "text", "fans out"))
    assert [line for line in shown if line not in printed] == []
