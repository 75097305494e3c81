import json

import dagster as dg
import duckdb
import pytest
import yaml

from sentry_dagster import Sentry
from sentry_dagster.acceptance.polling import short
from sentry_dagster.errors import ConfigError, ReadError
from sentry_dagster.features.review import refs
from sentry_dagster.features.review.refs import WatchedRefs, pr_of
from sentry_dagster.orchestration.sensors import git
from tests.orchestration.test_jobs import error, launch
from tests.support.lake import FAN_OUT, ORDERS, arrow, orders
from tests.support.manual import DOCS, block
from tests.support.repository import Repo
from tests.support.runs import T
from tests.support.sensors import Clock, Ticks

BRANCH, BUILD = "feature/tax", "main.sales_pr_feature_tax.orders"
PULL, PULL_BUILD = "refs/pull/7/head", "main.sales_pr_7.orders"
SQL = "src/orders.sql"
LATE = 6 * 3600 + 60


def watching(lake, **settings):
    lake.write(orders())
    tables = {ORDERS: {"keys": "order_id", "paths": "src/**"}}
    return Ticks("sentry_git", lake.configure(tables=tables, sensors={"git": settings}))


@pytest.fixture
def local(lake):
    ticks = watching(lake, refs="feature/*")
    ticks.repo = Repo(lake.folder)
    ticks.repo.commit({".gitignore": "lake\n.sentry\n", SQL: "select 1"})
    unmatched = "No ref matches refs/heads/feature/*, in sensors.git.refs."
    assert (ticks.tick(), ticks.said) == ([], f"Nothing new in 0 refs. {unmatched}")
    return ticks


@pytest.fixture
def remote(lake, tmp_path_factory):
    """The Dagster host has no checkout, and sentry.yml is in a folder of the repository."""
    repo = Repo(tmp_path_factory.mktemp("remote"))
    ticks = watching(lake, refs="refs/pull/*/head", remote=repo.folder.as_uri())
    repo.commit({"shop/sentry.yml": lake.config.read_text(), f"shop/{SQL}": "select 1"})
    ticks.repo = repo
    assert ticks.tick() == []
    return ticks


def push(repo, files):
    """Make the pull request one commit on top of main, whatever it was before."""
    repo.git("switch", "main")
    commit = repo.commit(files, branch="work")
    repo.git("update-ref", PULL, commit)
    return commit


def build(lake, commit, table=BUILD, query=None):
    """Write a candidate as the manual says to."""
    given = {"commit": commit, "candidate": lake.path(table), "rows": arrow(query or orders())}
    exec(block(DOCS / "sensors.md", "python", "userMetadata"), given)


def verdict(result):
    return result.dagster_run.tags.get("sentry/verdict")


def report(result):
    [observation] = result.asset_observations_for_node("sentry_review_ref")
    assert observation.metadata["review verdict"].value == verdict(result)
    return observation.metadata["review report"].value.replace("\\", "").replace("`", "")


@pytest.mark.slow
def test_a_branch_is_reviewed_once_built_and_again_for_each_new_build(lake, local, monkeypatch):
    commit = local.repo.commit({SQL: "select 2"}, branch=BRANCH)
    assert local.tick() == []
    assert local.said == f"refs/heads/{BRANCH} waits for a build of {BUILD}."
    build(lake, commit[:7])
    passed = local.step()
    assert (passed.success, verdict(passed)) == (True, "pass")
    assert passed.get_asset_check_evaluations() == []
    assert local.tick() == []

    clock = Clock(monkeypatch)
    clock.ahead = 2 * LATE
    assert local.tick() == []
    build(lake, commit, query=f"{orders()} union all {FAN_OUT}")
    assert local.tick() == [], "an old build is looked at less often"
    clock.ahead += 600
    blocked = local.step()
    assert (blocked.success, verdict(blocked)) == (False, "block")
    clock.ahead += 600
    assert local.tick() == [], "a verdict is no crash"
    local.cursor = None
    assert local.tick() == []

    lake.drop(BUILD)
    clock.ahead += LATE
    assert (local.tick(), json.loads(local.cursor)["open"]) == ([], {})
    assert lake.sentry().project.ledger.baselines.current(ORDERS) is None


