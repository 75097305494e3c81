import json

import pytest

from tests.support.cli import run
from tests.support.scanning import HEADER, PASSWORD, TOKEN, serving, write

STAR = "SELECT * FROM t"


def scan(folder, *arguments):
    return run("scan", *arguments, "--format", "json", cwd=folder).json


def statuses(report):
    return {f["heuristic"]: f["status"] for f in report["findings"] + report["resolved"]}


def test_a_folder_needs_no_configuration_and_nothing_is_stored(tmp_path):
    write(tmp_path, {"q.sql": STAR})
    report = scan(tmp_path)
    assert (report["format"], report["verdict"], report["recorded"]) == (1, "warn", False)
    assert report["findings"][0]["assets"][0]["lines"] == [1]
    assert [path.name for path in tmp_path.iterdir()] == ["q.sql"]
    assert run("scan", cwd=tmp_path).code == 0
    assert run("scan", "--fail-on", "warn", cwd=tmp_path).code == 1


@pytest.mark.parametrize("format", ["text", "markdown", "html", "json"])
def test_a_credential_fails_the_command_and_its_value_is_nowhere(tmp_path, format):
    code = (
        f"password = '{PASSWORD}'\n"
        "df = spark.read.load(f's3a://key:{password}@bucket/bronze').dropna(subset=[password])\n"
        "df.write.saveAsTable(f'gold.{password}')\n"
        f"# COMMAND ----------\nbroken( '{TOKEN}'"
    )
    files = {"sentry.yml": "{}", "a.py": HEADER + code, "b.sql": f"SELECT '{TOKEN}"}
    ran = run("scan", "--format", format, cwd=write(tmp_path, files))
    assert ran.code == 1
    assert "Gold written straight from Bronze" in ran.out
    everything = ran.out + ran.err + (tmp_path / ".sentry/ledger.db").read_text("latin-1")
    assert not [word for word in (TOKEN, PASSWORD, "saveAs") if word.lower() in everything.lower()]


def test_a_finding_has_the_full_count_and_lists_protected_writers_first(tmp_path):
    files = {f"a{number:02}.sql": STAR for number in range(60)}
    files |= {
        "z.sql": f"INSERT INTO sales.orders {STAR}",
        "sentry.yml": "tables: {m.sales.orders: }",
    }
    (finding,) = scan(write(tmp_path, files))["findings"]
    assert (finding["count"], len(finding["assets"])) == (61, 50)
    assert finding["assets"][0]["protected"] == ["m.sales.orders"]
    write(tmp_path, {"sentry.yml": "scan: {max_requests: 1}"})
    write(tmp_path, {"a00.sql": "SELECT 1", "a59.sql": "SELECT 1"})
    assert scan(tmp_path)["findings"][0]["count"] == 60, "only the file that was read is resolved"


def test_a_finding_stays_acknowledged_until_it_is_resolved(tmp_path):
    write(tmp_path, {"sentry.yml": "{}", "q.sql": STAR})
    id = scan(tmp_path)["findings"][0]["id"]
    assert (
        run("scan", "--acknowledge", id, "--by", "data", "--reason", "ok", cwd=tmp_path).code == 0
    )
    write(tmp_path, {"r.sql": STAR})
    report = scan(tmp_path)
    assert (statuses(report), report["verdict"]) == ({"select_star": "acknowledged"}, "pass")
    write(tmp_path, {"q.sql": "SELECT 1", "r.sql": "SELECT 'unclosed"})
    (finding,) = scan(tmp_path)["findings"]
    assert [(a["name"], a["carried"]) for a in finding["assets"]] == [("r.sql", True)]
    write(tmp_path, {"r.sql": "SELECT 1"})
    assert statuses(scan(tmp_path)) == {"select_star": "resolved"}
    assert statuses(scan(tmp_path)) == {}
    write(tmp_path, {"q.sql": STAR})
    assert statuses(scan(tmp_path, "--no-record")) == {"select_star": "open"}
    assert statuses(scan(tmp_path, "--last")) == {"select_star": "resolved"}


def test_an_acknowledgement_can_be_undone(tmp_path):
    scan(write(tmp_path, {"sentry.yml": "{}", "q.sql": STAR}))
    scan(tmp_path, "--acknowledge", "select_star", "--by", "data", "--reason", "ok")
    assert scan(tmp_path, "--reopen", "select_star")["findings"][0]["status"] == "open"


@pytest.mark.parametrize(
    ("settings", "reason"),
    [("timeout: 0s", "scan.timeout"), ("max_bytes: 5", "scan.max_bytes")],
)
def test_a_cap_is_never_a_pass(tmp_path, settings, reason):
    report = scan(write(tmp_path, {"sentry.yml": f"scan: {{{settings}}}", "q.sql": STAR}))
    assert report["verdict"] == "warn"
    assert reason in report["sources"][0]["partial"][0]["reason"]


@pytest.mark.parametrize("settings", ["exclude: old", "exclude: '*.sql'", "disable: select_star"])
def test_files_and_heuristics_can_be_left_out(tmp_path, settings):
    files = {"sentry.yml": f"scan: {{{settings}}}", "old/a/q.sql": STAR}
    assert scan(write(tmp_path, files))["verdict"] == "pass"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--acknowledge x", "--by and --reason"),
        ("--acknowledge x --by a --reason b", "No finding 'x'"),
        (". --last", "one thing at a time"),
        ("--last", "No scan has been recorded"),
        ("nowhere", "There is no nowhere"),
    ],
)
def test_a_wrong_request_says_what_to_do(tmp_path, arguments, message):
    ran = run("scan", *arguments.split(), cwd=write(tmp_path, {"sentry.yml": "{}"}))
    assert ran.code == 2
    assert message in ran.err


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ((200, {"choices": [{"message": {"content": "Start here."}}]}), "AI-generated, by m"),
        ((500, {}), "No AI summary: the endpoint answered HTTP 500"),
        ((200, {"choices": []}), "had no chat completion"),
    ],
)
def test_the_summary_gets_only_counts_and_names_and_may_fail(tmp_path, answer, expected):
    with serving(lambda *_: answer) as (url, requests):
        settings = {"scan": {"summary": {"url": f"{url}/v1", "model": "m"}}}
        write(tmp_path, {"sentry.yml": settings, f"team@example.com/{TOKEN}.sql": STAR + "elltale"})
        scan(tmp_path)
        assert not requests
        ran = run("scan", "--summary", cwd=tmp_path)
    assert ran.code == 0
    assert expected in ran.out
    ((_, path, body, _),) = requests
    facts = json.loads(json.loads(body)["messages"][1]["content"])
    assert (path, facts["findings"][0]["examples"]) == (
        "/v1/chat/completions",
        ["[email]/[hidden].sql"],
    )
    assert "telltale" not in body
