import json
import subprocess
import sys

import pytest

from sentry_dagster.cli import commands
from sentry_dagster.cli.main import main
from tests.support.cli import run

PROBE = '''
import typer
from sentry_dagster.cli.options import Format, FormatOption, OutputOption
from sentry_dagster.cli.output import progress, show
from sentry_dagster.errors import ReadError
from sentry_dagster.reports.document import Document, Paragraph

def command(act: str = "", format: FormatOption = Format.TEXT, output: OutputOption = None):
    """Stands in for a command."""
    password = "hunter" + "2"
    if act:
        raise {"error": ReadError("no \\x1b[2J [b]way"), "stop": KeyboardInterrupt()}[act]
    progress("Working...")
    show({"rows": 3}, Document("Three → rows", [Paragraph("::error::x")]), format, output)
    raise typer.Exit(1)
'''


@pytest.fixture
def probe(tmp_path, monkeypatch):
    (tmp_path / "probe.py").write_text(PROBE, encoding="utf-8")
    monkeypatch.setattr(commands, "__path__", [*commands.__path__, str(tmp_path)])
    yield lambda *arguments: run("probe", *arguments, cwd=tmp_path)
    sys.modules.pop(f"{commands.__name__}.probe", None)


def test_a_result_goes_to_stdout_and_progress_to_stderr(probe):
    ran = probe("--format", "json")
    assert (ran.code, ran.json, ran.err) == (1, {"format": 1, "rows": 3}, "Working...\n")


def test_each_output_file_takes_the_format_of_its_name(probe, tmp_path):
    ran = probe("-o", "out/r.json", "-o", "r.HTML", "-o", "r.md")
    assert ran.out.startswith("Three → rows")
    assert json.loads((tmp_path / "out/r.json").read_text())["rows"] == 3
    assert (tmp_path / "r.HTML").read_bytes().startswith(b"<!doctype html>")
    assert (tmp_path / "r.md").read_bytes().startswith("## Three → rows".encode())


def test_a_report_written_to_a_file_is_not_also_printed(probe, tmp_path):
    assert probe("--format", "markdown", "--output", "report").out == ""
    assert (tmp_path / "report").read_bytes().startswith(b"## Three")


@pytest.mark.parametrize("path", [".", "probe.py/r.md"])
def test_an_impossible_output_is_refused_before_the_work(probe, path):
    ran = probe("--output", path)
    assert ran.code == 2
    assert "Working" not in ran.err


def test_an_error_is_one_clean_line(probe):
    ran = probe("--act", "error")
    assert (ran.code, ran.out, ran.err) == (2, "", "Error: no \\x1b[2J [b]way\n")


def test_an_interrupt_exits_130(probe):
    assert probe("--act", "stop").code == 130


def test_a_crash_shows_no_locals_and_is_not_taken_for_a_verdict(probe, capsys):
    assert main(["probe", "--act", "crash"]) == 2
    err = capsys.readouterr().err
    assert "KeyError: 'crash'" in err
    assert "hunter2" not in err


def test_data_cannot_be_a_workflow_command_in_a_github_log(probe, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    assert "\n: :error::x\n" in probe().out


def test_a_mistyped_command_gets_the_nearest():
    ran = run("asess")
    assert ran.code == 2
    assert "'assess'" in ran.err


def test_the_version_is_printed():
    assert run("--version").out.startswith("sentry-dagster 0.")


@pytest.mark.slow
def test_help_lists_the_commands_without_importing_an_engine():
    command = [sys.executable, "-X", "importtime", "-m", "sentry_dagster", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "Review a change" in done.stdout
    assert not imported & {"dagster", "duckdb", "deltalake", "sqlalchemy", "sqlglot", "httpx"}


@pytest.mark.parametrize("words", [[], ["approve"], ["contract", "update"]])
def test_help_shows_no_value_after_a_plain_flag(words):
    shown = run(*words, "--help").out
    assert ("--help" in shown, "<bool>" in shown) == (True, False)