@pytest.mark.slow
def test_an_earlier_commits_late_build_never_passes_nor_leaves_a_pass_in_force(
    lake, remote, monkeypatch
):
    old = push(remote.repo, {f"shop/{SQL}": "select 2"})
    remote.tick()
    new = push(remote.repo, {f"shop/{SQL}": "select 3"})
    remote.tick()
    build(lake, old, PULL_BUILD)
    assert remote.tick() == []
    assert f"waits for a build of {PULL_BUILD}. {PULL_BUILD}@v0 is a build of {old[:12]}" in (
        remote.said
    )
    lake.write(orders(), PULL_BUILD)
    unproven = remote.step()
    assert verdict(unproven) == "needs_human"
    assert f"may be a late build of {old[:12]}" in report(unproven)

    build(lake, new, PULL_BUILD)
    assert verdict(remote.step()) == "pass"
    build(lake, old, PULL_BUILD)
    assert verdict(remote.step()) == "needs_human"

    def overtaken(*arguments, review=refs.review, **options):
        build(lake, old, PULL_BUILD)
        return review(*arguments, **options)

    build(lake, new, PULL_BUILD)
    monkeypatch.setattr(refs, "review", overtaken)
    assert f"{PULL_BUILD}@v5 is a build of {old[:12]}" in report(remote.step())


@pytest.mark.slow
def test_a_build_that_names_no_commit_warns_and_is_stale_after_a_force_push(
    lake, remote, monkeypatch
):
    clock = Clock(monkeypatch)
    push(remote.repo, {f"shop/{SQL}": "select 2"})
    lake.write(orders(), PULL_BUILD)
    likely = remote.step()
    assert (likely.success, verdict(likely)) == (True, "warn")
    assert "may be a late build of an earlier commit" in report(likely)
    remote.tick()
    commit = push(remote.repo, {f"shop/{SQL}": "select 3"})
    assert (remote.tick(), "was written before this commit" in remote.said) == ([], True)
    clock.ahead = LATE
    late = remote.step()
    assert (verdict(late), late.dagster_run.tags["sentry/commit"]) == ("needs_human", commit)
    assert (remote.tick(), json.loads(remote.cursor)["open"]) == ([], {})


@pytest.mark.slow
def test_a_candidate_with_no_history_needs_a_human(lake, local):
    with duckdb.connect(lake.folder / "main.duckdb") as database:
        for schema in ("sales", "sales_pr_feature_tax"):
            database.sql(f"create schema {schema}; create table {schema}.orders as {orders()}")
    settings = yaml.safe_load(lake.config.read_text())
    lake.configure(**settings | {"backend": {"type": "duckdb", "path": "main.duckdb"}})
    local.repo.commit()
    local.repo.commit({SQL: "select 2"}, branch=BRANCH)
    result = local.step()
    assert (verdict(result), "has no history" in report(result)) == ("needs_human", True)


@pytest.mark.slow
def test_a_deleted_branch_is_forgotten_and_one_that_touches_no_table_starts_nothing(local):
    local.repo.commit({SQL: "select 2"}, branch=BRANCH)
    local.tick()
    local.repo.git("switch", "main")
    local.repo.git("branch", "-D", BRANCH)
    local.repo.commit({"README.md": "Words"}, branch="feature/$(docs)\u2028\udcff")
    assert local.tick() == []
    assert local.said == r"refs/heads/feature/$(docs)\u2028\xff touches no protected table."
    assert json.loads(local.cursor)["open"] == {}


@pytest.mark.slow
def test_a_ref_cannot_run_code_or_relax_its_own_policy(lake, remote):
    proof = lake.folder / "ran"
    script = f"open({str(proof)!r}, 'w')"
    files = {"shop/sentry.yml": "mode: observe", f"shop/{SQL}": "select 2"}
    push(remote.repo, files | {"shop/definitions.py": script, "shop/src/load.py": script})
    lake.write(f"{orders()} union all {FAN_OUT}", PULL_BUILD)
    result = remote.step()
    assert "policy-changed" in report(result)
    assert (result.success, verdict(result), proof.exists()) == (False, "block", False)


