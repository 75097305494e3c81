import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support.cli import run
from tests.support.github import github  # noqa: F401
from tests.support.lake import FAN_OUT, ORDERS, orders
from tests.support.manual import DOCS, block, blocks, commands
from tests.support.repository import Repo
from tests.support.scanning import PASSWORD, bundle, job

# ruff: noqa: F811
pytestmark = pytest.mark.slow

PAGE = DOCS / "ci.md"
BUILD = "main.sales_pr_42.orders"
TABLES = {ORDERS: {"keys": "order_id", "paths": "src/orders/**"}, "main.sales.stock": {}}
LAX = {"default": "pass", "rules": []}


@pytest.fixture
def repo(lake):
    """A branch whose build of the orders repeats 40 keys."""
    lake.write(orders())
    lake.write(f"{orders()} union all {FAN_OUT}", BUILD)
    lake.configure(tables=TABLES)
    repo = Repo(lake.folder)
    repo.commit({".gitignore": "lake/\n.sentry/\nout/", "src/orders/load.sql": "select 1"})
    repo.commit({"src/orders/load.sql": "select 2"}, branch="work")
    return repo


def assess(repo, *arguments):
    return run("assess", "--from-git", "main", "--pr", "42", *arguments, cwd=repo.folder)


def test_a_pull_request_gets_its_verdict_in_one_comment(repo, lake, github, monkeypatch):
    (out := lake.folder / "out").mkdir()
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(out / "summary"))
    monkeypatch.setenv("GITHUB_OUTPUT", str(out / "outputs"))
    repo.git("update-ref", "refs/remotes/origin/main", "main")
    (example,) = commands(PAGE)
    ran = run(*example, "--format", "json", cwd=repo.folder)
    assert "40 new duplicate keys" in (repo.folder / "report.html").read_text()
    assert (ran.code, [table["table"] for table in ran.json["tables"]]) == (1, [ORDERS])
    assert ran.json["commit"] == repo.git("rev-parse", "HEAD")
    assert "## **BLOCK** `main.sales.orders`" in github.bodies[0]
    assert "because of src/orders/load.sql" in github.bodies[0]
    assert (out / "summary").read_text().startswith("## **BLOCK**")
    outputs = (out / "outputs").read_text().splitlines()
    assert {"verdict=block", f'held=["{ORDERS}"]'} <= set(outputs)
    lake.write(orders(), BUILD)
    assert assess(repo, "--comment").code == 0
    (body,) = github.bodies
    assert "## **PASS**" in body
    monkeypatch.chdir(repo.folder)
    exec(block(PAGE, "python", "from_git"), found := {})
    assert [(t.table, t.verdict) for t in found["assessment"].tables] == [(ORDERS, "pass")]


def test_a_read_only_token_leaves_the_exit_code_alone(repo, lake, github):
    github.read_only = True
    ran = assess(repo, "--comment")
    assert (ran.code, "Warning: the comment was not posted" in ran.err) == (1, True)
    lake.write(orders(), BUILD)
    assert assess(repo, "--comment").code == 0


def test_an_error_replaces_the_verdict_of_an_earlier_commit(repo, github):
    github.add("<!-- sentry-dagster:default -->\n## **PASS**")
    repo.commit({"sentry.yml": "tabels: {}"})
    assert assess(repo, "--comment").code == 2
    (body,) = github.bodies
    assert "was not assessed" in body
    assert "tabels" in body


def test_unresolved_code_holds_the_review_and_no_key_in_it_is_shown(repo, lake, github):
    lake.write(orders(), BUILD)
    code = f"df.write.save('s3a://etl:{PASSWORD}" + "@bucket/x')"
    repo.commit({"databricks.yml": json.dumps(bundle(load=job())), "load.py": code})
    ran = assess(repo, "--comment", "--format", "json")
    assert (ran.code, "load.py:1: writes to the path" in ran.out) == (1, True)
    assert PASSWORD not in ran.out + ran.err + github.bodies[0]
    lake.configure(tables={ORDERS: TABLES[ORDERS]})
    repo.git("commit", "sentry.yml", "-m", "Protect less"), repo.git("branch", "-f", "main")
    repo.commit({"load.py": code + "\n", "src/orders/load.sql": None})
    assert assess(repo, "-f", "json").json["verdict"] == "warn", "every table was assessed"


def test_a_candidate_that_was_not_built_never_passes(repo, lake):
    lake.drop(BUILD)
    ran = assess(repo)
    assert (ran.code, f"{BUILD} does not exist" in ran.out) == (1, True)


