"""docs/slices.md."""

import pytest

from sentry_dagster import Sentry
from tests.support.cli import run as run_command
from tests.support.days import day, days, fan_out
from tests.support.manual import DOCS, block, commands
from tests.support.runs import run

PAGE = DOCS / "slices.md"


@pytest.mark.slow
def test_its_example_gives_the_messages_that_it_shows(lake, monkeypatch):
    monkeypatch.chdir(lake.folder)
    lake.config.write_text(block(PAGE, "yaml", "hold: affected"))
    lake.write(days(1, 5), partition_by=["day"])
    with Sentry(lake.config) as sentry:
        sentry.check()
    lake.append(fan_out(3))
    exec(block(PAGE, "python", "protect("), page := {})
    first, third = (run(page["defs"], ["export"], partition_key=day(n)) for n in (1, 3))
    assert block(PAGE, "text", "goes on").strip() in first.logs
    assert block(PAGE, "text", "reaches") in third.failures["export"]
    assert [run_command(*words).code for words in commands(PAGE)] == [0]