@pytest.mark.slow
def test_a_crashed_review_is_tried_again_and_a_broken_ref_stops_no_other(lake, local, monkeypatch):
    tree = local.repo.git("rev-parse", "HEAD^{tree}")
    local.repo.git("branch", "feature/alone", local.repo.git("commit-tree", tree, "-m", "Alone"))
    build(lake, local.repo.commit({SQL: "select 2"}, branch=BRANCH))
    [request] = local.tick()
    started = local.leave(request, "STARTED")
    assert local.tick() == []
    assert "feature/alone cannot be reviewed" in local.said
    assert "is under way" in local.said
    local.instance.report_run_failed(started)
    assert verdict(local.step()) == "pass"

    Clock(monkeypatch).ahead = LATE
    broken = local.step()
    assert "no commit in common" in broken.failure_data_for_node("sentry_review_ref").error.message
    assert (local.tick(), [*json.loads(local.cursor)["open"]]) == ([], [f"refs/heads/{BRANCH}"])


@pytest.mark.slow
def test_a_poll_that_only_woke_the_warehouse_misses_no_build_and_repeats_no_review(
    lake, local, monkeypatch
):
    def starting(*_):
        raise ReadError("The warehouse is starting.")

    def cold_tick(ahead):
        clock.ahead = ahead
        with monkeypatch.context() as cold:
            cold.setattr(WatchedRefs, "builds", starting)
            assert (local.tick(), "is starting" in local.said) == ([], True)
        clock.ahead += 60

    clock = Clock(monkeypatch)
    monkeypatch.setattr(git, "wakes_warehouse", lambda _: True)
    commit = local.repo.commit({SQL: "select 2"}, branch=BRANCH)
    assert local.tick() == []
    build(lake, commit)
    cold_tick(3600)
    assert verdict(local.step()) == "pass"
    cold_tick(LATE)
    cold_tick(2 * LATE)
    cold_tick(15 * 24 * 3600)
    assert (local.tick(), json.loads(local.cursor)["open"]) == ([], {})


@pytest.mark.slow
def test_the_old_pull_requests_of_a_repository_are_only_remembered(lake, remote):
    commit = push(remote.repo, {f"shop/{SQL}": "select 2"})
    lines = "".join(f"{commit} refs/pull/{number}/head\n" for number in range(100, 1099))
    (remote.repo.folder / ".git" / "packed-refs").write_text(lines)
    remote.cursor = None
    assert remote.tick() == []
    assert remote.said == "Each of 1,000 refs will be reviewed when it next moves."
    assert len(remote.cursor) < 6200
    push(remote.repo, {f"shop/{SQL}": "select 3"})
    lake.write(orders(), PULL_BUILD)
    assert [request.tags["sentry/ref"] for request in remote.tick()] == [PULL]


@pytest.mark.slow
def test_a_checkout_s_remote_is_watched_and_a_review_can_be_launched_by_hand(
    lake, tmp_path_factory
):
    origin = Repo(tmp_path_factory.mktemp("origin"))
    origin.commit({SQL: "select 1"})
    checkout = Repo(lake.folder, clone=origin)
    ticks = watching(lake, refs="feature/*", remote="origin")
    build(lake, origin.commit({SQL: "select 2"}, branch=BRANCH))
    assert verdict(ticks.step()) == "pass"
    assert checkout.git("branch", "--list", "--all", "*tax") == ""
    by_hand = {"ops": {"sentry_review_ref": {"config": {"ref": f"refs/heads/{BRANCH}"}}}}
    assert verdict(ticks.execute(dg.RunRequest(run_config=by_hand))) == "pass"


