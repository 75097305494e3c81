"""Absent, unreadable and gone for good are three answers. And commits say what they did."""

import shutil
from datetime import timedelta

import pytest

from sentry_dagster.backends.delta import DeltaBackend, writes
from sentry_dagster.backends.delta.log import Log
from sentry_dagster.config.load import load_config
from sentry_dagster.errors import ConfigError, ReadError, RefusedError, VersionUnavailableError
from sentry_dagster.features.table_diff.workflow import diff
from sentry_dagster.model.names import TableName
from sentry_dagster.wiring import open_project
from tests.support.backend_contract import BY_ID
from tests.support.lake import ORDERS, orders

TABLE = TableName(ORDERS)


@pytest.fixture
def backend(lake):
    for start in (0, 10, 20):
        lake.append(orders(start, start + 10))
    return DeltaBackend(str(lake.folder / "lake"))


def commit(lake, version):
    return lake.path() / "_delta_log" / f"{version:020}.json"


DAMAGE = {
    "the last commit is empty": lambda lake: commit(lake, 2).write_text(""),
    "the last commit is blank": lambda lake: commit(lake, 2).write_text("\n"),
    "the last commit is cut": lambda lake: commit(lake, 2).write_text(
        commit(lake, 2).read_text()[:-20]
    ),
    "an earlier commit is garbage": lambda lake: commit(lake, 1).write_bytes(b"\xff\x00"),
    "an earlier commit is empty": lambda lake: commit(lake, 1).write_text(""),
    "an earlier commit is missing": lambda lake: commit(lake, 1).unlink(),
    "the first commit is missing": lambda lake: commit(lake, 0).unlink(),
    "the log is missing": lambda lake: shutil.rmtree(commit(lake, 0).parent),
    "the log is empty": lambda lake: [commit(lake, version).unlink() for version in range(3)],
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_log_is_unreadable(lake, backend, damage):
    DAMAGE[damage](lake)
    with pytest.raises(ReadError) as raised:
        backend.snapshot(TABLE)
    assert type(raised.value) is ReadError


def test_a_log_that_lost_its_end_is_not_read_as_the_version_before(lake, backend):
    seen = backend.snapshot(TABLE)
    commit(lake, 2).unlink()
    with pytest.raises(ReadError, match="once had 2"):
        backend.schema(seen)


def test_a_checkpoint_outlives_the_commits_before_it(lake, backend):
    first = backend.snapshot(TABLE, 0)
    lake.delta().create_checkpoint()
    for version in (0, 1):
        commit(lake, version).unlink()
    latest = backend.snapshot(TABLE)
    assert backend.profile(latest, BY_ID).rows == 30
    assert [entry.version for entry in backend.history(latest, 10)] == [2]
    with pytest.raises(VersionUnavailableError, match="expired"):
        backend.compare(first, latest, BY_ID)


def test_a_vacuumed_base_is_gone_and_a_live_table_without_files_is_unreadable(lake, backend):
    base = backend.snapshot(TABLE)
    lake.write(orders())
    lake.vacuum()
    live = backend.snapshot(TABLE)
    for call in (
        backend.verify_restorable,
        lambda old: backend.compare(old, live, BY_ID),
        lambda old: backend.restore(old, live),
    ):
        with pytest.raises(VersionUnavailableError, match="VACUUM"):
            call(base)
    next(lake.path().glob("*.parquet")).unlink()
    with pytest.raises(ReadError, match="Put them back"):
        backend.profile(live, BY_ID)


def test_a_table_made_again_is_another_table(lake, backend):
    old = backend.snapshot(TABLE, 0)
    lake.drop()
    assert backend.snapshot(TABLE) is None
    lake.write(orders())
    assert backend.snapshot(TABLE).identity != old.identity
    with pytest.raises(VersionUnavailableError, match="dropped"):
        backend.profile(old, BY_ID)


def test_a_version_that_never_was_is_the_callers_mistake(backend):
    with pytest.raises(ConfigError, match="The latest is 2"):
        backend.snapshot(TABLE, 3)


def test_folders_may_be_in_any_letter_case_but_not_in_two(lake, backend):
    lake.write(orders(), "main.Web.Visits")
    assert backend.tables(TableName("main.web")) == ["main.web.visits"]
    assert backend.snapshot(TableName("MAIN.web.visits")).version == 0
    if not lake.path("main.web").exists():
        lake.write(orders(), "main.web.visits")
        with pytest.raises(ReadError, match="both Web and web"):
            backend.snapshot(TableName("main.web.visits"))


@pytest.mark.parametrize("name", ["`..`.sales.orders", "main.a/b.orders"])
def test_a_name_stays_under_the_root(backend, name):
    with pytest.raises(ConfigError, match="cannot be a folder"):
        backend.snapshot(TableName(name))


def test_upkeep_is_known_by_its_actions_as_well_as_its_name(lake, backend):
    lake.delta().optimize.compact()
    commit(lake, 2).write_text(commit(lake, 2).read_text().replace('"WRITE"', '"OPTIMIZE"'))
    commit(lake, 1).write_text(commit(lake, 1).read_text().partition("\n")[2])
    history = backend.history(backend.snapshot(TABLE), 3)
    assert [(c.version, c.operation, c.upkeep) for c in history] == [
        (3, "OPTIMIZE", True),
        (2, "OPTIMIZE", False),
        (1, "UNKNOWN", False),
    ]


def test_size_and_retention_come_from_the_log(lake, backend):
    latest = backend.snapshot(TABLE)
    assert backend.size(latest) == sum(f.stat().st_size for f in lake.path().glob("*.parquet"))
    until = backend.verify_restorable(backend.snapshot(TABLE, 1))
    assert until == backend.history(latest, 1)[0].at + timedelta(days=7)


@pytest.mark.parametrize("write", ["restore", "publish"])
def test_a_commit_that_loses_a_race_is_not_retried(lake, backend, monkeypatch, write):
    first, over, real = backend.snapshot(TABLE, 0), backend.snapshot(TABLE), getattr(writes, write)

    def after_another_writer(*arguments):
        lake.append(orders(30, 40))
        real(*arguments)

    monkeypatch.setattr(writes, write, after_another_writer)
    arguments = (first, over) if write == "restore" else (first, TABLE, over, "a1")
    with pytest.raises(RefusedError):
        getattr(backend, write)(*arguments)
    assert backend.snapshot(TABLE).version == 3


def test_a_publish_keeps_the_tables_partitioning_and_properties(lake, backend):
    settings = {"delta.logRetentionDuration": "interval 90 days"}
    lake.write(orders(), "main.sales.live", partition_by=["region"], configuration=settings)
    table = TableName("main.sales.live")
    backend.publish(backend.snapshot(TABLE), table, backend.snapshot(table), "a1")
    metadata = lake.delta(table).metadata()
    assert (metadata.partition_columns, metadata.configuration) == (["region"], settings)


def test_a_publish_can_create_its_table(backend):
    published = backend.publish(backend.snapshot(TABLE), TableName("main.new.t"), None, "a1")
    assert (published.version, backend.profile(published, BY_ID).rows) == (0, 30)


def test_a_diff_by_name_loads_each_version_once_and_sees_a_table_made_again(lake, monkeypatch):
    lake.write(orders(0, 5))
    lake.write(orders(0, 7))
    project = open_project(load_config(lake.configure(tables={ORDERS: {"keys": "order_id"}})))
    latest, loads, load = lake.delta().version(), [], Log.load
    monkeypatch.setattr(Log, "load", lambda log, at: loads.append(at) or load(log, at))
    first = diff(f"{ORDERS}@v0", ORDERS, project=project)
    assert loads == [0, latest]

    shutil.rmtree(project.backend().folder(ORDERS).uri)
    for _ in range(latest + 1):
        lake.write(orders(0, 3))
    again = diff(f"{ORDERS}@v0", ORDERS, project=project)
    assert (again.rows.base, again.candidate.version) == (3, latest)
    assert again.candidate.identity != first.candidate.identity
