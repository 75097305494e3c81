# ruff: noqa: F811
"""Through every command and format, text stays text and no secret gets out."""

import json
import logging
import re
import socket
import subprocess
import sys
from urllib.parse import quote

import pytest
from markdown_it import MarkdownIt

from sentry_dagster import agent_tools
from sentry_dagster.acceptance.watch import Watch
from sentry_dagster.model.names import TableName
from sentry_dagster.reports.document import visible
from tests.support.cli import run
from tests.support.datahub import dataset, hub  # noqa: F401
from tests.support.lake import ORDERS, orders
from tests.support.object_store import SECRET
from tests.support.webhook import webhook_server

ODD = "'\"\\`|[red]x[/red]<img src=x>[a](b)$(touch made)\x1b[2J##[x]\n::forged"
PARTS = ("main", "sales", "o'\"`;,<img>$(touch made)\u202e x")
TABLE = str(TableName.of(*PARTS))
KEY, TEXT = f"k{ODD}", f"t{ODD}"
GFM = MarkdownIt("commonmark").enable("table")


def rows(start, stop, schema="sales"):
    key, text = ('"' + name.replace('"', '""') + '"' for name in (KEY, TEXT))
    odd = ODD.replace("'", "''")
    query = f"select range {key}, if(range < 5, '{odd}', 'a') {text} from range({start}, {stop})"
    return query, ".".join((PARTS[0], schema, PARTS[2]))


class Commands:
    """Runs a command once, for all four formats, and keeps all that it said."""

    def __init__(self, folder):
        self.folder, self.said = folder, ""

    def __call__(self, *arguments):
        files = [self.folder / f"report.{suffix}" for suffix in ("json", "md", "html")]
        for file in files:
            file.unlink(missing_ok=True)
        ran = run(*arguments, *(f"--output={file}" for file in files), cwd=self.folder)
        self.json, self.markdown, self.html = (f.read_text() if f.exists() else "" for f in files)
        self.said += ran.out + ran.err + self.json + self.markdown + self.html
        return ran

    def inert(self, *arguments, code=0, shows=ODD, reports=True):
        """Run a command, none of whose output may act on a terminal, a browser or a CI runner."""
        ran = self(*arguments) if reports else run(*arguments, cwd=self.folder)
        assert ran.code == code, ran
        assert (ran.out + ran.err).replace("\n", "").isprintable()
        assert not re.search(r"^\s*::forged", ran.out, re.MULTILINE)
        assert shows is None or visible(shows) in ran.out
        if reports:
            assert "##[" not in self.json
            assert json.loads(self.json)["format"] == 1
            for page in (GFM.render(self.markdown), self.html):
                assert not re.search("<img|<a |\x1b|^::", page, re.MULTILINE)
        return ran.out


def advised(text, command):
    """The arguments that a shell makes of a command in a report."""
    line = re.search(rf"sentry-dagster {command} .*", text)[0]
    script = f"sentry-dagster() {{ printf '%s\\0' \"$@\"; }}; {line}"
    return subprocess.check_output(["bash", "-c", script], text=True).split("\0")[:-1]