@pytest.mark.slow
def test_a_cursor_of_format_1_still_opens_and_a_build_that_never_came_needs_a_human(local):
    commit = local.repo.commit({SQL: "select 2"}, branch=BRANCH)
    ref = f"refs/heads/{BRANCH}"
    seen, moves = short(ref, commit), {ref: [commit, 1.0, 2.0, 3.0]}
    fields = {"watching": "WATCHING", "listed_at": 2.0, "seen": seen, "open": moves}
    local.cursor = json.dumps({"format": 1, **fields})
    assert verdict(local.step()) == "needs_human", "its build is long overdue"
    assert (local.tick(), json.loads(local.cursor)["open"]) == ([], {})


@pytest.mark.slow
def test_a_wrong_base_or_remote_fails_the_tick_with_no_secret(lake, local):
    lake.configure(sensors={"git": {"refs": "feature/*", "base": "trunk"}})
    with pytest.raises(ConfigError, match=r"no refs/heads/trunk\. Set sensors\.git\.base"):
        local.tick()
    address = f"file://ci:hunter2@{lake.folder}/absent"
    lake.configure(sensors={"git": {"refs": "feature/*", "remote": address}})
    with pytest.raises(ReadError, match=r"ls-remote failed.*check sensors\.git\.remote") as caught:
        local.tick()
    assert "hunter2" not in str(caught.value)
    lake.configure(sensors={"git": {"refs": "feature/*", "repository": "absent"}})
    with pytest.raises(ConfigError, match=r"not a folder.*check sensors\.git\.repository"):
        local.tick()


@pytest.mark.slow
@pytest.mark.parametrize("in_dagster", [pytest.param(True, marks=pytest.mark.exhaustive), False])
def test_an_approved_review_stops_saying_that_it_is_not_safe_to_merge(lake, local, in_dagster):
    commit = local.repo.commit({SQL: "select 2"}, branch=BRANCH)
    build(lake, commit, query=f"{orders()} union all {FAN_OUT}")
    result = local.step()
    assert local.logged == [
        f"Reviewing refs/heads/{BRANCH}, which is at {commit[:12]} and is built."
    ]
    id = result.dagster_run.tags["sentry/assessment"]
    assert f"the job sentry_approve (assessment: {id}, by, reason, force: true)" in error(result)
    decision = {"by": "sales", "reason": "Meant", "force": True}
    if in_dagster:
        assert launch(local.defs, local.instance, "approve", assessment=id, **decision).success
    else:
        with Sentry(lake.config) as sentry:
            sentry.approve(id, **decision)
        assert (local.tick(), "may be merged" in local.said) == ([], True)
    [seen] = local.instance.fetch_observations(T, limit=1).records
    facts = {name: fact.value for name, fact in seen.asset_observation.metadata.items()}
    assert (facts["review verdict"], facts["review approved by"]) == (
        "pass",
        "sales (self-declared)",
    )
    assert local.instance.get_run_by_id(result.run_id).tags["sentry/verdict"] == "approved"
    assert (local.tick(), local.said) == ([], "Nothing new in 1 ref.")


@pytest.mark.slow
def test_approving_an_earlier_review_does_not_cover_a_later_one(lake, local):
    ids = []
    for text in ("select 2", "select 3"):
        commit = local.repo.commit({SQL: text}, branch=BRANCH)
        build(lake, commit, query=f"{orders()} union all {FAN_OUT}")
        ids.append(local.step().dagster_run.tags["sentry/assessment"])
    with Sentry(lake.config) as sentry:
        sentry.approve(ids[0], by="sales", reason="Meant", force=True)
    assert (local.tick(), "it has a later review" in local.said) == ([], True)
    [seen] = local.instance.fetch_observations(T, limit=1).records
    assert seen.asset_observation.metadata["review assessment"].value == ids[1]


@pytest.mark.parametrize(
    ("ref", "pr"),
    [
        ("refs/pull/42/head", "42"),
        ("refs/merge-requests/7/head", "7"),
        ("refs/heads/Feature/add-tax.v2", "feature_add_tax_v2"),
        ("refs/remotes/origin/fix`;", "fix_"),
    ],
)
def test_a_ref_names_its_candidates(ref, pr):
    assert pr_of(ref) == pr
