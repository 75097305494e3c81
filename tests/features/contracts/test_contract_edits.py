"""A contract is a promise about the live table, so editing one needs no write to take effect."""

import pytest

from sentry_dagster import RefusedError, TableHeldError
from sentry_dagster.acceptance import approve, check
from sentry_dagster.acceptance.watch import Watch
from sentry_dagster.errors import ConfigError
from sentry_dagster.features.contracts import workflow
from sentry_dagster.project import Project
from sentry_dagster.reports.advice import next_step_text
from tests.support.cli import run
from tests.support.lake import ORDERS, orders

BOUND = {ORDERS: {"keys": "order_id", "contract": "schema.lock.json"}}
WHO = {"by": "sales", "reason": "meant"}


def lock(lake, *arguments):
    assert run("contract", *arguments, cwd=lake.folder).code == 0


def promise(lake, old, new):
    file = lake.folder / "schema.lock.json"
    file.write_text(file.read_text().replace(old, new))


def state(sentry):
    return sentry.status().tables[0].state


@pytest.fixture
def sentry(lake):
    """With a contract that is added after version 0 was accepted, and that it fits."""
    lake.write(orders(0, 10))
    accepted = lake.sentry().check()
    lock(lake, "init", "--schemas", "main.sales")
    sentry = lake.sentry(tables=BOUND)
    assert sentry.check() == accepted
    return sentry


def test_a_broken_promise_holds_an_accepted_version_until_it_is_updated(lake, sentry):
    promise(lake, '"decimal(10,2)"', '"string"')
    assert state(sentry) == "unchecked"
    held = sentry.check().tables[0]
    assert (held.rules[0].name, held.rollback) == ("breaking-schema", None)
    assert "sentry-dagster contract update" in next_step_text(held)
    assert (state(sentry), sentry.check().id) == ("held", held.id)
    lock(lake, "update")
    assert sentry.gate(ORDERS).assessment.diff.schema == ()
    assert (state(sentry), sentry.check().id) == ("accepted", sentry.check().id)


def test_an_approved_drift_outlasts_upkeep_and_covers_no_other(lake, sentry):
    promise(lake, '"decimal(10,2)"', '"string"')
    sentry.approve(sentry.check().id, **WHO)
    lake.delta().alter.set_table_properties({"delta.checkpointInterval": "50"})
    assert sentry.gate(ORDERS).snapshot.version == 1
    lake.delta().alter.set_table_properties({"delta.checkpointInterval": "60"})
    promise(lake, '"region"', '"area"')
    with pytest.raises(TableHeldError, match="breaking-schema"):
        sentry.gate(ORDERS)


def test_updating_the_contract_clears_an_accepted_warning_without_a_diff(lake, sentry):
    lake.write(f"select * replace (amount::decimal(12, 2) as amount) from ({orders(0, 10)})")
    lenient = lake.sentry(tables=BOUND, contracts={"overrides": {"type_changed": "WARNING"}})
    assert [change.severity for change in lenient.check().tables[0].diff.schema] == ["WARNING"]
    lock(lake, "update")
    found = lake.sentry(tables=BOUND, policy={"default": "block"}).check().tables[0]
    assert (found.verdict, found.diff.schema) == ("pass", ())


def test_a_lost_contract_is_an_error_that_shuts_the_gate(lake, sentry):
    (lake.folder / "schema.lock.json").unlink()
    with pytest.raises(ConfigError, match="There is no contract"):
        sentry.check()
    with pytest.raises(TableHeldError, match="There is no contract"):
        sentry.gate(ORDERS)


def test_a_declaration_saved_as_utf_16_is_named_as_that(lake, sentry):
    (lake.folder / "tables.py").write_text("TABLES = []", encoding="utf-16")
    declared = lake.sentry(tables={ORDERS: {"keys": "order_id", "contract": "tables:TABLES"}})
    with pytest.raises(ConfigError, match="Save it as UTF-8"):
        declared.check()


def test_an_approval_stands_again_once_a_lost_contract_is_back(lake, sentry):
    promise(lake, '"region"', '"area"')
    sentry.approve(sentry.check().id, **WHO)
    file = lake.folder / "schema.lock.json"
    away = file.rename(lake.folder / "away")
    with pytest.raises(ConfigError, match="There is no contract"):
        sentry.check()
    away.rename(file)
    assert sentry.gate(ORDERS).assessment.approval


def test_approving_an_outdated_hold_sends_no_all_clear(lake, sentry, monkeypatch):
    promise(lake, '"region"', '"area"')
    outdated, announced = sentry.check(), []
    promise(lake, '"amount"', '"total"')
    monkeypatch.setattr(approve, "announce", lambda *given: announced.append(given))
    assert sentry.approve(outdated.id, **WHO).tables[0].standing.latest.held
    assert (announced, sentry.check().tables[0].held) == ([], True)


def test_a_verdict_is_not_kept_for_a_contract_that_it_did_not_see(lake, sentry, monkeypatch):
    def lenient_meanwhile(*given, assess=check.assess_table):
        promise(lake, '"area"', '"region"')
        return assess(*given)

    promise(lake, '"region"', '"area"')
    with monkeypatch.context() as patched:
        patched.setattr(check, "assess_table", lenient_meanwhile)
        assert sentry.gate(ORDERS).open
    promise(lake, '"region"', '"area"')
    assert sentry.check().tables[0].held


def test_polling_checks_a_table_whose_verdict_an_edit_has_outdated(lake, sentry):
    watch = Watch(sentry.project)

    def holds(**settings):
        """What a round finds, under settings that are read afresh, as at a sensor's tick."""
        if settings:
            sentry.project.config = lake.sentry(**settings).project.config
        return [table.held for table in watch.round()]

    assert (holds(), holds(tables=BOUND, policy={"default": "block"})) == ([False], [])
    assert holds(tables=BOUND) == []
    promise(lake, "\n", " \n")
    assert holds() == []
    promise(lake, '"region"', '"area"')
    assert (holds(), holds()) == ([True], [])
    assert holds(tables={ORDERS: {"keys": "order_id"}}) == [False]
    lake.append(orders(10, 11))
    assert [table.bad_since for table in watch.round()] == [None]
    lake.append(orders(10, 11))
    assert (holds(), holds(policy={"rules": []}), holds()) == ([True], [False], [])


def test_an_audit_lapses_with_the_contract(lake, sentry):
    lake.write(orders(0, 11), "main.sales_staging.orders")
    audit = sentry.audit(ORDERS)
    promise(lake, '"region"', '"area"')
    with pytest.raises(RefusedError, match="contract"):
        sentry.publish(audit.id)


def test_a_project_cannot_be_made_without_the_plugin_that_enforces_contracts(sentry):
    with pytest.raises(TypeError, match="plugins"):
        Project(sentry.project.config)


def test_drift_is_not_worked_out_more_often_than_the_contract_could_change(
    lake, sentry, monkeypatch
):
    calls, real = [], workflow.contract_drift
    monkeypatch.setattr(workflow, "contract_drift", lambda *a: calls.append(a) or real(*a))
    lake.append(orders(10, 11))
    sentry.check()
    # Before the lease, under the lease, for the diff, and after it to catch an edit.
    assert len(calls) == 4
    sentry.check()
    assert len(calls) == 5