@pytest.mark.slow
def test_odd_names_values_and_reasons_stay_text(lake, monkeypatch):
    monkeypatch.chdir(lake.folder)
    commands, server = Commands(lake.folder), lake.enter_context(webhook_server())
    cli = commands.inert

    lake.write(*rows(0, 100))
    cli("init", "--schema", "main.sales", shows=TABLE)
    cli("check", TABLE, shows=TABLE)
    reader = f"dashboard:{ODD}"
    lake.configure(
        tables={TABLE: {"keys": KEY, "segment_by": TEXT}},
        lineage={"edges": {TABLE: reader}, "owners": {reader: ODD}, "tags": {TABLE: {ODD: ODD}}},
        policy={"rules": [{"name": ODD, "when": {"duplicate_keys": True}, "then": "block"}]},
        alerts=[{"type": k, "url": f"{server.url}/{k}"} for k in ("webhook", "slack", "teams")],
    )
    lake.append(*rows(0, 5))
    held = cli("check", code=1)
    found = json.loads(commands.json)["tables"][0]
    assert (found["table"], found["rules"][0]["name"], found["notify"]) == (TABLE, ODD, [ODD])
    assert found["diff"]["samples"][0]["after"][TEXT] == ODD
    for arguments in (["status"], ["show", found["id"]], ["backtest", TABLE], ["impact", TABLE]):
        cli(*arguments)
    cli("diff", f"{TABLE}@v0", TABLE)
    cli("doctor", shows=TABLE)
    cli("gate", TABLE, code=1)

    ending = advised(cli("bypass", TABLE, "--reason", ODD, "--by", ODD), "bypass")
    cli("gate", TABLE)
    cli(*ending)
    export = re.search("export .*", cli("bypass", TABLE, "--reason", ODD, "--print", shows=None))[0]
    value = subprocess.check_output(["bash", "-c", f"{export}; printenv SENTRY_DAGSTER_BYPASS"])
    with monkeypatch.context() as patch:
        patch.setenv("SENTRY_DAGSTER_BYPASS", value.decode())
        cli("gate", TABLE, shows=ODD.replace("\n", " "))

    alert, slack, teams = (body for _, body in server.received)
    assert (alert["table"], alert["rules"][0]["name"]) == (TABLE, ODD)
    assert {block["text"]["type"] for block in slack["blocks"]} == {"plain_text"}
    assert "<img" not in slack["text"]
    blocks = teams["attachments"][0]["content"]["body"]
    assert {part["type"] for block in blocks for part in block["inlines"]} == {"TextRun"}
    assert advised(alert["next_step"], "rollback") == advised(held, "rollback")
    cli(*advised(held, "rollback"), shows=TABLE)
    cli("gate", TABLE, shows=TABLE)

    for schema in ("sales_pr_1", "sales_staging"):
        lake.write(*rows(0, 100, schema))
        lake.append(*rows(0, 5, schema))
    cli("assess", "--pr", "1", code=1)
    audited = cli("audit", TABLE, code=1)
    cli(*advised(audited, "approve"), "--by", ODD, "--reason", ODD)
    cli(*advised(audited, "publish"), shows=TABLE)
    cli("history", TABLE, shows=None)
    assert (ODD, f"{ODD} (forced)") in [
        (event["by"].removesuffix(" (self-declared)"), event["detail"])
        for event in json.loads(commands.json)["events"]
        if event["by"]
    ]
    cli("preview", TABLE, "--sql", f"DELETE FROM {TableName(TABLE).sql}", shows=KEY)
    cli("prune", shows=None)
    assert not (lake.folder / "made").exists()


@pytest.mark.slow
def test_they_stay_text_in_schemas_scans_warnings_and_runs(lake, hub, monkeypatch):
    def one_round(watch, round=Watch.round):
        yield from round(watch)
        raise KeyboardInterrupt

    monkeypatch.chdir(lake.folder)
    monkeypatch.setattr(Watch, "round", one_round)
    monkeypatch.setattr(sys, "path", list(sys.path))
    commands = Commands(lake.folder)
    cli, tables = commands.inert, {TABLE: {"keys": KEY}}
    lake.write(*rows(0, 100))
    lake.configure(tables=tables)

    cli("contract", "init", reports=False, shows=PARTS[2])
    ran = run("declare", TABLE, "-o", "$(touch made) it's.py", cwd=lake.folder)
    assert "unchanged" in cli(*advised(ran.err, "plan"), shows=None)
    added = re.sub(r"[\s()=]", "", ODD)  # Those would need column mapping.
    (lake.folder / "tables.py").write_text(
        "from sentry_dagster.declare import Column, Table\n"
        f"columns = [Column({KEY!r}, 'bigint'), Column({TEXT!r}, 'string')]\n"
        f"T = Table({TABLE!r}, [*columns, Column({added!r}, 'int')], comment={ODD!r})"
    )
    cli("apply", "tables:T", shows=added)
    assert lake.delta(".".join(PARTS)).metadata().description == ODD
    cli("contract", "check", shows=added)

    (lake.folder / "src").mkdir()
    file = ODD.replace("/", "") + ".sql"
    (lake.folder / "src" / file).write_text("SELECT * FROM t")
    accept = advised(cli("scan", "src", shows=file), "scan")
    cli(*accept, "--by", ODD, "--reason", ODD)

    lake.append(*rows(0, 5), schema_mode="merge")
    (lake.folder / "odd_definitions.py").write_text(
        "import dagster as dg, sentry_dagster\ndefs = sentry_dagster.protect(dg.Definitions())"
    )
    cli("run", "--definitions", "odd_definitions.py", "--tag", f"note={ODD}", code=1, shows=TABLE)
    cli("watch", reports=False, code=130)

    lineage = {**hub.lineage, "edges": {TABLE: "main.ml.user_features"}}
    lake.configure(tables=tables, lineage=lineage, write_back={"to": "datahub"})
    hub.add(dataset(".".join(PARTS).translate({ord(c): quote(c) for c in ",()"})))
    cli("write-back", TABLE, "--column", TEXT, shows=TABLE)
    assert hub.edited
    assert not re.search("<img|<a ", GFM.render("\n".join(hub.edited.values())))
    hub.answer = 500, ""
    lake.append(*rows(0, 5), schema_mode="merge")
    with monkeypatch.context() as patch:
        patch.setattr(logging.root, "handlers", [])  # As outside pytest.
        assert f"Write-back for {visible(TABLE)} is put off" in commands("check").err
    assert not (lake.folder / "made").exists()