def test_a_change_that_touches_no_table_passes_and_says_what_it_cannot_see(repo):
    repo.git("switch", "main"), repo.commit({"README.md": "x"}, branch="docs")
    ran = assess(repo)
    assert (ran.code, ran.out.splitlines()[0]) == (0, "PASS No protected table was assessed")
    assert "give them `paths`: main.sales.stock" in ran.out


@pytest.mark.parametrize(
    "settings",
    [{"tables": TABLES, "policy": LAX}, {"tables": {}, "ci": {"on_policy_change": "pass"}}],
)
def test_a_branch_cannot_relax_the_rules_that_judge_it(repo, lake, settings):
    lake.configure(**settings), repo.commit()
    found = assess(repo, "--format", "json").json
    assert [table["verdict"] for table in found["tables"]] == ["block"]
    assert [(r["name"], r["verdict"]) for r in found["rules"]] == [
        ("policy-changed", "needs_human")
    ]
    assert assess(repo, "--policy-from", "head", "-f", "json").json["verdict"] == "needs_human"


def test_an_edit_to_the_policy_file_is_flagged_until_that_commit_is_approved(repo, lake):
    repo.git("switch", "main")
    lake.configure(tables=TABLES, policy="policy.yml")
    repo.commit({"policy.yml": "default: warn"})
    repo.commit({"policy.yml": "default: pass"}, branch="relax")
    ran = assess(repo, "--format", "json")
    assert (ran.code, "policy.yml" in ran.json["rules"][0]["reason"]) == (1, True)
    approval = run("approve", ran.json["id"], "--by", "lead", "--reason", "agreed", cwd=repo.folder)
    assert (approval.code, assess(repo).code) == (0, 0)
    repo.commit({"policy.yml": "default: pass\nrules: []"})
    assert assess(repo).code == 1


def test_a_branch_that_brings_the_first_configuration_is_judged_by_it_and_flagged(lake):
    repo = Repo(lake.folder)
    repo.commit({"README.md": ""})
    lake.configure(ci={"on_policy_change": "pass"}), repo.commit(branch="adopt")
    ran = assess(repo)
    assert (ran.code, "Judged by this branch's own settings" in ran.out) == (1, True)


@pytest.mark.parametrize(
    ("arguments", "code", "said"),
    [
        ([ORDERS, "--candidate", BUILD], 1, "40 new duplicate keys"),
        (["--candidate", f"{ORDERS}={BUILD}"], 1, "40 new duplicate keys"),
        (["main.sales.stock", "--pr", "42", "--fail-on", "block"], 0, "NEEDS HUMAN"),
        (["--candidate", BUILD], 2, "name one TABLE"),
        ([ORDERS], 2, "--pr N"),
        ([ORDERS, "--from-git", "mian"], 2, "no commit 'mian'"),
    ],
)
def test_tables_and_candidates_can_be_named(repo, arguments, code, said):
    ran = run("assess", *arguments, cwd=repo.folder)
    assert (ran.code, said in ran.out + ran.err) == (code, True), ran


def test_the_script_of_the_action_runs_the_assessment(repo, lake, github):
    action = yaml.safe_load((Path(__file__).parents[2] / "action.yml").read_text())
    step, out = action["runs"]["steps"][-1], lake.folder / "out"
    out.mkdir(), (out / "sentry-dagster").symlink_to(sys.prefix)
    inputs = {name: spec["default"] for name, spec in action["inputs"].items()}
    inputs |= {"base-ref": "main", "pr": "42", "github-token": os.environ["GITHUB_TOKEN"]}
    inputs |= {"comment-key": "a b; $(exit 9)", "tables": f" {ORDERS}\n\n"}
    inputs["steps.python.outputs.python-path"] = sys.executable
    variables = {k: inputs[v.strip("${ }").removeprefix("inputs.")] for k, v in step["env"].items()}
    variables |= {"RUNNER_TEMP": str(out), "GITHUB_OUTPUT": str(out / "outputs")}
    done = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", step["run"]],
        cwd=repo.folder,
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )
    outputs = dict(line.split("=", 1) for line in (out / "outputs").read_text().splitlines())
    assert (done.returncode, outputs["verdict"], len(github.comments)) == (1, "block", 1), done
    assert set(outputs) == set(action["outputs"])
    assert set(re.findall(r"sentry\.outputs\.(\w+)", blocks(PAGE, "yaml")[0])) == {"reports"}
    assert {path.suffix for path in Path(outputs["reports"]).iterdir()} == {".html", ".json", ".md"}
