"""What a held table's report says about why, and about the least that would clear the hold."""

import shlex

import dagster as dg
import duckdb
import pytest
from deltalake import CommitProperties

from sentry_dagster import protect
from sentry_dagster.acceptance.watch import Watch
from sentry_dagster.reports.advice import steps
from tests.support import runs
from tests.support.cli import run
from tests.support.lake import FAN_OUT, ORDERS, orders
from tests.support.sensors import Ticks
from tests.support.webhook import webhook_server

REGIONS, RATES, RETURNS = "main.sales.regions", "main.sales.rates", "main.sales.returns"
REGION_ROWS = "select unnest(['APAC', 'EMEA', 'LATAM', 'NA']) as region"
TABLES = {
    ORDERS: {"keys": "order_id", "segment_by": "region"},
    RETURNS: {"keys": "order_id", "segment_by": "region"},
    RATES: {"keys": "day"},
    REGIONS: {"keys": "region"},
}
EDGES = {REGIONS: [ORDERS, RETURNS], RATES: [ORDERS]}


def rates(start, stop):
    return f"select range as day, 1.5 as rate from range({start}, {stop})"


def commands(table):
    return [step.command for step in steps(table) if step.command]


def follow(lake, command):
    for part in command.split(" && "):
        assert run(*shlex.split(part)[1:], cwd=lake.folder).code == 0


class TestLeastDestructiveUndo:
    @pytest.mark.parametrize("checked_between", [True, False])
    def test_the_advice_spares_the_good_loads_and_clears_the_hold(
        self, lake, sentry, checked_between
    ):
        for query in (orders(1000, 1010), FAN_OUT, orders(1010, 1020), orders(1020, 1030)):
            lake.append(query)
            if checked_between:
                sentry.check()
        first, second, *_ = commands(sentry.check().tables[0])
        assert first == f"sentry-dagster revert {ORDERS} --version 2 --execute"
        assert second.startswith("sentry-dagster rollback")
        for words in (["status"], ["gate", ORDERS], ["rollback", ORDERS]):
            assert "--version 2 --execute" in run(*words, cwd=lake.folder).out, words
        follow(lake, first)
        assert sentry.gate(ORDERS).assessment.diff.rows.candidate == 1030

    def test_two_bad_writes_are_both_named(self, lake, sentry):
        lake.append(FAN_OUT)
        lake.append(orders(1000, 1010))
        lake.delta().delete("order_id between 500 and 700")
        held = sentry.check().tables[0]
        assert [undo.version for undo in held.reverts] == [3, 1]
        sentry.revert(ORDERS, version=3, execute=True)
        held = sentry.check().tables[0]
        assert [undo.version for undo in held.reverts] == [1]
        follow(lake, commands(held)[0])
        assert sentry.gate(ORDERS).assessment.diff.rows.candidate == 1010

    def test_a_load_of_two_commits_is_undone_whole(self, lake, sentry):
        lake.delta().delete("order_id < 200")
        lake.append(orders(0, 20))
        lake.append(orders(1000, 1010))
        command = commands(sentry.check().tables[0])[0]
        assert "--version 1 --through 2" in command
        follow(lake, command)
        assert sentry.gate(ORDERS).assessment.diff.rows.candidate == 1010

    @pytest.mark.parametrize(
        "write",
        [
            lambda lake: lake.write(orders(0, 10)),
            lambda lake: lake.write(f"select order_id, amount from ({orders()})"),
        ],
        ids=["the whole table", "the schema"],
    )
    def test_a_rollback_is_offered_where_no_revert_does_less(self, lake, sentry, write):
        write(lake)
        assert commands(sentry.check().tables[0])[0].startswith("sentry-dagster rollback")

    def test_no_revert_is_offered_that_would_be_refused(self, lake, sentry):
        lake.append(FAN_OUT)
        lake.delta().alter.set_table_properties({"delta.appendOnly": "true"})
        assert sentry.check().tables[0].reverts == ()

    def test_one_more_write_to_a_held_table_costs_one_more_diff(self, lake, sentry, monkeypatch):
        lake.append(FAN_OUT)
        for start in range(1000, 1004):
            lake.append(orders(start, start + 1))
        sentry.check()
        lake.append(orders(2000, 2001))
        backend, bases = sentry.project.backend(), []
        compare = backend.compare
        monkeypatch.setattr(backend, "compare", lambda *a: (bases.append(a[0]), compare(*a))[1])
        assert sentry.check().tables[0].reverts[0].version == 1
        assert [base.version for base in bases] == [0, 1]

    def test_reverting_an_accepted_write_names_what_was_built_from_it(self, lake, sentry):
        sentry = lake.sentry(lineage={"edges": {ORDERS: [RETURNS]}})
        lake.append(orders(1000, 1002))
        sentry.check()
        lake.write(orders(), RETURNS)
        judged = sentry.revert(ORDERS, version=1, execute=True).assessment
        assert (judged.held, judged.stale) == (False, (RETURNS,))


