import pytest

from sentry_dagster.errors import ConfigError, ReadError
from sentry_dagster.features.review.changes.git import Repository
from tests.support.repository import Repo

pytestmark = pytest.mark.slow


@pytest.fixture
def repo(tmp_path):
    repo = Repo(tmp_path / "origin")
    repo.commit({"a.sql": "a", "old.sql": "select 1\n" * 9, "gone.sql": "g", "sub/keep.sql": "k"})
    return repo


def test_a_change_is_from_the_merge_base_with_both_names_of_a_rename(repo):
    edits = {"old.sql": None, "née ux.sql": "select 1\n" * 9, "gone.sql": None, "a.sql": "b"}
    head = repo.commit(edits, branch="work")
    repo.git("switch", "main")
    tip = repo.commit({"later.sql": "l"})
    change = Repository(repo.folder / "sub").change("main", "work")
    assert (change.base, change.head, change.paths) == (tip, head, set(edits))
    assert change.texts("a.sql") == ("a", "b")
    assert change.texts("gone.sql") == ("g", "")
    assert (repo.folder / "a.sql").read_text() == "a"


def test_the_working_tree_counts_when_no_head_is_named(repo):
    repo.commit({".gitignore": "target/"})
    repo.write({"a.sql": "edited", "new.sql": "n", "gone.sql": None, "target/x": ""})
    change = Repository(repo.folder).change("main")
    assert (change.paths, change.untracked) == ({"a.sql", "new.sql", "gone.sql"}, {"new.sql"})
    assert change.texts("a.sql") == ("a", "edited")
    assert "gone.sql" not in change.after.paths


def test_files_at_a_ref_are_decoded_and_links_stay_inside(repo, tmp_path):
    (tmp_path / "private").write_text("private")
    (repo.folder / "in.sql").symlink_to("a.sql")
    (repo.folder / "out.sql").symlink_to(tmp_path / "private")
    repo.commit({"wide.sql": "é\r\n".encode("utf-16")})
    repository = Repository(repo.folder)
    for files in (repository.files("main"), repository.change("main").after):
        assert (files.read("wide.sql"), files.read("in.sql")) == ("é\n", "a")
        with pytest.raises(ReadError, match=r"out\.sql"):
            files.read("out.sql")


@pytest.mark.parametrize("base", ["origin/main", "origin/not-fetched"])
def test_a_shallow_checkout_is_told_about_fetch_depth(repo, tmp_path, base):
    repo.commit({"a.sql": "b"}, branch="work")
    clone = Repo(tmp_path / "clone", clone=repo, depth=1)
    with pytest.raises(ConfigError, match="fetch-depth: 0"):
        Repository(clone.folder).change(base)


@pytest.mark.parametrize(
    ("ref", "said"),
    [("mian", "no commit 'mian'"), ("--all", "not a git ref"), ("", "not a git ref")],
)
def test_a_bad_ref_is_named(repo, ref, said):
    with pytest.raises(ConfigError, match=said):
        Repository(repo.folder).change(ref)


def test_a_commit_knows_its_time(repo, monkeypatch):
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2026-01-01T00:00:00Z")
    assert Repository(repo.folder).committed_at(repo.commit()) == 1_767_225_600


def test_a_folder_outside_git_is_refused(tmp_path):
    with pytest.raises(ConfigError, match="Run this in a checkout"):
        Repository(tmp_path)


def test_a_remote_is_followed_through_a_force_push_and_a_deletion(repo, tmp_path):
    mirror, url = Repository.mirror(tmp_path / "mirror"), repo.folder.as_uri()
    first = repo.commit({"a.sql": "b"}, branch="feature/x")
    assert mirror.refs(["feature/*"], url) == {"refs/heads/feature/x": first}
    assert mirror.fetch(url, "refs/heads/feature/x") == first
    repo.git("switch", "main")
    second = repo.commit({"gone.sql": None}, branch="feature/x")
    assert mirror.fetch(url, "refs/heads/feature/x") == second
    assert mirror.change(mirror.fetch(url, "main"), second).paths == {"gone.sql"}
    repo.git("switch", "main"), repo.git("branch", "-D", "feature/x")
    assert mirror.refs(["feature/*"], url) == mirror.refs(["*"]) == {}


def test_a_fetch_moves_no_branch_and_runs_no_hook(repo, tmp_path):
    clone = Repo(tmp_path / "clone", clone=repo)
    hook = clone.folder / ".git/hooks/reference-transaction"
    hook.write_text(f"#!/bin/sh\ntouch '{tmp_path}/ran'\n")
    hook.chmod(0o755)
    before, after = clone.git("rev-parse", "origin/main"), repo.commit({"a.sql": "b"})
    assert Repository(clone.folder).fetch("origin", "refs/heads/main") == after
    assert clone.git("rev-parse", "origin/main") == before
    assert not (tmp_path / "ran").exists()


def test_an_unreachable_remote_is_an_error_without_its_password(repo, tmp_path):
    with pytest.raises(ReadError, match="ls-remote failed") as raised:
        Repository(repo.folder).refs(["main"], f"file://user:hunter2/x@{tmp_path}/none")
    assert "hunter2" not in str(raised.value)
