# ruff: noqa: F811
"""docs/agents.md, followed as written. Its server and its loop run in test_agent_tools.py."""

from sentry_dagster import agent_tools
from tests.support.cli import run
from tests.support.datahub import hub  # noqa: F401
from tests.support.manual import DOCS, block, commands
from tests.support.previews import scratch, shop, untouched  # noqa: F401

PAGE = DOCS / "agents.md"


def test_the_previews_and_the_write_back_run(untouched, hub, monkeypatch, capsys):
    untouched.sentry(lineage=hub.lineage, write_back={"to": "datahub"}).check()
    monkeypatch.chdir(untouched.folder)
    monkeypatch.setattr(agent_tools, "_config", None)
    exec(block(PAGE, "python", "agent_tools"), {})
    assert capsys.readouterr().out.startswith("Ship exactly what was assessed")
    (untouched.folder / "backfill.sql").write_text("INSERT INTO orders VALUES (2000, 'NA', 1)")
    codes = [run(*words, cwd=untouched.folder).code for words in commands(PAGE)[1:]]
    assert codes == [1, 0, 0, 0, 0, 0]
    assert hub.mutations
    assert not any(hub.tags.values())