@pytest.mark.slow
def test_the_mcp_servers_log_stays_text(lake, monkeypatch):
    lake.configure()
    log = logging.getLogger(agent_tools.__name__)
    monkeypatch.setattr("mcp.server.MCPServer.run", lambda _: log.warning("%s", "a\x1b[2J"))
    monkeypatch.setattr(agent_tools, "_config", None)
    monkeypatch.setattr(logging.root, "handlers", [])
    assert run("mcp", cwd=lake.folder).err == "a\\x1b[2J\n"


def test_an_argument_that_is_not_text_is_refused(lake):
    lake.configure()
    ran = run("bypass", "--all", "--reason", "caf\udce9", cwd=lake.folder)
    assert (ran.code, "UTF-8" in ran.err) == (2, True)


@pytest.fixture
def refusing():
    """An address on which every connection is refused."""
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{unheard.getsockname()[1]}"


@pytest.mark.slow
@pytest.mark.s3
def test_no_secret_is_in_a_failure_a_log_or_the_ledger(lake, s3, refusing, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("HIDDEN", SECRET)
    monkeypatch.setattr(agent_tools, "_config", None)
    cli, server = Commands(lake.folder), lake.enter_context(webhook_server())
    server.status = 401
    options = {**s3.options, "aws_access_key_id": "unknown", "aws_secret_access_key": "${HIDDEN}"}
    database = f"postgresql://sentry:a/${{HIDDEN}}@{refusing}/shop"
    settings = {
        "tables": {
            ORDERS: {"keys": "order_id"},
            "a.b.stored": {"backend": {"root": s3.root, "storage_options": options}},
            "a.b.source": {"backend": {"type": "postgres", "url": database}},
        },
        "lineage": {"type": "datahub", "datahub": {"server": server.url, "token": "${HIDDEN}"}},
        "alerts": [{"url": f"{server.url}/${{HIDDEN}}"}, {"url": f"http://{refusing}/${{HIDDEN}}"}],
    }
    lake.write(orders(0, 10))
    lake.configure(**settings)
    assert [cli(command).code for command in ("check", "status", "doctor")] == [1, 0, 1]
    assert "HTTP 401" in caplog.text
    (lake.folder / "tables.py").write_text(
        "from sentry_dagster.declare import *\nT = Table('a.b.stored', [Column('id', 'int')])"
    )
    lake.configure(**settings, write_back={"to": "datahub"})
    others = ("plan tables:T", "apply tables:T", f"write-back {ORDERS} --column region", "cleanup")
    assert [cli(*line.split()).code for line in others] == [1, 1, 0, 0]
    for line in ("declare a.b.stored", "contract init", f"contract init --db-url {database}"):
        ran = run(*line.replace("${HIDDEN}", SECRET).split(), cwd=lake.folder)
        assert (ran.code, SECRET in ran.out + ran.err) == (2, False), ran
    agent_tools.configure(lake.config)
    for tool in (agent_tools.rollback_plan, agent_tools.whats_downstream):
        cli.said += str([tool(table) for table in settings["tables"]])
    for ledger in (database, f"postgresql://{refusing}/shop?password=${{HIDDEN}}"):
        lake.configure(ledger=ledger)
        codes = [cli(*line.split()).code for line in ("check", "doctor", f"gate {ORDERS}")]
        assert codes == [2, 1, 1]
    for mistake, said in [
        ({"ledger": f"postgresql://sentry:a@${{HIDDEN}}@{refusing}/shop"}, "%40"),
        ({"ledger": "postgresql://sentry:${HIDDEN}/shop"}, "not a database URL"),
        ({"ledger": "sqlite:///db?timeout=${HIDDEN}"}, "not valid"),
        ({"backend": {"root": f"http://key:${{HIDDEN}}@{refusing}"}}, "storage_options"),
        ({"backend": {"type": "${HIDDEN}"}}, "'${HIDDEN}'"),
        ({"defaults": {"settle_for": "${HIDDEN}", "mode": "${HIDDEN}"}}, "'${HIDDEN}'"),
        ({"sandbox_schema": "a.b.c.${HIDDEN}"}, "'a.b.c.${HIDDEN}'"),
    ]:
        lake.configure(**mistake)
        ran = cli("check")
        assert (ran.code, said in ran.err) == (2, True), ran
    stored = (lake.folder / ".sentry/ledger.db").read_bytes().decode("latin-1")
    assert [SECRET in text for text in (cli.said, caplog.text, stored)] == [False] * 3
