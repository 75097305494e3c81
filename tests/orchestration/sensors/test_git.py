import json

import dagster as dg
import pytest

from sentry_dagster.errors import ConfigError, ReadError
from sentry_dagster.orchestration.sensors import git
from sentry_dagster.workflows.polling import short
from sentry_dagster.workflows.refs import WatchedRefs, pr_of
from tests.support.lake import FAN_OUT, ORDERS, orders
from tests.support.repository import Repo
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
    assert (ticks.tick(), ticks.said) == ([], "Nothing new in 0 refs.")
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


def verdict(result):
    return result.dagster_run.tags.get("sentry/verdict")


@pytest.mark.slow
def test_a_branch_is_reviewed_once_built_and_again_for_each_new_build(lake, local):
    local.repo.commit({SQL: "select 2"}, branch=BRANCH)
    assert local.tick() == []
    assert local.said == f"refs/heads/{BRANCH} waits for a build of {BUILD}."
    lake.write(orders(), BUILD)
    passed = local.step()
    [observation] = passed.asset_observations_for_node("sentry_review_ref")
    assert (passed.success, observation.metadata["review verdict"].value) == (True, "pass")
    assert passed.get_asset_check_evaluations() == []
    assert local.tick() == []

    lake.append(FAN_OUT, BUILD)
    blocked = local.step()
    assert (blocked.success, verdict(blocked)) == (False, "block")
    assert local.tick() == [], "a verdict is no crash"
    local.cursor = None
    assert local.tick() == []
    assert lake.sentry().project.ledger.baselines.current(ORDERS) is None


@pytest.mark.slow
def test_after_a_force_push_the_old_build_never_passes(lake, remote, monkeypatch):
    clock = Clock(monkeypatch)
    push(remote.repo, {f"shop/{SQL}": "select 2"})
    lake.write(orders(), PULL_BUILD)
    assert verdict(remote.step()) == "pass"
    remote.tick()
    commit = push(remote.repo, {f"shop/{SQL}": "select 3"})
    assert (remote.tick(), remote.said) == ([], f"{PULL} waits for a build of {PULL_BUILD}.")
    clock.ahead = LATE
    late = remote.step()
    assert (verdict(late), late.dagster_run.tags["sentry/commit"]) == ("needs_human", commit)
    assert (remote.tick(), json.loads(remote.cursor)["open"]) == ([], {})


@pytest.mark.slow
def test_a_candidate_that_is_never_built_needs_a_human(local, monkeypatch):
    local.repo.commit({SQL: "select 2"}, branch=BRANCH)
    local.tick()
    Clock(monkeypatch).ahead = LATE
    assert verdict(local.step()) == "needs_human"


@pytest.mark.slow
def test_a_deleted_branch_is_forgotten_and_one_that_touches_no_table_starts_nothing(local):
    local.repo.commit({SQL: "select 2"}, branch=BRANCH)
    local.tick()
    local.repo.git("switch", "main")
    local.repo.git("branch", "-D", BRANCH)
    local.repo.commit({"README.md": "Words"}, branch="feature/docs")
    assert local.tick() == []
    assert local.said == "refs/heads/feature/docs touches no protected table."
    assert json.loads(local.cursor)["open"] == {}


@pytest.mark.slow
def test_a_ref_cannot_run_code_or_relax_its_own_policy(lake, remote):
    proof = lake.folder / "ran"
    script = f"open({str(proof)!r}, 'w')"
    files = {"shop/sentry.yml": "mode: observe", f"shop/{SQL}": "select 2"}
    push(remote.repo, files | {"shop/definitions.py": script, "shop/src/load.py": script})
    lake.write(f"{orders()} union all {FAN_OUT}", PULL_BUILD)
    result = remote.step()
    [observation] = result.asset_observations_for_node("sentry_review_ref")
    assert "policy-changed" in observation.metadata["review report"].value.replace("\\", "")
    assert (result.success, verdict(result), proof.exists()) == (False, "block", False)


@pytest.mark.slow
def test_a_crashed_review_is_tried_again_and_a_broken_ref_stops_no_other(lake, local, monkeypatch):
    tree = local.repo.git("rev-parse", "HEAD^{tree}")
    local.repo.git("branch", "feature/alone", local.repo.git("commit-tree", tree, "-m", "Alone"))
    local.repo.commit({SQL: "select 2"}, branch=BRANCH)
    lake.write(orders(), BUILD)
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
    assert (local.tick(), json.loads(local.cursor)["open"]) == ([], {})


@pytest.mark.slow
def test_a_look_that_only_woke_the_warehouse_misses_no_build_and_repeats_no_review(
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
    local.repo.commit({SQL: "select 2"}, branch=BRANCH)
    assert local.tick() == []
    lake.write(orders(), BUILD)
    cold_tick(3600)
    assert verdict(local.step()) == "pass"
    cold_tick(LATE)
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
    origin.commit({SQL: "select 2"}, branch=BRANCH)
    lake.write(orders(), BUILD)
    assert verdict(ticks.step()) == "pass"
    assert checkout.git("branch", "--list", "--all", "*tax") == ""
    by_hand = {"ops": {"sentry_review_ref": {"config": {"ref": f"refs/heads/{BRANCH}"}}}}
    assert verdict(ticks.execute(dg.RunRequest(run_config=by_hand))) == "pass"


@pytest.mark.slow
def test_a_cursor_of_format_1_still_opens(local):
    commit = local.repo.commit({SQL: "select 2"}, branch=BRANCH)
    ref = f"refs/heads/{BRANCH}"
    seen, moves = short(ref, commit), {ref: [commit, 1.0, 2.0, 3.0]}
    fields = {"watching": "WATCHING", "listed_at": 2.0, "seen": seen, "open": moves}
    local.cursor = json.dumps({"format": 1, **fields})
    assert verdict(local.step()) == "needs_human", "its build is long overdue"


@pytest.mark.slow
def test_a_wrong_base_or_remote_fails_the_tick_with_no_secret(lake, local):
    lake.configure(sensors={"git": {"refs": "feature/*", "base": "trunk"}})
    with pytest.raises(ConfigError, match=r"no refs/heads/trunk\. Set sensors\.git\.base"):
        local.tick()
    address = f"file://ci:hunter2@{lake.folder}/absent"
    lake.configure(sensors={"git": {"refs": "feature/*", "remote": address}})
    with pytest.raises(ReadError, match="ls-remote failed") as caught:
        local.tick()
    assert "hunter2" not in str(caught.value)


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