class TestCauses:
    @pytest.fixture
    def star(self, lake):
        """Two fact tables under two dimensions, all accepted. Gives a function that opens them."""
        lake.write(REGION_ROWS, REGIONS)
        lake.write(rates(0, 100), RATES)
        lake.write(orders())
        lake.write(orders(), RETURNS)

        def opened(**settings):
            return lake.sentry(**{"tables": TABLES, "lineage": {"edges": EDGES}, **settings})

        opened().check()
        return opened

    def fan_out(self, lake):
        lake.append("select 'APAC' as region", REGIONS)
        lake.append(rates(100, 101), RATES)
        lake.append(FAN_OUT)
        lake.append(FAN_OUT, RETURNS)

    def test_a_broken_dimension_comes_first_and_the_advice_starts_there(self, lake, star):
        self.fan_out(lake)
        held = star().check().tables[0]
        assert [(c.table, c.version, c.likely) for c in held.causes] == [
            (REGIONS, 1, True),
            (RATES, 1, False),
        ]
        assert "1 new duplicate key too" in held.causes[0].reason
        assert commands(held)[0] == f"sentry-dagster revert {REGIONS} --version 1 --execute"
        cause = run("show", held.id, "-f", "json", cwd=lake.folder).json["tables"][0]["causes"][0]
        assert cause.keys() >= {"table", "version", "reason", "run_id"}
        assert f"{REGIONS}@v1, upstream: It is held" in run("show", held.id, cwd=lake.folder).out

    def test_no_diff_is_started_and_the_cause_follows_the_ledger(self, lake, star, monkeypatch):
        self.fan_out(lake)
        sentry = star()
        backend, compared = sentry.project.backend(), set()
        compare = backend.compare
        monkeypatch.setattr(
            backend, "compare", lambda *a: (compared.add(a[1].table), compare(*a))[1]
        )

        def state():
            held = sentry.check([ORDERS]).tables[0]
            assert sentry.assessment(held.id).tables[0].causes == held.causes
            return next(cause.state for cause in held.causes if cause.table == REGIONS)

        assert (state(), compared) == ("unchecked", {ORDERS})
        sentry.check([REGIONS])
        assert state() == "held"
        sentry.revert(REGIONS, version=1, execute=True)
        assert state() == "undone"
        assert "build this table again" in steps(sentry.check([ORDERS]).tables[0])[0].text

    def test_it_says_when_nothing_upstream_changed_in_time(self, lake, star):
        lake.append(FAN_OUT)
        lake.append("select 'APAC' as region", REGIONS)
        held = star().check().tables[0]
        assert held.causes == ()
        assert "Nothing upstream changed" in run("show", held.id, cwd=lake.folder).out
        assert ORDERS in commands(held)[0]

    def test_an_unreadable_table_upstream_is_not_called_unchanged(self, lake, star):
        lake.append(FAN_OUT)
        (lake.path(RATES) / "_delta_log" / f"{0:020}.json").write_text("{")
        assert f"Whether {RATES} changed is unknown" in star().check([ORDERS]).tables[0].cause_note

    def test_a_change_that_passed_ranks_by_its_columns_and_segments(self, lake, star):
        lake.delta(RETURNS).update({"amount": "0"}, predicate="order_id < 160 and region = 'APAC'")
        lake.append(rates(100, 101), RATES)
        lake.delta().update({"amount": "0"}, predicate="region = 'APAC'")
        rule = {"name": "edits", "when": {"changed_pct_gt": 10}, "then": "block"}
        sentry = star(lineage={"edges": {RETURNS: [ORDERS], **EDGES}}, policy={"rules": [rule]})
        held = sentry.check().tables[0]
        assert [cause.table for cause in held.causes] == [RETURNS, RATES]
        assert held.causes[0].reason.endswith(
            "Both changes touch amount. Both changes are concentrated in the same region."
        )
        assert commands(held)[0] == f"sentry-dagster revert {RETURNS} --version 1"

    def test_in_a_chain_the_first_table_is_the_cause(self, lake, star):
        lake.append("select 'APAC' as region", REGIONS)
        lake.append(FAN_OUT, RETURNS)
        lake.append(FAN_OUT)
        held = star(lineage={"edges": {REGIONS: [RETURNS], RETURNS: [ORDERS]}}).check().tables[0]
        assert [cause.table for cause in held.causes] == [REGIONS, RETURNS]

    def test_with_a_catalog_the_ledger_says_which_tables_are_upstream(self, lake, star):
        lake.append("select 'APAC' as region", REGIONS)
        star().check([REGIONS])
        lake.append(FAN_OUT)
        with webhook_server() as server:
            sentry = star(lineage={"type": "datahub", "datahub": {"server": server.url}})
            sentry.project.catalog = None  # A catalog is not asked what a table is made from.
            assert sentry.check([ORDERS]).tables[0].upstream_cause.table == REGIONS

    def test_a_new_git_commit_is_named(self, lake, sentry):
        for query, commit in ((orders(1000, 1010), "1111111"), (FAN_OUT, "2222222")):
            lake.append(
                query, commit_properties=CommitProperties({"userMetadata": f"git {commit}"})
            )
            held = sentry.check().tables[0]
        assert [(cause.kind, cause.version) for cause in held.causes] == [("git", 2)]
        assert "git commit 2222222, and its base from 1111111" in held.causes[0].reason

    def test_one_cause_sends_one_alert_until_its_own_hold_ends(self, lake, star):
        self.fan_out(lake)
        with webhook_server() as server:
            sentry = star(alerts=[{"type": "webhook", "url": server.url}])

            def alerts():
                sentry.check()
                return [(body["event"], body["table"]) for _, body in server.received]

            assert alerts() == alerts() == [("held", REGIONS)]
            sentry.revert(REGIONS, version=1, execute=True)
            assert alerts()[1:] == [("cleared", REGIONS), ("held", RETURNS)]
            assert server.received[-1][1]["causes"][0]["table"] == REGIONS

    @pytest.mark.slow
    @pytest.mark.parametrize(
        "starter", ["sensor", "watch", "gate", pytest.param("run", marks=pytest.mark.exhaustive)]
    )
    def test_one_cause_sends_one_alert_though_its_victim_comes_first(self, lake, star, starter):
        """The orders come before the regions by name, and the sensor takes one table at a time."""
        lake.append("select 'APAC' as region", REGIONS)
        lake.append(FAN_OUT)
        with webhook_server() as server:
            sentry = star(
                tables={table: TABLES[table] for table in (ORDERS, REGIONS)},
                alerts=[{"type": "webhook", "url": server.url}],
                sensors={"drift": {"max_tables": 1}},
            )
            if starter == "sensor":
                ticks = Ticks("sentry_drift", lake.config)
                assert [ticks.step().success for _ in range(2)] == [False, False]
            elif starter == "watch":
                assert len(list(Watch(sentry.project).round())) == 2
            else:
                defs = protect(dg.Definitions(runs.chain()), lake.config)
                assert not runs.run(defs, "d1" if starter == "gate" else None).success
        assert [body["table"] for _, body in server.received] == [REGIONS]
        assert sentry.check([ORDERS]).tables[0].upstream_cause.table == REGIONS

    def test_without_versions_a_change_upstream_is_unknown_until_it_is_checked(self, lake):
        def sql(*statements):
            with duckdb.connect(lake.folder / "shop.duckdb") as database:
                database.execute(";".join(statements))

        fact, regions = "shop.main.orders", "shop.main.regions"
        sql(f"create table orders as {orders()}", f"create table regions as {REGION_ROWS}")
        sentry = lake.sentry(
            backend={"type": "duckdb", "path": "shop.duckdb"},
            tables={fact: {"keys": "order_id"}, regions: {"keys": "region"}},
            lineage={"edges": {regions: [fact]}},
        )
        sentry.check()
        sql("insert into regions values ('APAC')", f"insert into orders {FAN_OUT}")
        held = sentry.check([fact]).tables[0]
        assert (held.causes, held.cause_note.endswith(f"check of {regions}.")) == ((), True)
        sentry.check([regions])
        held = sentry.check([fact]).tables[0]
        assert [(c.table, c.version, c.state) for c in held.causes] == [(regions, None, "held")]
        assert steps(held)[0].text.startswith(f"Start upstream, at {regions}. Repair it")
        sql(f"create or replace table regions as {REGION_ROWS}")
        assert sentry.check().tables[0].causes[0].state == "undone"

    def test_holds_with_no_common_cause_each_send_an_alert(self, lake, star):
        lake.append("select 'MARS' as region", REGIONS)
        lake.append(FAN_OUT)
        lake.append(FAN_OUT, RETURNS)
        with webhook_server() as server:
            star(alerts=[{"type": "webhook", "url": server.url}]).check()
        assert {body["table"] for _, body in server.received} == {ORDERS, RETURNS}
