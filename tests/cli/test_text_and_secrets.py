"""Through every command and format, text stays text and no secret gets out."""

import json
import logging
import re
import socket
import subprocess

import pytest
from markdown_it import MarkdownIt

from sentry_dagster.model.names import TableName
from sentry_dagster.reports.document import visible
from tests.support.cli import run
from tests.support.lake import ORDERS, orders
from tests.support.object_store import SECRET, object_store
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


def advised(text, command):
    """The arguments that a shell makes of a command in a report."""
    line = re.search(rf"sentry-dagster {command} .*", text)[0]
    script = f"sentry-dagster() {{ printf '%s\\0' \"$@\"; }}; {line}"
    return subprocess.check_output(["bash", "-c", script], text=True).split("\0")[:-1]


@pytest.mark.slow
def test_odd_names_values_and_reasons_stay_text(lake, monkeypatch):
    monkeypatch.chdir(lake.folder)
    commands, server = Commands(lake.folder), lake.enter_context(webhook_server())

    def cli(*arguments, code=0, shows=ODD):
        ran = commands(*arguments)
        assert ran.code == code, ran
        assert (ran.out + ran.err).replace("\n", "").isprintable()
        assert "##[" not in commands.json
        assert json.loads(commands.json)["format"] == 1
        for page in (GFM.render(commands.markdown), commands.html):
            assert not re.search("<img|<a |\x1b|^::", page, re.MULTILINE)
        assert not re.search(r"^\s*::forged", ran.out, re.MULTILINE)
        assert shows is None or visible(shows) in ran.out
        return ran.out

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
def test_no_secret_is_in_a_failure_a_log_or_the_ledger(lake, refusing, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("HIDDEN", SECRET)
    cli, server = Commands(lake.folder), lake.enter_context(webhook_server())
    server.status = 401
    (lake.folder / "denied").touch()
    options = lake.enter_context(object_store(lake.folder))
    options["aws_secret_access_key"] = "${HIDDEN}"
    database = f"postgresql://sentry:a/${{HIDDEN}}@{refusing}/shop"
    settings = {
        "tables": {
            ORDERS: {"keys": "order_id"},
            "a.b.stored": {"backend": {"root": "s3://bucket", "storage_options": options}},
            "a.b.source": {"backend": {"type": "postgres", "url": database}},
        },
        "lineage": {"type": "datahub", "datahub": {"server": server.url, "token": "${HIDDEN}"}},
        "alerts": [{"url": f"{server.url}/${{HIDDEN}}"}, {"url": f"http://{refusing}/${{HIDDEN}}"}],
    }
    lake.write(orders(0, 10))
    lake.configure(**settings)
    assert [cli(command).code for command in ("check", "status", "doctor")] == [1, 0, 1]
    assert "HTTP 401" in caplog.text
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
